"""The resizing layer."""

from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes
from sporec.ops._resizing import Mode, Scales, interpolate

__all__ = ["Upsample"]


class Upsample(Cell):
    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales = None,
        mode: Mode = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(x, self.size, self.scale_factor, *options)
