"""Transforms that fill rectangles."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import as_array
from sporec_dialects.tensors import Array

__all__ = ["CutOut", "Erase", "RandomErasing"]


class Erase:
    """With a value, or one for each channel."""

    def __init__(
        self,
        top: int,
        left: int,
        height: int,
        width: int,
        value: float | Sequence[float] = 0,
        inplace: bool = False,
    ) -> None:
        self._rows = slice(at_least(0, top, "top"), top + at_least(1, height, "height"))
        self._columns = slice(at_least(0, left, "left"), left + at_least(1, width, "width"))
        self.value, self.inplace = value, inplace

    def __call__(self, image: Any) -> Array:
        result = as_array(image)
        result = result if self.inplace and result.flags.writeable else result.copy()
        result[self._rows, self._columns] = self.value
        return result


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


class RandomErasing(Random):
    """Fills a rectangle of (C, H, W) with a value, one for each channel, or "random" noise."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | str | Sequence[float] = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        if isinstance(value, str) and value != "random":
            raise ValueError(f"'value' must be numbers or 'random', got {value!r}")
        self.prob, self.value, self.inplace = within(0, 1, prob, "prob"), value, inplace
        self.scale, self.ratio = interval(scale, "scale", 0), interval(ratio, "ratio", 0)
        self.max_attempts = at_least(1, max_attempts, "max_attempts")

    def __call__(self, image: Array) -> Array:
        if not isinstance(image, np.ndarray) or image.ndim != 3:
            raise TypeError("RandomErasing needs an array of (C, H, W)")
        random, (_, rows, columns) = self._random, image.shape
        if random.random() >= self.prob:
            return image
        for _ in range(self.max_attempts):
            area, ratio = random.uniform(*self.scale) * rows * columns, random.uniform(*self.ratio)
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if height < rows and width < columns:
                top, left = random.integers([rows - height + 1, columns - width + 1])
                image = image if self.inplace else image.copy()
                patch = image[:, top : top + height, left : left + width]
                if isinstance(self.value, str):
                    patch[:] = random.standard_normal(patch.shape)
                else:
                    patch[:] = np.reshape(self.value, (-1, 1, 1))
                break
        return image
