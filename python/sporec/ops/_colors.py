"""Ops on images whose last axis holds red, green and blue, or hue, saturation and value."""

from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import clamp, maximum, minimum
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, in_floats, real
from sporec.ops._shapes import stack
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError

_Channels = tuple[Tensor, Tensor, Tensor]


def _channels(images: Tensor, least_rank: int = 1) -> _Channels:
    if images.ndim < least_rank or images.shape[-1] != 3:
        raise ShapeError(
            f"needs at least {least_rank} dimensions, the last of size 3, got {images._type}"
        )
    return images[..., 0], images[..., 1], images[..., 2]


def _hsv(red: Tensor, green: Tensor, blue: Tensor) -> _Channels:
    """The hue is in turns."""
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    others = where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = where(value == red, green - blue, others) / where(chroma > 0, 6 * chroma, 1)
    return hue % 1, where(value > 0, chroma, 0) / where(value > 0, value, 1), value


def _rgb(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    sextants = [(hue * 6 + start) % 6 for start in (5, 3, 1)]
    return stack([value * (1 - saturation * clamp(minimum(k, 4 - k), 0, 1)) for k in sextants], -1)


@primitive("RGBToHSV")
@in_floats
def _rgb_to_hsv(images: Tensor) -> Tensor:
    return stack(_hsv(*_channels(images)), -1)


@primitive("HSVToRGB")
@in_floats
def _hsv_to_rgb(x: Tensor) -> Tensor:
    return _rgb(*_channels(x))


@primitive("AdjustHue")
def _adjust_hue(image: Tensor, delta: Tensor) -> Tensor:
    hue, saturation, value = _hsv(*_channels(real(image), 3))
    return convert(_rgb(hue + delta, saturation, value), dtype_of(image))


@primitive("AdjustSaturation")
def _adjust_saturation(image: Tensor, scale: Tensor) -> Tensor:
    hue, saturation, value = _hsv(*_channels(real(image), 3))
    return convert(_rgb(hue, clamp(saturation * scale, 0, 1), value), dtype_of(image))


@primitive("AdjustContrastv2")
def _adjust_contrast(images: Tensor, contrast_factor: Tensor) -> Tensor:
    """Scales each channel's distance from its mean over the image."""
    _channels(wide := real(images), 3)
    mean = wide.mean((-3, -2), True)
    return convert((wide - mean) * contrast_factor + mean, dtype_of(images))
