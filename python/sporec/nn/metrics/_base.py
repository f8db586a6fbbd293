"""What metrics share. They work on numpy arrays, outside any graph."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from sporec.common.tensor import Tensor
from sporec_dialects.tensors import BF16, Array

__all__ = ["Metric", "rearrange_inputs"]


def rearrange_inputs(func: Callable[..., Any]) -> Callable[..., Any]:
    """Has an `update` method receive the inputs that `set_indexes` picked."""

    @functools.wraps(func)
    def update(self: Metric, *inputs: Any) -> Any:
        return func(self, *([inputs[at] for at in self.indexes] if self.indexes else inputs))

    return update


class Metric(ABC):
    """Subclasses gather batches in `update`, give the result in `eval`, and restart in `clear`."""

    _indexes: list[int] | None = None

    @abstractmethod
    def clear(self) -> None: ...

    @abstractmethod
    def update(self, *inputs: Any) -> None: ...

    @abstractmethod
    def eval(self) -> Any: ...

    def __call__(self, *inputs: Any) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    @property
    def indexes(self) -> list[int] | None:
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Self:
        if not isinstance(indexes, list) or not all(isinstance(at, int) for at in indexes):
            raise ValueError(f"'indexes' must be a list of ints, got {indexes!r}")
        self._indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Any:
        if not isinstance(data, Tensor | list | np.ndarray):
            raise TypeError(
                f"a metric takes Tensors, lists and arrays, got a {type(data).__name__}"
            )
        array = np.asarray(data)
        return array.astype(np.float32) if array.dtype == BF16 else array


class Gathering(Metric):
    """Keeps a few statistics of each batch."""

    _input_count = 2

    def __init__(self) -> None:
        self.clear()

    @abstractmethod
    def _measure(self, *inputs: Any) -> tuple[Any, ...]: ...

    def clear(self) -> None:
        self._batches: list[tuple[Any, ...]] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != self._input_count:
            name = type(self).__name__
            raise ValueError(f"{name} takes {self._input_count} inputs, got {len(inputs)}")
        self._keep(self._measure(*map(self._convert_data, inputs)))

    def _keep(self, statistics: tuple[Any, ...]) -> None:
        self._batches.append(statistics)

    def _columns(self) -> list[tuple[Any, ...]]:
        """Each statistic, for all batches."""
        if not self._batches:
            raise RuntimeError(f"{type(self).__name__} needs an update before eval")
        return list(zip(*self._batches, strict=True))


class Summing(Gathering):
    """Keeps only their sums. Unless `eval` says otherwise, they are a total and a count."""

    def _keep(self, statistics: tuple[Any, ...]) -> None:
        if self._batches:
            statistics = tuple(a + b for a, b in zip(self._batches[0], statistics, strict=True))
        self._batches = [statistics]

    def _sums(self) -> list[Any]:
        return [column[0] for column in self._columns()]

    def eval(self) -> Any:
        total, count = self._sums()
        if not count:
            raise RuntimeError(f"{type(self).__name__} has seen no sample")
        return np.float64(total) / count


def widened(array: Array) -> Array:
    """Sums in half precision or small integers would overflow."""
    return array.astype(np.result_type(array.dtype, np.float32))


def check_shapes(metric: Metric, fit: bool, y_pred: Array, y: Array) -> None:
    if not fit:
        raise ValueError(
            f"{type(metric).__name__} cannot compare predictions of shape {y_pred.shape} "
            f"with labels of shape {y.shape}"
        )
