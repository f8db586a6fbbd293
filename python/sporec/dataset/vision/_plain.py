"""OpenCV's resizing and rotating of (H, W, C), for an installation that has only numpy."""

import functools
import math
from typing import Any

import numpy as np

from sporec.dataset._opencv import saturated
from sporec.dataset.vision._common import Inter
from sporec_dialects.tensors import Array

_WEIGHT_ONE = 2048  # the weight 1 in OpenCV's fixed point, for bytes
_PLACE_ONE = 1024  # a pixel's width in its fixed point, for rotations
_STEPS = 32  # the places between two pixels that a rotation tells apart


def _kernel(fraction: Array, mode: Inter) -> tuple[Array, Array]:
    """The offsets of the pixels around a point, and their weights along a new last axis."""
    offsets = np.arange(-1, 3) if mode == Inter.BICUBIC else np.arange(2)
    x = np.abs(fraction[..., None] - offsets)
    if mode != Inter.BICUBIC:
        return offsets, 1 - x
    return offsets, np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (x - 1) * (x - 2) ** 2)


@functools.lru_cache(maxsize=1024)
def _taps(old: int, new: int, mode: Inter, shrinks: bool, is_across: bool) -> tuple[Array, Array]:
    """For each new pixel along an axis, the old ones that it reads and their weights."""
    scale, places = 1 / (new / old), np.arange(new)
    first = np.floor(places * scale)
    if mode == Inter.NEAREST:
        offsets, weights = np.arange(1), np.ones((new, 1))
    elif mode == Inter.AREA and shrinks:
        offsets = np.arange(math.ceil(scale) + 1)
        starts = (first - places * scale)[:, None] + offsets
        weights = ((starts + 1).clip(0, scale) - starts.clip(0, scale)) / scale
    elif mode == Inter.AREA:
        offsets, weights = _kernel((places + 1 - (first + 1) * (new / old)).clip(0) % 1, mode)
    else:
        centres = ((places + 0.5) * scale - 0.5).astype(np.float32)
        if is_across and mode == Inter.BILINEAR:
            centres = centres.clip(0, old - 1)
        first = np.floor(centres)
        offsets, weights = _kernel(centres - first, mode)
    return (first.astype(int)[:, None] + offsets).clip(0, old - 1).T, weights.T


def resized(image: Array, height: int, width: int, mode: Inter) -> Array:
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    rows, down = _taps(image.shape[0], height, mode, shrinks, False)
    columns, across = _taps(image.shape[1], width, mode, shrinks, True)
    if mode == Inter.NEAREST:
        return image.take(rows[0], 0).take(columns[0], 1)
    is_fixed = image.dtype == np.uint8 and not (mode == Inter.AREA and shrinks)
    if is_fixed:
        down, across = (np.rint(w * _WEIGHT_ONE).astype(np.int32) for w in (down, across))
    # Channels are folded into rows, since numpy is slow along a short last axis.
    channels = image.shape[2]
    columns = (columns[..., None] * channels + np.arange(channels)).reshape(len(columns), -1)
    lines = image.reshape(len(image), -1)
    wide: Any = sum(
        lines.take(c, 1) * w for c, w in zip(columns, across.repeat(channels, 1), strict=True)
    )
    taps = zip(rows, down[..., None], strict=True)
    result: Any
    if is_fixed and mode != Inter.BICUBIC:
        wide >>= 4
        result = np.asarray((sum((wide[r] * w) >> 16 for r, w in taps) + 2) >> 2, np.uint8)
    else:
        unit = _WEIGHT_ONE**2 if is_fixed else 1
        result = saturated(np.asarray(sum(wide[r] * (w / unit) for r, w in taps)), image.dtype)
    return result.reshape(height, width, channels)


def rotated(
    image: Array, degrees: float, mode: Inter, expand: bool, center: Any, fill: Array
) -> Array:
    size = np.array(image.shape[1::-1])  # everything here is (x, y)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    back = np.array([[cos, -sin], [sin, cos]])
    box = np.abs(back) @ size if expand else size
    center = (size - 1) / 2 if center is None else np.array(center)
    shift = center - back @ (center + (box - size) / 2)
    x, y = (np.arange(round(length)) for length in box)
    across = np.rint(back[:, :1] * x * _PLACE_ONE)
    down = np.rint((back[:, 1:] * y + shift[:, None]) * _PLACE_ONE)
    places = (across[:, None] + down[..., None]) / _PLACE_ONE

    def read(x: Array, y: Array) -> Array:
        is_inside = (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
        return np.where(is_inside[..., None], image[y * is_inside, x * is_inside], fill)

    if mode == Inter.NEAREST:
        return read(*np.floor(places + 0.5).astype(int))
    (x, y), steps = np.divmod(np.floor(places * _STEPS + 0.5).astype(int), _STEPS)
    offsets, (wx, wy) = _kernel(steps / _STEPS, mode)
    total = sum(
        read(x + dx, y + dy) * (wx[..., i] * wy[..., j])[..., None]
        for i, dx in enumerate(offsets)
        for j, dy in enumerate(offsets)
    )
    return saturated(np.asarray(total), image.dtype)
