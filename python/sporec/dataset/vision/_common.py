"""What the families of image transforms share."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, listed, within
from sporec.dataset._draws import Random
from sporec_dialects.tensors import Array

Size = int | Sequence[int]
Span = float | Sequence[float]


class Inter(IntEnum):
    """The first four are numbered as in Pillow."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


def pair(size: Size, name: str = "size", least: int = 1) -> tuple[int, int]:
    if len(sizes := [at_least(least, one, name) for one in listed(size)]) not in (1, 2):
        raise TypeError(f"'{name}' must be one int or two, got {size}")
    return sizes[0], sizes[-1]


def span(
    ends: Span, name: str, middle: float = 0, least: float = -np.inf, most: float = np.inf
) -> tuple[float, float]:
    """(low, high), which may be given as the distance of each from `middle`."""
    if not isinstance(ends, Sequence):
        ends = (max(middle - ends, least), middle + ends)
    return interval(ends, name, least, most)


def colour(fill_value: Any, image: Array) -> Array:
    """One value for each channel. Those beyond the first three get 0."""
    channels = np.zeros(max(image.shape[-1], 3), image.dtype)
    channels[:3] = fill_value
    return channels[: image.shape[-1]]


def each(images: Sequence[Any], change: Callable[[Any], Any]) -> Any:
    return change(images[0]) if len(images) == 1 else tuple(map(change, images))


class Sometimes(Random):
    """Makes its change to all of its images, or to none."""

    _change: Callable[[Any], Any]

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = within(0, 1, prob, "prob")

    def _happens(self) -> bool:
        return self._random.random() < self.prob

    def __call__(self, *images: Any) -> Any:
        return each(images, self._change if self._happens() else lambda same: same)
