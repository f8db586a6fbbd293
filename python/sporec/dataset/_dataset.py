"""The dataset, and the operations that add a stage to it."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from sporec.dataset import _streams
from sporec.dataset._checks import Names, at_least, column_names, function, listed
from sporec.dataset._epochs import Epoch
from sporec.dataset._profile import name_of
from sporec.dataset._readable import Readable
from sporec.dataset._rows import (
    Replacement,
    Row,
    Rows,
    as_row,
    as_tuple,
    changed_row,
    naming_files,
    positions,
    side_by_side,
)
from sporec.dataset._streams import BatchInfo, PadInfo
from sporec.dataset._workers import Workers
from sporec.dataset.samplers import DistributedSampler
from sporec.dataset.transforms import Compose
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import Array

__all__ = ["BatchInfo", "Dataset", "zip"]

_SPLIT_BUFFER = 10_000  # rows among which a part of a stream is shuffled


class Dataset(Readable):
    """Rows of named columns. It is a recipe: nothing is read until an iterator asks.

    Arguments about shared memory and caches change no result, and are not used.
    """

    def _each(self, name: str, columns: list[str], change: Callable[[Row], Row]) -> Dataset:
        def produce(epoch: Epoch) -> Rows:
            return (changed_row(change, row) for row in self._rows(epoch))

        changed = Dataset(name, columns, produce, self.__len__, self)
        changed._seeks = True
        return changed

    def _then(
        self,
        name: str,
        produce: Callable[[Epoch], Iterable[Row]],
        count: Callable[[], int] | None = None,
    ) -> Dataset:
        return Dataset(name, self._columns, produce, count, self)

    def map(
        self,
        operations: Any,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        *,
        column_order: Names | None = None,
        columns_order: Names | None = None,  # as MindSpore 0.x spelt it
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
        cache: Any = None,
        callbacks: None = None,
        offload: bool | None = None,
    ) -> Dataset:
        """Applies the operations in turn to the input columns, by default to the first."""
        refuse("map", callbacks=bool(callbacks))
        transforms = Compose(listed(operations)).transforms
        inputs = column_names(input_columns) or self._columns[:1]
        columns = Replacement(self._columns, inputs, column_names(output_columns))

        parts = list(_with_parts(transforms))
        is_ours = all(type(part).__module__.startswith(f"{__package__}.") for part in parts)
        workers = Workers(num_parallel_workers, python_multiprocessing, is_ours, parts)

        def produce(epoch: Epoch) -> Rows:
            profile = epoch.profile
            operation = Compose(profile._timed_parts(mapped, transforms) if profile else transforms)

            def change(row: Row) -> Row:
                results = operation(*[row[place] for place in columns.taken])
                return columns.merge(row, as_row(results, columns.outputs))

            return workers.map("map", partial(changed_row, change), self._rows(epoch), epoch)

        mapped = Dataset("map", columns.names, produce, self.__len__, self)
        mapped._workers, mapped._seeks = workers, True
        mapped._detail = f"({', '.join(map(name_of, transforms))})"
        return mapped._in_order(column_order or columns_order)

    def _in_order(self, columns: Names | None) -> Dataset:
        return self if columns is None else self.project(columns)

    def project(self, columns: Names) -> Dataset:
        kept = positions(names := column_names(columns), self._columns)
        return self._each("project", names, lambda row: tuple(row[place] for place in kept))

    def rename(self, input_columns: Names, output_columns: Names) -> Dataset:
        old, new = column_names(input_columns), column_names(output_columns)
        if len(old) != len(new):
            raise ValueError(f"rename needs a new name for each of {old}, got {new}")
        return self._each("rename", Replacement(self._columns, old, new).names, lambda row: row)

    def _batched(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool,
        columns: list[str],
        join: Callable[[list[Row], BatchInfo], Row],
        workers: Workers,
    ) -> Dataset:
        fixed = -1 if callable(batch_size) else at_least(1, batch_size, "batch_size")

        def size(info: BatchInfo) -> int:
            return at_least(1, batch_size(info), "batch_size") if callable(batch_size) else fixed

        def produce(epoch: Epoch) -> Rows:
            rows = self._rows(epoch._replace(skipped=epoch.skipped * fixed))
            groups = _streams.groups(rows, size, drop_remainder, epoch.path[0], epoch.skipped)
            return workers.map("batch", lambda x: naming_files(x[0], join, *x), groups, epoch)

        def count() -> int:
            return (len(self) + (0 if drop_remainder else fixed - 1)) // fixed

        batched = Dataset("batch", columns, produce, count if fixed > 0 else None, self)
        batched._batch_size, batched._seeks, batched._workers = fixed, fixed > 0, workers
        return batched

    def batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        *,
        output_columns: Names | None = None,
        column_order: Names | None = None,
        pad_info: PadInfo | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: Any = None,
    ) -> Dataset:
        """`per_batch_map` takes a list for each input column and a BatchInfo, and gives lists."""
        if per_batch_map is None and (input_columns or output_columns):
            raise ValueError("batch takes input_columns and output_columns only with per_batch_map")
        if pad_info is not None:
            if per_batch_map is not None:
                raise ValueError("batch takes either pad_info or per_batch_map")
            padded = self.padded_batch(batch_size, drop_remainder, pad_info=pad_info)
            return padded._in_order(column_order)
        inputs = column_names(input_columns) or self._columns
        columns = Replacement(self._columns, inputs, column_names(output_columns))

        def join(group: list[Row], info: BatchInfo) -> Row:
            cells = tuple(list(column) for column in builtins.zip(*group, strict=True))
            if per_batch_map is not None:
                results = as_tuple(per_batch_map(*[cells[p] for p in columns.taken], info))
                if len(results) != len(columns.outputs):
                    raise ValueError(f"got {len(results)} values for the columns {columns.outputs}")
                cells = columns.merge(cells, results)
            return _streams.stacked(cells, columns.names)

        count = num_parallel_workers if per_batch_map else 1  # stacking alone is a copy
        workers = Workers(count, python_multiprocessing, is_ours=False)
        batched = self._batched(batch_size, drop_remainder, columns.names, join, workers)
        return batched._in_order(column_order)

    def padded_batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo | None = None,
    ) -> Dataset:
        """`pad_info` gives columns a shape and a value. If empty, all are padded with zeros."""
        if pad_info is None:
            return self.batch(batch_size, drop_remainder)
        positions(list(pad_info), self._columns)

        def join(group: list[Row], _: BatchInfo) -> Row:
            return _streams.padded(group, self._columns, pad_info)

        return self._batched(batch_size, drop_remainder, self._columns, join, Workers())

    def bucket_batch_by_length(
        self,
        column_names: Names,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: PadInfo | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Padded batches of rows whose lengths lie between the same two boundaries."""
        measured = positions(listed(column_names), self._columns)
        positions(list(pad_info or {}), self._columns)
        bounds = [at_least(1, bound, "bucket_boundaries") for bound in bucket_boundaries]
        sizes = [at_least(1, size, "bucket_batch_sizes") for size in bucket_batch_sizes]
        if bounds != sorted(set(bounds)) or len(sizes) != len(bounds) + 1:
            raise ValueError(f"needs rising boundaries and one size more, got {bounds} and {sizes}")

        def length(row: Row) -> int:
            measure: Callable[..., int] = element_length_function or len
            return int(measure(*[row[place] for place in measured]))

        def produce(epoch: Epoch) -> Rows:
            rows = self._rows(epoch)
            for group, bucket in _streams.buckets(rows, length, bounds, sizes, drop_remainder):
                if pad_to_bucket_boundary and bucket == len(bounds):
                    raise ValueError(f"a row of length {length(group[0])} is above every boundary")
                longest = bounds[bucket] - 1 if pad_to_bucket_boundary else None
                yield _streams.padded(group, self._columns, pad_info or {}, longest)

        return self._then("bucket_batch_by_length", produce)

    def shuffle(self, buffer_size: int) -> Dataset:
        """Draws each row at random from the next `buffer_size`."""
        at_least(2, buffer_size, "buffer_size")

        def produce(epoch: Epoch) -> Rows:
            return _streams.shuffled(self._rows(epoch), buffer_size, epoch.generator("shuffle"))

        return self._then("shuffle", produce, self.__len__)

    def repeat(self, count: int | None = None) -> Dataset:
        """None and -1 repeat for ever, and the size is then that of one round."""
        rounds = -1 if count in (None, -1) else at_least(1, count, "count")

        def produce(epoch: Epoch) -> Rows:
            for number in itertools.count() if rounds < 0 else range(rounds):
                rows = self._rows(epoch._replace(path=(*epoch.path, number)))
                if (first := next(rows, None)) is None:
                    return
                yield first
                yield from rows

        repeated = self._then("repeat", produce, lambda: len(self) * abs(rounds))
        repeated._repeat_count = rounds
        repeated._is_endless |= rounds < 0
        return repeated

    def take(self, count: int = -1) -> Dataset:
        if count == -1:
            return self._then("take", self._rows, self.__len__)
        at_least(1, count, "count")
        taken = self._then(
            "take",
            lambda epoch: itertools.islice(self._rows(epoch), count),
            (lambda: min(count, len(self)))
            if self._knows_size() and not self._is_endless
            else None,
        )
        taken._is_endless = False
        return taken

    def skip(self, count: int) -> Dataset:
        at_least(0, count, "count")
        return self._then(
            "skip",
            lambda epoch: itertools.islice(self._rows(epoch), count, None),
            lambda: max(0, len(self) - count),
        )

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> Dataset:
        function(predicate, "predicate")
        taken = positions(column_names(input_columns) or self._columns, self._columns)

        def produce(epoch: Epoch) -> Rows:
            rows = self._rows(epoch)
            return (x for x in rows if naming_files([x], predicate, *[x[p] for p in taken]))

        return self._then("filter", produce)

    def zip(self, datasets: Dataset | tuple[Dataset, ...]) -> Dataset:
        """The columns of all, side by side, until the shortest ends."""
        parts = _datasets(self, *listed(datasets))
        names = [name for part in parts for name in part._columns]
        if len(set(names)) < len(names):
            raise RuntimeError(f"zip needs columns of different names, got {names}")

        def produce(epoch: Epoch) -> Rows:
            streams = [part._rows(epoch) for part in parts]
            return map(side_by_side, builtins.zip(*streams, strict=False))

        finite = [part for part in parts if not part._is_endless]
        unsized = [part for part in finite if not part._knows_size()]

        @cache
        def counted(most: int | None) -> int:
            """Side by side, as a generator may never end."""
            tallies = builtins.zip(*[part._tally() for part in unsized], strict=False)
            return sum(1 for _ in itertools.islice(tallies, most))

        def count() -> int:
            sizes = [len(part) for part in finite or parts if part not in unsized]
            return counted(min(sizes, default=None)) if unsized else min(sizes)

        zipped = Dataset("zip", names, produce, count, self)
        zipped._is_endless = not finite
        return zipped

    def concat(self, datasets: Dataset | list[Dataset]) -> Dataset:
        parts = _datasets(self, *listed(datasets))
        for part in parts:
            if part._columns != self._columns:
                raise RuntimeError(f"cannot concat columns {self._columns} and {part._columns}")
        return _Concatenation(parts)

    __add__ = concat

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        """The rows of the datasets that `func` makes, one from each row."""
        function(func, "func")
        parts = [part for row in self._first_epoch() for part in _datasets(func(*row))]
        if not parts:
            raise ValueError("flat_map needs a dataset with at least one row")
        return parts[0].concat(parts[1:])

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        return _datasets(function(apply_func, "apply_func")(self))[0]

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Parts of these sizes or fractions. No row is in two of them, in any epoch."""
        counts = _split_counts(sizes, len(self))
        fixed = Epoch.start()
        order = fixed.generator("split").permutation(len(self)) if randomize else range(len(self))
        parts = np.split(np.asarray(order), np.cumsum(counts[:-1], dtype=int))
        return tuple(self._part(fixed, places, randomize) for places in parts)

    def _part(self, fixed: Epoch, places: Array, randomize: bool) -> Dataset:
        """The rows that stand at these places in the epoch `fixed`."""
        is_kept = np.isin(np.arange(places.max() + 1), places)

        def produce(epoch: Epoch) -> Rows:
            return itertools.compress(self._rows(epoch.ordered_as(fixed)), is_kept)

        part = self._then("split", produce, places.__len__)
        return part.shuffle(_SPLIT_BUFFER) if randomize else part

    def build_vocab(self, *args: Any, **kwargs: Any) -> Any:
        """`Vocab.from_dataset` of this one."""
        from sporec.dataset.text import Vocab

        return Vocab.from_dataset(self, *args, **kwargs)


class _Concatenation(Dataset):
    def __init__(self, parts: Sequence[Dataset]) -> None:
        super().__init__("concat", parts[0]._columns, self._joined, self._length, parts[0])
        self._parts, self._shard, self._shards = parts, 0, 1
        self._is_endless = any(part._is_endless for part in parts)

    def _joined(self, epoch: Epoch) -> Rows:
        own = epoch.shared() if self._shards > 1 else epoch
        rows = (row for part in self._parts for row in part._rows(own))
        return itertools.islice(rows, self._shard, None, self._shards)

    def _length(self) -> int:
        return len(range(self._shard, sum(map(len, self._parts)), self._shards))

    def use_sampler(self, sampler: DistributedSampler) -> None:
        """Shards it with no row repeated. A `PaddedDataset` among the parts evens the shards."""
        if not isinstance(sampler, DistributedSampler) or sampler.shuffle or sampler.num_samples:
            raise ValueError("a concatenation takes a DistributedSampler of all rows, unshuffled")
        self._shard, self._shards = sampler.shard_id, sampler.num_shards


def zip(datasets: tuple[Dataset, ...]) -> Dataset:
    if not isinstance(datasets, tuple) or len(datasets) < 2:
        raise TypeError(f"zip needs a tuple of two or more datasets, got {datasets!r}")
    return _datasets(*datasets)[0].zip(datasets[1:])


def _with_parts(transforms: Sequence[Any]) -> Iterator[Any]:
    for transform in transforms:
        yield transform
        if isinstance(transform, Compose):
            yield from _with_parts(transform.transforms)
        yield from getattr(transform, "_users_functions", ())


def _datasets(*values: Any) -> tuple[Dataset, ...]:
    for value in values:
        if not isinstance(value, Dataset):
            raise TypeError(f"expected a Dataset, got {type(value).__name__}")
    return values


def _split_counts(sizes: Sequence[float], total: int) -> list[int]:
    if all(isinstance(size, int) for size in sizes):
        counts = [at_least(1, size, "sizes") for size in sizes]
    elif min(sizes) <= 0 or not math.isclose(sum(sizes), 1, abs_tol=1e-5):
        raise ValueError(f"split needs positive fractions that add up to 1, got {list(sizes)}")
    else:
        counts = [round(size * total) for size in sizes]
        missing = total - sum(counts)
        counts[next((n for n, count in enumerate(counts) if count + missing > 0), 0)] += missing
    if sum(counts) != total or min(counts) < 1:
        raise RuntimeError(f"cannot split {total} rows into parts of {list(sizes)}")
    return counts
