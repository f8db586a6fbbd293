"""A stage of a pipeline, and the ways to read it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sporec.dataset import _saving
from sporec.dataset._checks import Names, at_least, column_names
from sporec.dataset._epochs import Epoch
from sporec.dataset._iterators import RowIterator
from sporec.dataset._profile import Profile
from sporec.dataset._rows import (
    Row,
    Rows,
    positions,
    reported_as,
)
from sporec.dataset._workers import Workers
from sporec.ops._arguments import refuse
from sporec_dialects.tensors import DType


class Readable:
    """A `Dataset` without the operations that add another stage."""

    _seeks = False  # it leaves out an epoch's skipped rows itself, without making them
    _detail = ""  # what a profile adds to its name
    _workers = Workers()

    def __init__(
        self,
        name: str,
        columns: list[str],
        produce: Callable[[Epoch], Iterable[Row]],
        count: Callable[[], int] | None = None,
        parent: Readable | None = None,
    ) -> None:
        """Without `count`, the size is found by reading one epoch."""
        self._name, self._columns, self._produce, self._count = name, columns, produce, count
        self._size: int | None = None
        self._parent = parent
        self._batch_size: int = parent._batch_size if parent is not None else 1
        self._repeat_count: int = parent._repeat_count if parent is not None else 1
        self._is_endless: bool = parent is not None and parent._is_endless
        self._init_step: int | None = None

    def _rows(self, epoch: Epoch) -> Generator[Row, None, None]:
        def produce() -> Iterable[Row]:
            if self._seeks or not epoch.skipped:
                return self._produce(epoch)
            return itertools.islice(self._produce(epoch._replace(skipped=0)), epoch.skipped, None)

        with reported_as(self._name):
            if profile := epoch.profile:
                stage = profile._stage(self, self._name + self._detail, self._workers.count)
                yield from profile._timed_rows(stage, produce)
            else:
                yield from produce()

    def _first_epoch(self) -> Rows:
        return self._rows(Epoch.start())

    def create_tuple_iterator(
        self,
        columns: Names | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> RowIterator:
        """Gives each row as a list. Strings stay numpy arrays."""
        kept = positions(column_names(columns) or self._shown_columns(), self._columns)
        return self._iterator(lambda row: [row[place] for place in kept], num_epochs, output_numpy)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> RowIterator:
        kept = {name: self._columns.index(name) for name in self._shown_columns()}

        def pack(row: list[Any]) -> dict[str, Any]:
            return {name: row[place] for name, place in kept.items()}

        return self._iterator(pack, num_epochs, output_numpy)

    def _shown_columns(self) -> list[str]:
        """What `extra_metadata` adds stays hidden until it is renamed."""
        return [name for name in self._columns if not name.startswith("_meta-")]

    def save(
        self, file_name: str | Path, num_files: int = 1, file_type: str = "mindrecord"
    ) -> None:
        """Writes an epoch as MindRecord, whose numbers are int32, int64, float32 or float64."""
        if file_type != "mindrecord":
            raise ValueError(f"'file_type' must be 'mindrecord', got {file_type!r}")
        if self._is_endless:
            raise RuntimeError("cannot save a dataset that repeats for ever")
        _saving.save(self.create_dict_iterator(1, output_numpy=True), file_name, num_files)

    def _iterator(self, pack: Callable[..., Any], epochs: int, output_numpy: bool) -> RowIterator:
        step = self.get_init_step()
        position = divmod(step, len(self)) if step and not self._is_endless else (0, step)
        return RowIterator(self._rows, pack, epochs, output_numpy, position)

    def set_init_step(self, init_step: int) -> None:
        """Iterators then start as if they had given that many rows, in any number of epochs."""
        self._init_step = at_least(0, init_step, "init_step")

    def get_init_step(self) -> int:
        if self._init_step is None:
            return self._parent.get_init_step() if self._parent else 0
        return self._init_step

    def profile(self, rows: int = 50) -> Profile:
        """Times each stage on the first rows, or batches. `print` shows the table."""
        profile = Profile()
        timed = self._rows(Epoch.start()._replace(profile=profile))
        profile.rows = sum(1 for _ in itertools.islice(timed, at_least(1, rows, "rows")))
        return profile

    def __iter__(self) -> RowIterator:
        return self.create_tuple_iterator(num_epochs=1)

    def __len__(self) -> int:
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True

    def get_dataset_size(self) -> int:
        """The number of rows, or of batches, in an epoch."""
        if self._count:
            return self._count()
        if self._is_endless:
            raise RuntimeError(f"cannot count the rows of {self._name}, which repeat for ever")
        if self._size is None:
            self._size = sum(1 for _ in self._first_epoch())
        return self._size

    def _tally(self) -> Iterable[object]:
        """Something for each row, made by the earliest stage that has as many."""
        if self._parent is not None and self._count == self._parent.__len__:
            return self._parent._tally()
        return self._first_epoch()

    def _knows_size(self) -> bool:
        """Without reading an epoch."""
        return bool(self._count) and (self._parent is None or self._parent._knows_size())

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_repeat_count(self) -> int:
        return self._repeat_count

    def get_col_names(self) -> list[str]:
        return list(self._columns)

    def output_shapes(self, estimate: bool = False) -> list[list[int]]:
        """Those of the first row."""
        refuse("output_shapes", estimate=estimate)
        return [list(np.shape(cell)) for cell in next(self._first_epoch(), ())]

    def output_types(self) -> list[DType]:
        return [np.asarray(cell).dtype for cell in next(self._first_epoch(), ())]

    def num_classes(self) -> int | None:
        return self._parent.num_classes() if self._parent else None

    def get_class_indexing(self) -> dict[str, int]:
        return self._parent.get_class_indexing() if self._parent else {}

    def reset(self) -> None:
        """There is nothing to rewind: every iterator has its own position."""
