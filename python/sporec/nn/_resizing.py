"""Layers that change the size of images."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, within
from sporec.ops._regions import whole, window
from sporec.ops._resizing import Mode, Scales, interpolate, resized, target
from sporec_dialects import ShapeError

__all__ = ["CentralCrop", "ResizeBilinear", "Upsample"]


class CentralCrop(Cell):
    @public("CentralCrop")
    def __init__(self, central_fraction: float) -> None:
        super().__init__()
        within("(0, 1]", central_fraction=central_fraction)
        self.central_fraction = central_fraction

    @public("CentralCrop")
    def construct(self, image: Tensor) -> Tensor:
        if image.ndim not in (3, 4):
            raise ShapeError(f"needs an image or a batch of them, got {image._type}")
        margins = [(int((n - n * self.central_fraction) / 2), n) for n in image.shape[-2:]]
        return window(image, [*whole(image.shape[:-2]), *(range(m, n - m) for m, n in margins)])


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
