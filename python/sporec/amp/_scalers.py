"""Loss scales for a training step that is written as a function."""

from abc import ABC, abstractmethod
from typing import Any

from sporec import _trees
from sporec.common.dtype import float32, int32
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import is_gradient
from sporec.common.tensor import Tensor
from sporec.nn._optimizer import times
from sporec.ops import functional as F
from sporec.ops._arguments import positive
from sporec.ops._float_status import all_finite

__all__ = ["DynamicLossScaler", "LossScaler", "StaticLossScaler", "all_finite"]


def checked_scale(scale: float, name: str) -> float:
    if isinstance(scale, bool) or not isinstance(scale, int | float):
        raise TypeError(f"'{name}' must be a number, got {type(scale).__name__}")
    if scale < 1:
        raise ValueError(f"'{name}' must be at least 1, got {scale}")
    return scale


def _times(inputs: Any, factor: Tensor) -> Any:
    return _trees.mapped(lambda x: times(x, factor), inputs, is_gradient)


class LossScaler(ABC):
    @abstractmethod
    def scale(self, inputs: Any) -> Any:
        """Multiplies a tensor, or each of a tuple's, by the scale."""

    @abstractmethod
    def unscale(self, inputs: Any) -> Any:
        """Divides them by it."""

    @abstractmethod
    def adjust(self, grads_finite: Tensor) -> bool:
        """Updates the scale after a step."""


class _Scaler(LossScaler):
    def __init__(self, scale_value: float) -> None:
        value = Tensor(checked_scale(scale_value, "scale_value"), float32)
        self.scale_value = Parameter(value, name="scale_value")

    def scale(self, inputs: Any) -> Any:
        return _times(inputs, self.scale_value)

    def unscale(self, inputs: Any) -> Any:
        return _times(inputs, 1 / self.scale_value)


class StaticLossScaler(_Scaler):
    def adjust(self, grads_finite: Tensor) -> bool:
        return False


class DynamicLossScaler(_Scaler):
    """Lowers the scale on an overflow, and raises it after `scale_window` steps without one."""

    def __init__(self, scale_value: float, scale_factor: int, scale_window: int) -> None:
        super().__init__(scale_value)
        self.scale_factor = positive(scale_factor, "scale_factor")
        self.scale_window = positive(scale_window, "scale_window")
        self.counter = Parameter(Tensor(0, int32), name="counter")

    def adjust(self, grads_finite: Tensor) -> bool:
        scale, is_finite = self.scale_value, Tensor(grads_finite)
        count, raised = (self.counter + 1) % self.scale_window, scale * self.scale_factor
        raised = F.where((count == 0) & all_finite(raised), raised, scale)
        F.assign(scale, F.where(is_finite, raised, F.maximum(scale / self.scale_factor, 1)))
        F.assign(self.counter, count * is_finite)
        return True
