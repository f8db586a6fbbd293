"""Iterators over a dataset, which hand out tensors and go on from epoch to epoch."""

from collections.abc import Callable, Generator
from typing import Any, Self

from sporec.common.tensor import Tensor
from sporec.dataset import config
from sporec.dataset._checks import at_least
from sporec.dataset._epochs import Epoch, Reading
from sporec.dataset._prefetching import Prefetched
from sporec.dataset._rows import Row, Rows, each_array
from sporec_dialects.tensors import Array


def _as_tensor(array: Array) -> Any:
    return array if array.dtype.kind in "SU" else Tensor(array)


class RowIterator:
    """After it has stopped at the end of an epoch, it starts the next."""

    def __init__(
        self,
        rows_of: Callable[[Epoch], Generator[Row, None, None]],
        pack: Callable[[list[Any]], Any],
        num_epochs: int,
        output_numpy: bool,
        position: tuple[int, int],
    ) -> None:
        """It starts at `position`, which is an epoch and a row."""
        self._rows_of, self._pack, self._output_numpy = rows_of, pack, output_numpy
        self._epochs = num_epochs if num_epochs == -1 else at_least(1, num_epochs, "num_epochs")
        self._first, self._skipped = position
        self._started, self._reading = 0, Reading()
        self._rows: Rows | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            if self._started == self._epochs:
                raise RuntimeError(f"the iterator has used up its num_epochs={self._epochs}")
            epoch = Epoch.start(self._first + self._started)
            rows = self._rows_of(epoch._replace(skipped=self._skipped, reading=self._reading))
            self._rows = (
                rows if config.get_debug_mode() else Prefetched(rows, self._reading.is_waiting)
            )
            self._started, self._skipped = self._started + 1, 0
        if (row := next(self._rows, None)) is None:
            self._rows = None
            raise StopIteration
        return self._pack([v if self._output_numpy else each_array(_as_tensor, v) for v in row])

    get_next = __next__
