"""Further augmentations, of which most are built from the other transforms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import as_array, changed
from sporec.dataset.vision._geometry import Crop, Resize, Size
from sporec.dataset.vision._resampling import Inter, rotated
from sporec.dataset.vision._values import Grayscale, _brightness
from sporec_dialects.tensors import Array

__all__ = [
    "AdjustBrightness",
    "Invert",
    "RandomErasing",
    "RandomGrayscale",
    "RandomInvert",
    "ResizedCrop",
    "Rotate",
]


class AdjustBrightness:
    def __init__(self, brightness_factor: float) -> None:
        self.brightness_factor = within(0, math.inf, brightness_factor, "brightness_factor")

    def __call__(self, image: Any) -> Any:
        return changed(image, lambda array: _brightness(array, self.brightness_factor))


class Invert:
    def __call__(self, image: Any) -> Any:
        return changed(image, lambda array: 255 - array)


class RandomInvert(Random):
    def __init__(self, prob: float = 0.5) -> None:
        self.prob = within(0, 1, prob, "prob")

    def __call__(self, image: Any) -> Array:
        array = as_array(image)
        return 255 - array if self._random.random() < self.prob else array


class RandomGrayscale(Random):
    """Of Pillow's image, which keeps its number of channels."""

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = within(0, 1, prob, "prob")

    def __call__(self, image: Any) -> Any:
        if self._random.random() >= self.prob:
            return image
        return Grayscale(1 if np.ndim(image) == 2 else 3)(image)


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
        self._crop, self._resize = Crop((top, left), (height, width)), Resize(size, interpolation)

    def __call__(self, image: Any) -> Any:
        return self._resize(self._crop(image))


class Rotate:
    """Counter-clockwise about `center`, which is (x, y)."""

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Size = 0,
    ) -> None:
        self.degrees, self.resample = degrees, Inter(resample)
        self.expand, self.center, self.fill_value = expand, center, fill_value
        if resample not in (Inter.NEAREST, Inter.BILINEAR, Inter.BICUBIC):
            raise ValueError(f"Rotate cannot resample with Inter.{self.resample.name}")

    def __call__(self, image: Any) -> Any:
        array = as_array(image)
        return rotated(
            array, self.degrees, self.resample, self.expand, self.center, self.fill_value
        )
