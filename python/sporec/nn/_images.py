"""Layers that measure batches of images."""

from collections.abc import Sequence

import numpy as np

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._functions import layer_class, layers_in
from sporec.ops import functional as F
from sporec.ops._arguments import PositiveFloat, PositiveInt
from sporec.ops._operands import check_alike, convert
from sporec.ops._windows import check_rank
from sporec_dialects.tensors import F32

_Pair = tuple[Tensor, Tensor]


def _in_unit_range(first: Tensor, second: Tensor, max_val: float) -> list[Tensor]:
    check_alike(first, second)
    check_rank(first, 2)
    return [convert(images, F32) / max_val for images in (first, second)]


@public("ImageGradients")
def _gradients(images: Tensor) -> _Pair:
    check_rank(images, 2)
    down, right = images[:, :, 1:] - images[:, :, :-1], images[..., 1:] - images[..., :-1]
    return F.pad(down, (0, 0, 0, 1)), F.pad(right, (0, 1))


@public("PSNR")
def _psnr(img1: Tensor, img2: Tensor, max_val: PositiveFloat = 1.0) -> Tensor:
    a, b = _in_unit_range(img1, img2, max_val)
    return -10 * F.log10(F.square(a - b).mean((1, 2, 3)))


def _similarities(a: Tensor, b: Tensor, size: int, sigma: float, k1: float, k2: float) -> _Pair:
    """For each channel of each image: SSIM, and SSIM without its factor for luminance."""
    bell = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    weights = Tensor((bell / bell.sum()).astype(F32))

    def blurred(x: Tensor) -> Tensor:
        planes = x.reshape(-1, 1, *x.shape[2:])
        planes = F.conv2d(planes, weights.reshape(1, 1, size, 1))
        return F.conv2d(planes, weights.reshape(1, 1, 1, size)).reshape(*x.shape[:2], -1)

    mean_a, mean_b = blurred(a), blurred(b)
    product, squares = 2 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    contrast = (2 * blurred(a * b) - product + k2**2) / (blurred(a * a + b * b) - squares + k2**2)
    return ((product + k1**2) / (squares + k1**2) * contrast).mean(2), contrast.mean(2)


@public("SSIM")
def _ssim(
    img1: Tensor,
    img2: Tensor,
    max_val: PositiveFloat = 1.0,
    filter_size: PositiveInt = 11,
    filter_sigma: PositiveFloat = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    a, b = _in_unit_range(img1, img2, max_val)
    return _similarities(a, b, filter_size, filter_sigma, k1, k2)[0].mean(1)


@public("MSSSIM")
def _multiscale_ssim(
    img1: Tensor,
    img2: Tensor,
    max_val: PositiveFloat = 1.0,
    power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: PositiveInt = 11,
    filter_sigma: PositiveFloat = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """Luminance counts only at the coarsest scale."""
    a, b = _in_unit_range(img1, img2, max_val)
    total: Tensor = convert(1, F32)
    for level, power in enumerate(power_factors, 1):
        if level > 1:
            a, b = F.avg_pool2d(a, 2, 2), F.avg_pool2d(b, 2, 2)
        whole, contrast = _similarities(a, b, filter_size, filter_sigma, k1, k2)
        total = total * F.relu(whole if level == len(power_factors) else contrast) ** power
    return total.mean(1)


_FILTER = "filter_size filter_sigma k1 k2"
ImageGradients = layer_class("ImageGradients", _gradients)
MSSSIM = layer_class("MSSSIM", _multiscale_ssim, f"max_val power_factors {_FILTER}")
PSNR = layer_class("PSNR", _psnr, "max_val")
SSIM = layer_class("SSIM", _ssim, f"max_val {_FILTER}")

__all__ = list(layers_in(globals()))
