"""Transforms of an image's form and of its pixels' values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval
from sporec.dataset._draws import Random
from sporec.dataset._pixels import as_array, as_pil, changed, decoded, pillow, saturated
from sporec.dataset.transforms import TypeCast
from sporec_dialects.tensors import Array

__all__ = [
    "HWC2CHW",
    "CutOut",
    "Decode",
    "Grayscale",
    "Normalize",
    "RandomColorAdjust",
    "Rescale",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Factor = float | Sequence[float]
ToType = TypeCast


class Decode:
    """The bytes of an image file as RGB."""

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = to_pil

    def __call__(self, data: Any) -> Any:
        return decoded(data) if self.to_pil else np.array(decoded(data))


class ToPIL:
    def __call__(self, image: Any) -> Any:
        return as_pil(image)


class ToNumpy:
    def __call__(self, image: Any) -> Array:
        return np.array(image)


class HWC2CHW:
    def __call__(self, image: Any) -> Array:
        if (array := as_array(image)).ndim > 3:
            raise RuntimeError(f"HWC2CHW needs (H, W) or (H, W, C), got shape {array.shape}")
        return array if array.ndim == 2 else np.ascontiguousarray(array.transpose(2, 0, 1))


class ToTensor:
    """An array of (C, H, W), divided by 255."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self._cast = TypeCast(output_type)

    def __call__(self, image: Any) -> Array:
        planes = HWC2CHW()(np.atleast_3d(as_array(image)))
        return self._cast(planes.astype(np.float32) * np.float32(1 / 255))


class Rescale:
    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale, self.shift = np.float32(rescale), np.float32(shift)

    def __call__(self, image: Any) -> Array:
        return (np.asarray(image, np.float64) * self.rescale + self.shift).astype(np.float32)


class Normalize:
    """(image - mean) / std in float32, with one mean and std for all channels or for each."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean, self.std = np.array(mean, np.float32), np.array(std, np.float32)
        self.is_hwc = is_hwc
        if len(mean) != len(std) or not (self.std > 0).all():
            raise ValueError(f"Normalize needs a positive std for each mean, got {mean} and {std}")

    def __call__(self, image: Any) -> Array:
        array = as_array(image).astype(np.float32)
        channels = 1 if array.ndim == 2 else array.shape[-1 if self.is_hwc else -3]
        if len(self.mean) not in (1, channels):
            raise RuntimeError(f"Normalize has {len(self.mean)} means for shape {array.shape}")
        if self.is_hwc and len(self.mean) > 1:  # whole rows, as numpy is slow along a short axis
            mean, std = (np.tile(v, (array.shape[-2], 1)) for v in (self.mean, self.std))
        else:
            mean, std = (v.reshape(-1, 1, 1) if len(v) > 1 else v for v in (self.mean, self.std))
        array -= mean
        array /= std
        return array


class Grayscale:
    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"'num_output_channels' must be 1 or 3, got {num_output_channels}")
        self._mode = "L" if num_output_channels == 1 else "RGB"

    def __call__(self, image: Any) -> Any:
        return as_pil(image).convert("L").convert(self._mode)


class CutOut(Random):
    """Blacks out squares, whose centres may lie anywhere in the image."""

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length, self.is_hwc = at_least(0, length, "length"), is_hwc
        self.num_patches = at_least(0, num_patches, "num_patches")

    def __call__(self, image: Any) -> Array:
        result = as_array(image).copy()
        pixels = result if self.is_hwc else np.moveaxis(result, 0, -1)
        for _ in range(self.num_patches):
            corner = self._random.integers(pixels.shape[:2]) - self.length // 2
            pixels[tuple(slice(max(start, 0), start + self.length) for start in corner)] = 0
        return result


def _gray(image: Array) -> Array:
    return saturated(image @ _LUMA, image.dtype)[..., None]


def _blend(image: Array, base: Any, factor: float) -> Array:
    return saturated(image * np.float32(factor) + base * np.float32(1 - factor), image.dtype)


def _brightness(image: Array, factor: float) -> Array:
    return _blend(image, 0, factor)


def _contrast(image: Array, factor: float) -> Array:
    return _blend(image, saturated(np.asarray(_gray(image).mean()), image.dtype), factor)


def _saturation(image: Array, factor: float) -> Array:
    return _blend(image, _gray(image), factor)


def _hue(image: Array, turn: float) -> Array:
    hue, *others = as_pil(image).convert("HSV").split()
    hue = hue.point(lambda value: (value + int(turn * 255)) % 256)
    return np.array(pillow().merge("HSV", (hue, *others)).convert("RGB"))


class RandomColorAdjust(Random):
    """Each is a range, or a distance from no change. They are applied in a random order."""

    def __init__(
        self,
        brightness: Factor = (1, 1),
        contrast: Factor = (1, 1),
        saturation: Factor = (1, 1),
        hue: Factor = (0, 0),
    ) -> None:
        self._changes = []
        given = {_brightness: brightness, _contrast: contrast, _saturation: saturation, _hue: hue}
        for change, ends in given.items():
            same, least, most = (0, -0.5, 0.5) if change is _hue else (1, 0, np.inf)
            if not isinstance(ends, Sequence):
                ends = (max(same - ends, least), same + ends)
            if interval(ends, change.__name__[1:], least, most) != (same, same):
                self._changes.append((change, ends))

    def __call__(self, image: Any) -> Any:
        if (shape := np.shape(image))[2:] != (3,):
            raise RuntimeError(f"RandomColorAdjust needs (H, W, 3), got shape {shape}")
        return changed(image, self._adjusted)

    def _adjusted(self, image: Array) -> Array:
        for place in self._random.permutation(len(self._changes)):
            change, (low, high) = self._changes[place]
            image = change(image, self._random.uniform(low, high))
        return image
