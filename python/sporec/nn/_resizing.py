"""Resizing layers."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes
from sporec.ops._resizing import Mode, Scales, interpolate, resized, target

__all__ = ["ResizeBilinear", "Upsample"]


class ResizeBilinear(Cell):
    @public("ResizeBilinear")
    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = half_pixel_centers

    def construct(
        self,
        x: Tensor,
        size: Sizes | None = None,
        scale_factor: int | None = None,
        align_corners: bool = False,
    ) -> Tensor:
        sizes, _ = target(x, size, scale_factor)
        return resized(x, 2, sizes, "linear", align_corners, self.half_pixel_centers)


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
