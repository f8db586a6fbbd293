"""Gradient clipping as a layer."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Axes
from sporec.ops._clipping import clip_along

__all__ = ["ClipByNorm"]


class ClipByNorm(Cell):
    @public("ClipByNorm")
    def __init__(self, axis: Axes = None) -> None:
        super().__init__()
        self.axis = axis

    @replayed
    def construct(self, x: Tensor, clip_norm: Tensor) -> Tensor:
        return clip_along(x, clip_norm, self.axis)
