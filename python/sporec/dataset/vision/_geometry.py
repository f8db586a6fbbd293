"""Transforms that move pixels. A random one does the same to all the images that it is given."""

import math
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, listed, within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import changed, decoded, is_pil, size_of
from sporec.dataset.vision._resampling import Inter, colour, resized, rotated
from sporec_dialects.tensors import Array

__all__ = [
    "Border",
    "CenterCrop",
    "Crop",
    "HorizontalFlip",
    "Inter",
    "Pad",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Resize",
    "VerticalFlip",
]

Size = int | Sequence[int]


class Border(StrEnum):
    CONSTANT, EDGE, REFLECT, SYMMETRIC = "constant", "edge", "reflect", "symmetric"


def _pair(size: Size, name: str = "size", least: int = 1) -> tuple[int, int]:
    if len(sizes := [at_least(least, one, name) for one in listed(size)]) not in (1, 2):
        raise TypeError(f"'{name}' must be one int or two, got {size}")
    return sizes[0], sizes[-1]


def _each(images: Sequence[Any], change: Callable[[Any], Any]) -> Any:
    return change(images[0]) if len(images) == 1 else tuple(map(change, images))


def _cropped(image: Any, top: int, left: int, height: int, width: int) -> Any:
    if top + height > (size := size_of(image))[0] or left + width > size[1]:
        raise RuntimeError(f"cannot crop {height, width} at {top, left} from an image of {size}")
    return changed(image, lambda array: array[top : top + height, left : left + width])


class Resize:
    """To (height, width), or so that the shorter side has this length."""

    def __init__(self, size: Size, interpolation: Inter = Inter.BILINEAR) -> None:
        self.size, self.interpolation = _pair(size), Inter(interpolation)
        self._keeps_ratio = len(listed(size)) == 1

    def __call__(self, image: Any) -> Any:
        height, width = self.size
        if self._keeps_ratio:
            height, width = (height * side // min(size_of(image)) for side in size_of(image))
        return resized(image, height, width, self.interpolation)


class Crop:
    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        self.coordinates, self.size = _pair(coordinates, "coordinates", 0), _pair(size)

    def __call__(self, image: Any) -> Array:
        return _cropped(np.asarray(image), *self.coordinates, *self.size)


class Pad:
    """By one width, by (left and right, top and bottom), or by (left, top, right, bottom)."""

    def __init__(
        self, padding: Size, fill_value: Size = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        if len(sides := [at_least(0, side, "padding") for side in listed(padding)]) not in (
            1,
            2,
            4,
        ):
            raise ValueError(f"'padding' must be 1, 2 or 4 ints, got {padding}")
        self.padding, self.fill_value = (sides * 4)[:4], fill_value
        self.padding_mode = Border(padding_mode)

    def __call__(self, image: Any) -> Any:
        return changed(image, self._padded)

    def _padded(self, image: Array) -> Array:
        (left, top, right, bottom), (height, width, channels) = self.padding, image.shape
        mode: Any = self.padding_mode.value
        if mode != "constant":
            return np.pad(image, [(top, bottom), (left, right), (0, 0)], mode)
        result = np.empty((top + height + bottom, left + width + right, channels), image.dtype)
        result[:] = np.tile(colour(self.fill_value, image), (result.shape[1], 1))
        result[top : top + height, left : left + width] = image
        return result


class CenterCrop:
    """An image that is too small gets a black border."""

    def __init__(self, size: Size) -> None:
        self.size = _pair(size)

    def __call__(self, image: Any) -> Any:
        spare = np.subtract(size_of(image), self.size)
        top, left = (np.rint(spare / 2) if is_pil(image) else spare // 2).astype(int).tolist()
        if (border := max(0, -int(spare.min()))) > 0:
            image = Pad(border)(image)
        return _cropped(image, top + border, left + border, *self.size)


class RandomCrop(Random):
    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size, self.pad_if_needed = _pair(size), pad_if_needed
        self._pad = Pad(padding or 0, fill_value, padding_mode)

    def _padded(self, image: Any) -> Any:
        image = self._pad(image) if any(self._pad.padding) else image
        if not self.pad_if_needed:
            return image
        missing = np.subtract(self.size, size_of(image)).clip(0)[::-1].tolist()
        return Pad(missing, self._pad.fill_value, self._pad.padding_mode)(image)

    def __call__(self, *images: Any) -> Any:
        padded = [self._padded(image) for image in images]
        sides = zip(size_of(padded[0]), self.size, strict=True)
        top, left = (int(self._random.integers(max(old - new, 0) + 1)) for old, new in sides)
        return _each(padded, lambda image: _cropped(image, top, left, *self.size))


class RandomResizedCrop(Random):
    """Resizes a part whose share of the area is within `scale`, and width / height in `ratio`."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size, self.interpolation = _pair(size), Inter(interpolation)
        self.scale, self.ratio = interval(scale, "scale", 0), interval(ratio, "ratio", 0)
        self.max_attempts = at_least(1, max_attempts, "max_attempts")

    def _box(self, height: int, width: int) -> tuple[int, int, int, int]:
        random = self._random
        for _ in range(self.max_attempts):
            area = height * width * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                return (
                    int(random.integers(height - h + 1)),
                    int(random.integers(width - w + 1)),
                    h,
                    w,
                )
        h = min(height, max(1, round(width / self.ratio[0])))
        w = min(width, max(1, round(height * self.ratio[1])))
        return (height - h) // 2, (width - w) // 2, h, w

    def __call__(self, *images: Any) -> Any:
        box = self._box(*size_of(images[0]))
        return _each(images, lambda i: resized(_cropped(i, *box), *self.size, self.interpolation))


class RandomCropDecodeResize(RandomResizedCrop):
    def __call__(self, *images: Any) -> Any:
        return super().__call__(*(np.asarray(decoded(data)) for data in images))


class HorizontalFlip:
    def __call__(self, image: Any) -> Any:
        return changed(image, lambda array: array.take(np.arange(array.shape[1])[::-1], 1))


class VerticalFlip:
    def __call__(self, image: Any) -> Any:
        return changed(image, np.flipud)


class _RandomFlip(Random):
    _flip: Callable[[Any], Any]

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = within(0, 1, prob, "prob")

    def __call__(self, *images: Any) -> Any:
        return _each(images, self._flip if self._random.random() < self.prob else lambda same: same)


class RandomHorizontalFlip(_RandomFlip):
    _flip = HorizontalFlip()


class RandomVerticalFlip(_RandomFlip):
    _flip = VerticalFlip()


class RandomRotation(Random):
    """Counter-clockwise about `center`, which is (x, y), by an angle within `degrees`."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Size = 0,
    ) -> None:
        ends = degrees if isinstance(degrees, Sequence) else (-degrees, degrees)
        self.degrees, self.resample = interval(ends, "degrees"), Inter(resample)
        self.expand, self.center, self.fill_value = expand, center, fill_value
        if resample not in (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC):
            raise ValueError(f"RandomRotation cannot resample with Inter.{self.resample.name}")

    def __call__(self, image: Any) -> Any:
        angle = self._random.uniform(*self.degrees)
        return rotated(image, angle, self.resample, self.expand, self.center, self.fill_value)
