"""Resizing, cropping, padding and flipping. A random one does the same to all its images."""

import math
from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, listed
from sporec.dataset._draws import Random
from sporec.dataset._opencv import HAS_OPENCV, applied, cv2
from sporec.dataset._pixels import as_array, changed, decoded, is_pil, size_of
from sporec.dataset.vision._common import Inter, Size, Sometimes, colour, each, pair
from sporec.dataset.vision._jpeg import Jpeg
from sporec.dataset.vision._resampling import OPENCVS_MODES, resized
from sporec_dialects.tensors import Array

__all__ = [
    "Border",
    "CenterCrop",
    "Crop",
    "FiveCrop",
    "HorizontalFlip",
    "Inter",
    "Pad",
    "PadToSize",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ResizedCrop",
    "SliceMode",
    "SlicePatches",
    "TenCrop",
    "VerticalFlip",
]


class Border(StrEnum):
    CONSTANT, EDGE, REFLECT, SYMMETRIC = "constant", "edge", "reflect", "symmetric"


class SliceMode(IntEnum):
    PAD, DROP = 0, 1


def cropped(image: Any, top: int, left: int, height: int, width: int) -> Any:
    if top + height > (size := size_of(image))[0] or left + width > size[1]:
        raise RuntimeError(f"cannot crop {height, width} at {top, left} from an image of {size}")
    return changed(image, lambda array: array[top : top + height, left : left + width])


class Resize:
    """To (height, width), or so that the shorter side has this length."""

    def __init__(self, size: Size, interpolation: Inter = Inter.BILINEAR) -> None:
        self.size, self.interpolation = pair(size), Inter(interpolation)
        self._keeps_ratio = len(listed(size)) == 1

    def __call__(self, image: Any) -> Any:
        return self._resized(image, self.interpolation)

    def _resized(self, image: Any, mode: Inter) -> Any:
        height, width = self.size
        if self._keeps_ratio:
            height, width = (height * side // min(size_of(image)) for side in size_of(image))
        return resized(image, height, width, mode)


class RandomResize(Resize, Random):
    """With any of OpenCV's interpolations."""

    def __init__(self, size: Size) -> None:
        super().__init__(size)

    def __call__(self, *images: Any) -> Any:
        mode = Inter(self._random.choice(list(OPENCVS_MODES)))
        return each(images, lambda image: self._resized(as_array(image), mode))


class Crop:
    def __init__(self, coordinates: Sequence[int], size: Size) -> None:
        self.coordinates, self.size = pair(coordinates, "coordinates", 0), pair(size)

    def __call__(self, image: Any) -> Array:
        return cropped(np.asarray(image), *self.coordinates, *self.size)


class ResizedCrop:
    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        size: Size,
        interpolation: Inter = Inter.BILINEAR,
    ) -> None:
        self._crop = Crop((top, left), (height, width))
        self._resize = Resize(pair(size), interpolation)

    def __call__(self, image: Any) -> Any:
        return self._resize(self._crop(image))


class Pad:
    """By one width, by (left and right, top and bottom), or by (left, top, right, bottom)."""

    def __init__(
        self, padding: Size, fill_value: Size = 0, padding_mode: Border = Border.CONSTANT
    ) -> None:
        sides = [at_least(0, side, "padding") for side in listed(padding)]
        if len(sides) not in (1, 2, 4):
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


