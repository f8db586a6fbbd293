"""Datasets whose rows come from Python objects."""

import copy
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from sporec.common.dtype import Type, _to_numpy
from sporec.dataset import _checks, samplers
from sporec.dataset._checks import Names
from sporec.dataset._dataset import Dataset
from sporec.dataset._epochs import Epoch
from sporec.dataset._rows import Row, Rows, as_row
from sporec.dataset._workers import Workers
from sporec.dataset.samplers import Sampler
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import Array

__all__ = ["GeneratorDataset", "MappableDataset", "NumpySlicesDataset"]

AnySampler = Sampler | Iterable[int] | None


class MappableDataset(Dataset):
    """A source that can read any of its `size` rows, so that a sampler may choose them."""

    _seeks = True

    def __init__(
        self,
        columns: list[str],
        size: int,
        read: Callable[[int], Row],
        sampler: Sampler,
        workers: Workers | None = None,
    ) -> None:
        super().__init__(type(self).__name__, columns, self._sampled)
        self._workers = workers or Workers()
        self._source_size, self._read, self.sampler = size, read, sampler

    def _indices(self, epoch: Epoch) -> Array:
        return self.sampler._indices(self._source_size, epoch)

    def _sampled(self, epoch: Epoch) -> Rows:
        indices = map(int, self._indices(epoch)[epoch.skipped :])
        return self._workers.map(self._name, self._read, indices, epoch)

    def _part(self, fixed: Epoch, places: Array, randomize: bool) -> Dataset:
        kind = samplers.SubsetRandomSampler if randomize else samplers.SubsetSampler
        own = self._indices(fixed)[places]

        def read(index: int) -> Row:  # so that no later sampler reaches the other parts
            return self._read(int(own[index]))

        part = MappableDataset(self._columns, len(own), read, kind(range(len(own))), self._workers)
        part._parent = self
        return part

    def _knows_size(self) -> bool:
        return True

    def get_dataset_size(self) -> int:
        if self._size is None:
            self._size = len(self._indices(Epoch.start()))
        return self._size

    def use_sampler(self, new_sampler: Sampler) -> None:
        self.sampler, self._size = new_sampler, None

    def add_sampler(self, new_sampler: Sampler) -> None:
        """It chooses among the rows that the present sampler chose."""
        new_sampler.add_child(self.sampler)
        self.use_sampler(new_sampler)


class GeneratorDataset(MappableDataset):
    """Rows from an object with `__getitem__` and `__len__`, an iterable, or a function giving one.

    Only the first kind is shuffled, sampled, sharded or shared among workers: the others come in
    their own order.
    """

    def __init__(
        self,
        source: Any,
        column_names: Names | None = None,
        column_types: Sequence[Type] | None = None,
        schema: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: AnySampler = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: None = None,
        collate_fn: None = None,
    ) -> None:
        refuse(
            "GeneratorDataset", batch_sampler=batch_sampler is not None, collate_fn=bool(collate_fn)
        )
        if schema is not None:
            from sporec.dataset._schema import Schema  # which reads files, as a later layer

            described = (schema if isinstance(schema, Schema) else Schema(schema))._columns
            column_names = [*described]
            self._types = [np.dtype(x["type"].replace("string", "U")) for x in described.values()]
        else:
            self._types = [_to_numpy(dtype) for dtype in column_types or ()]
        if not (names := _checks.column_names(column_names)):
            raise ValueError("GeneratorDataset needs column_names")
        self.source = source
        self._restart = None
        chosen = samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id)
        if not (isinstance(source, Sized) and hasattr(source, "__getitem__")):
            if sampler is not None or num_shards is not None:
                raise ValueError("a source needs __getitem__ and __len__ to be sampled or sharded")
            self._restart = _Stream(source)
        size = 0 if self._restart else len(source)
        count = 1 if self._restart else num_parallel_workers
        workers = Workers(count, python_multiprocessing, is_ours=False)
        super().__init__(names, size, lambda index: self._as_row(source[index]), chosen, workers)

    def _as_row(self, item: Any) -> Row:
        row = as_row(tuple(item) if isinstance(item, list) else item, self._columns)
        if self._types and (types := [_kind_of(cell) for cell in row]) != self._types:
            raise TypeError(f"got a row of {types}, but column_types are {self._types}")
        return row

    def _sampled(self, epoch: Epoch) -> Rows:
        if not self._restart:
            return super()._sampled(epoch)
        items = self._restart() if epoch.reading else self._restart.aside()()
        items = itertools.islice(items, epoch.skipped, self.sampler.num_samples or None)
        return (self._as_row(item) for item in items)

    def _part(self, fixed: Epoch, places: Array, randomize: bool) -> Dataset:
        return (Dataset if self._restart else MappableDataset)._part(self, fixed, places, randomize)

    def _knows_size(self) -> bool:
        return isinstance(self.source, Sized)

    def get_dataset_size(self) -> int:
        if not self._restart:
            return super().get_dataset_size()
        if isinstance(self.source, Sized):
            return min(len(self.source), self.sampler.num_samples or len(self.source))
        return Dataset.get_dataset_size(self)

    def use_sampler(self, new_sampler: Sampler) -> None:
        if self._restart:
            raise ValueError("a source needs __getitem__ and __len__ to be sampled")
        super().use_sampler(new_sampler)


