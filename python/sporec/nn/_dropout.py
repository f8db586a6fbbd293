"""Layers that drop elements or channels at random, in training mode."""

from collections.abc import Callable
from typing import ClassVar

from sporec._public import public
from sporec.common.dtype import Type, float32
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn._sharding import Part
from sporec.nn.cell import Cell
from sporec.ops._dropout import dropout, dropout1d, dropout2d, dropout3d, probability
from sporec_dialects import DTypeError, ShapeError

__all__ = ["Dropout", "Dropout1d", "Dropout2d", "Dropout3d"]


class Dropout(Cell):
    """`p` is the chance to drop. Only without it does the older `keep_prob` count.

    The result has the input's dtype, whichever float `dtype` is.
    """

    dropout = Part("Dropout")

    @public("Dropout")
    def __init__(
        self, keep_prob: float = 0.5, p: float | None = None, dtype: Type = float32
    ) -> None:
        super().__init__()
        if p is None and not isinstance(keep_prob, float):
            raise DTypeError(f"needs a float for 'keep_prob', got {keep_prob!r}")
        self.keep_prob, self.p, self.dtype = keep_prob, p, dtype
        if not (0 < keep_prob <= 1 if p is None else 0 <= p < 1):
            given = self.extend_repr()
            raise ShapeError(f"needs 'p' in [0, 1) or 'keep_prob' in (0, 1], got {given}")

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return dropout(x, 1 - self.keep_prob if self.p is None else self.p, self.training)

    def extend_repr(self) -> str:
        return f"keep_prob={self.keep_prob}" if self.p is None else f"p={self.p}"


class _ChannelDropout(Cell):
    _function: ClassVar[Callable[..., Tensor]]

    @public("Dropout")
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = probability(p, "p")

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return type(self)._function(x, self.p, self.training)

    def extend_repr(self) -> str:
        return f"p={self.p}"


class Dropout1d(_ChannelDropout):
    _function = dropout1d


class Dropout2d(_ChannelDropout):
    _function = dropout2d


class Dropout3d(_ChannelDropout):
    _function = dropout3d