class PadToSize:
    """The image lies at `offset`, which is (top, left), or else in the middle."""

    def __init__(
        self,
        size: Size,
        offset: Size | None = None,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size, self.offset = pair(size), None if offset is None else pair(offset, "offset", 0)
        self.fill_value, self.padding_mode = fill_value, Border(padding_mode)

    def __call__(self, image: Any) -> Array:
        down, across = np.subtract(self.size, size := size_of(image))
        top, left = self.offset or (down // 2, across // 2)
        if min(sides := (left, top, across - left, down - top)) < 0:
            raise RuntimeError(f"cannot pad an image of {size} to {self.size}")
        return Pad(sides, self.fill_value, self.padding_mode)(as_array(image))


class SlicePatches:
    """Row by row. A remainder is dropped, or filled up at the bottom and on the right."""

    def __init__(
        self,
        num_height: int = 1,
        num_width: int = 1,
        slice_mode: SliceMode = SliceMode.PAD,
        fill_value: int = 0,
    ) -> None:
        self.counts = at_least(1, num_height, "num_height"), at_least(1, num_width, "num_width")
        self.slice_mode, self.fill_value = SliceMode(slice_mode), fill_value

    def __call__(self, image: Any) -> Any:
        array, size = as_array(image), np.array(size_of(image))
        if (size < self.counts).any():
            raise RuntimeError(f"cannot make {self.counts} patches of shape {array.shape}")
        if self.slice_mode == SliceMode.PAD:
            array = PadToSize((size + -size % self.counts).tolist(), 0, self.fill_value)(array)
        patch = np.floor_divide(size_of(array), self.counts)
        return each([*np.ndindex(self.counts)], lambda at: cropped(array, *at * patch, *patch))


class CenterCrop:
    """An image that is too small gets a black border."""

    def __init__(self, size: Size) -> None:
        self.size = pair(size)

    def __call__(self, image: Any) -> Any:
        spare = np.subtract(size_of(image), self.size)
        top, left = (np.rint(spare / 2) if is_pil(image) else spare // 2).astype(int).tolist()
        if (border := max(0, -int(spare.min()))) > 0:
            image = Pad(border)(image)
        return cropped(image, top + border, left + border, *self.size)


class FiveCrop:
    """The corners, row by row, and then the centre."""

    def __init__(self, size: Size) -> None:
        self.size = pair(size)

    def __call__(self, image: Any) -> tuple[Any, ...]:
        down, across = np.subtract(size_of(image), self.size).clip(0).tolist()
        corners = [cropped(image, y, x, *self.size) for y in (0, down) for x in (0, across)]
        return *corners, CenterCrop(self.size)(image)


class TenCrop(FiveCrop):
    """Five of the image, and five of its mirror image."""

    def __init__(self, size: Size, use_vertical_flip: bool = False) -> None:
        super().__init__(size)
        self._flip = VerticalFlip() if use_vertical_flip else HorizontalFlip()

    def __call__(self, image: Any) -> tuple[Any, ...]:
        return super().__call__(image) + super().__call__(self._flip(image))


class RandomCrop(Random):
    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill_value: Size = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size, self.pad_if_needed = pair(size), pad_if_needed
        self._pad = Pad(padding or 0, fill_value, padding_mode)

    def _padded(self, image: Any) -> Any:
        image = self._pad(image) if any(self._pad.padding) else image
        if not self.pad_if_needed:
            return image
        missing = np.subtract(self.size, size_of(image)).clip(0)[::-1].tolist()
        return Pad(missing, self._pad.fill_value, self._pad.padding_mode)(image)

    def _box(self, height: int, width: int) -> tuple[int, int, int, int]:
        sides = zip((height, width), self.size, strict=True)
        top, left = (int(self._random.integers(max(old - new, 0) + 1)) for old, new in sides)
        return top, left, *self.size

    def __call__(self, *images: Any) -> Any:
        padded = [self._padded(image) for image in images]
        box = self._box(*size_of(padded[0]))
        return each(padded, lambda image: cropped(image, *box))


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
        self.size, self.interpolation = pair(size), Inter(interpolation)
        self.scale, self.ratio = interval(scale, "scale", 0), interval(ratio, "ratio", 0)
        self.max_attempts = at_least(1, max_attempts, "max_attempts")

    def _box(self, height: int, width: int) -> tuple[int, int, int, int]:
        random = self._random
        for _ in range(self.max_attempts):
            area = height * width * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < h <= height and 0 < w <= width:
                top, left = (int(random.integers(spare + 1)) for spare in (height - h, width - w))
                return top, left, h, w
        h = min(height, max(1, round(width / self.ratio[0])))
        w = min(width, max(1, round(height * self.ratio[1])))
        return (height - h) // 2, (width - w) // 2, h, w

    def __call__(self, *images: Any) -> Any:
        box = self._box(*size_of(images[0]))
        return each(images, lambda i: resized(cropped(i, *box), *self.size, self.interpolation))


class RandomCropDecodeResize(RandomResizedCrop):
    def __call__(self, *images: Any) -> Any:
        if len(images) > 1 or not HAS_OPENCV or not (jpeg := Jpeg.of(bytes(images[0]))):
            return super().__call__(*map(decoded, images))
        top, left, height, width = self._box(*jpeg.size)
        part = jpeg.top(top + height)[top : top + height, left : left + width]
        return resized(part, *self.size, self.interpolation)


class HorizontalFlip:
    def __call__(self, image: Any) -> Any:
        if not HAS_OPENCV:  # numpy moves bytes one by one
            return changed(image, np.fliplr)
        return changed(image, lambda array: applied(lambda part: cv2.flip(part, 1), array))


class VerticalFlip:
    def __call__(self, image: Any) -> Any:
        return changed(image, np.flipud)


class RandomHorizontalFlip(Sometimes):
    _change = HorizontalFlip()


class RandomVerticalFlip(Sometimes):
    _change = VerticalFlip()