def _kind_of(cell: Array) -> np.dtype:
    return np.dtype("U") if cell.dtype.kind == "U" else cell.dtype  # whatever its length


class _Stream:
    """Passes over a source, which the threads of several iterators may make at once."""

    def __init__(self, source: Any) -> None:
        self._source, self._restart = source, _restarter(source)
        self._lock, self._passes = threading.RLock(), 0

    def __call__(self) -> Iterator[Any]:
        with self._lock:
            items, self._passes = iter(self._restart()), self._passes + 1
            own = self._passes
        while True:
            with self._lock:
                if items is self._source and own != self._passes:
                    raise RuntimeError(
                        "a later pass has restarted the source, which is an iterator"
                    )
                item = next(items, self)
            if item is self:
                return
            yield item

    def aside(self) -> "_Stream":
        """For a look at sizes and shapes, which must not move a source that has a position."""
        is_copyable = hasattr(self._source, "__dict__") and not hasattr(self._source, "__del__")
        if not (isinstance(self._source, Iterator) and is_copyable):
            return self
        with self._lock:
            return _Stream(copy.copy(self._source))

    def __deepcopy__(self, memo: object) -> "_Stream":
        return self


def _snapshot(item: Any) -> Any:
    """It stays as it is when a generator refills its buffer. A mapped file stays on disk."""
    if isinstance(item, tuple | list):
        return tuple(map(_snapshot, item))
    if isinstance(item, dict):
        return {key: _snapshot(value) for key, value in item.items()}
    is_buffer = isinstance(item, np.ndarray | deque | bytearray) and not isinstance(item, np.memmap)
    return copy.copy(item) if is_buffer else item


def _restarter(source: Any) -> Callable[[], Iterable[Any]]:
    """What gives the items of a source from the first, for each epoch."""
    if _checks.runs_once(source):
        repeats = isinstance(source, itertools.cycle | itertools.repeat)  # copies would pile up
        (kept,) = itertools.tee(source if repeats else map(_snapshot, source), 1)
        return lambda: copy.copy(kept)
    if isinstance(source, Iterable) or hasattr(source, "__getitem__"):
        return lambda: source
    if not callable(source):
        raise TypeError(f"a source must be indexable, iterable or callable, got {source!r}")
    return source


class NumpySlicesDataset(MappableDataset):
    """Slices along the first axis. A tuple or a dict holds columns, and anything else is one."""

    def __init__(
        self,
        data: Any,
        column_names: Names | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: AnySampler = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if not isinstance(data, Mapping):
            parts = data if isinstance(data, tuple) else (data,)
            data = {f"column_{number}": part for number, part in enumerate(parts)}
        names = _checks.column_names(column_names or list(data))
        columns = [c if isinstance(c, list | tuple) else np.asarray(c) for c in data.values()]
        sizes = [len(column) for column in columns]
        if len(names) != len(columns) or len(set(sizes)) != 1 or not sizes[0]:
            raise ValueError(f"needs equally many rows, and some, for each of {names}, got {sizes}")
        super().__init__(
            names,
            sizes[0],
            lambda index: as_row(tuple([column[index] for column in columns]), names),
            samplers._chosen(num_samples, shuffle, sampler, num_shards, shard_id),
        )
