"""Transforms of an image and its boxes, which are rows of x, y, width, height and anything else."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sporec.dataset._checks import within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import as_array, size_of
from sporec.dataset.transforms import Compose
from sporec.dataset.vision import _geometry as plain
from sporec.dataset.vision._common import Inter, Sometimes
from sporec.dataset.vision._resampling import resized
from sporec_dialects.tensors import Array

__all__ = [
    "BoundingBoxAugment",
    "RandomCropWithBBox",
    "RandomHorizontalFlipWithBBox",
    "RandomResizeWithBBox",
    "RandomResizedCropWithBBox",
    "RandomVerticalFlipWithBBox",
    "ResizeWithBBox",
]

Boxed = tuple[Array, Array]


def _checked(image: Any, boxes: Any) -> Boxed:
    """The boxes are a copy."""
    image, boxes = as_array(image), np.array(boxes, np.float32)
    if boxes.ndim != 2 or boxes.shape[1] < 4:
        raise RuntimeError(f"boxes are rows of x, y, width and height, got shape {boxes.shape}")
    starts, ends = np.trunc(boxes[:, :2]), np.trunc(boxes[:, :2] + boxes[:, 2:4])
    if len(outside := boxes[((starts < 0) | (ends > size_of(image)[::-1])).any(1)]):
        raise RuntimeError(f"the box {outside[0, :4]} leaves an image of shape {image.shape}")
    return image, boxes


def _resized(image: Array, boxes: Array, resize: Callable[[Array], Array]) -> Boxed:
    result = resize(image)
    boxes[:, :4] *= np.tile(np.divide(size_of(result), size_of(image))[::-1], 2)
    return result, boxes


def _cropped(image: Array, boxes: Array, top: int, left: int, height: int, width: int) -> Boxed:
    """Boxes are cut to the crop, and dropped if they do not touch it."""
    starts, size = boxes[:, :2] - (left, top), (width, height)
    ends = starts + boxes[:, 2:4]
    boxes[:, :2] = starts.clip(0, size)
    boxes[:, 2:4] = ends.clip(0, size) - boxes[:, :2]
    touches = ((starts <= size) & (ends >= 0)).all(1)
    return plain.cropped(image, top, left, height, width), boxes[touches]


class ResizeWithBBox(plain.Resize):
    def __call__(self, image: Any, boxes: Any) -> Boxed:  # type: ignore[override]
        return _resized(*_checked(image, boxes), super().__call__)


class RandomResizeWithBBox(plain.RandomResize):
    def __call__(self, image: Any, boxes: Any) -> Boxed:  # type: ignore[override]
        return _resized(*_checked(image, boxes), super().__call__)


class RandomCropWithBBox(plain.RandomCrop):
    def __call__(self, image: Any, boxes: Any) -> Boxed:
        image, boxes = _checked(image, boxes)
        padded, (left, top, right, bottom) = self._padded(image), self._pad.padding
        growth = np.subtract(size_of(padded), size_of(image))[::-1]
        boxes[:, :2] += (growth + np.array([left - right, top - bottom])) // 2
        return _cropped(padded, boxes, *self._box(*size_of(padded)))


class RandomResizedCropWithBBox(plain.RandomResizedCrop):
    def __call__(self, image: Any, boxes: Any) -> Boxed:
        part = _cropped(*_checked(image, boxes), *self._box(*size_of(image)))
        return _resized(*part, plain.Resize(self.size, self.interpolation))


class _Flip(Sometimes):
    _axis: int  # 0 is x

    def __call__(self, image: Any, boxes: Any) -> Boxed:
        (image, boxes), axis = _checked(image, boxes), self._axis
        if not self._happens():
            return image, boxes
        boxes[:, axis] = size_of(image)[1 - axis] - boxes[:, axis] - boxes[:, axis + 2]
        return self._change(image), boxes


class RandomHorizontalFlipWithBBox(_Flip):
    _change, _axis = plain.HorizontalFlip(), 0


class RandomVerticalFlipWithBBox(_Flip):
    _change, _axis = plain.VerticalFlip(), 1


class BoundingBoxAugment(Compose, Random):
    """Transforms what is in each box, with probability `ratio`, and resizes it to fit again."""

    def __init__(self, transform: Callable[[Any], Any], ratio: float = 0.3) -> None:
        super().__init__([transform])
        self.ratio = within(0, 1, ratio, "ratio")

    def __call__(self, image: Any, boxes: Any) -> Boxed:
        image, boxes = _checked(np.array(image), boxes)
        for x, y, width, height in boxes[:, :4].astype(int).tolist():
            part = image[y : y + height, x : x + width]
            if part.size and self._random.random() < self.ratio:
                result = as_array(self.transforms[0](part.copy()))
                part[:] = resized(result, *size_of(part), Inter.BILINEAR)
        return image, boxes
