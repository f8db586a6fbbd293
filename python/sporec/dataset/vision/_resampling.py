"""Resizing and warping. Arrays go to OpenCV and Pillow's images to Pillow, as in MindSpore."""

from typing import Any

import numpy as np

from sporec.dataset._opencv import HAS_OPENCV, applied, cv2
from sporec.dataset._pixels import as_pil, changed, is_pil, pillow, size_of
from sporec.dataset.vision import _plain
from sporec.dataset.vision._common import Inter, colour
from sporec_dialects.tensors import Array

OPENCVS_MODES = {Inter.NEAREST: 0, Inter.BILINEAR: 1, Inter.BICUBIC: 2, Inter.AREA: 3}


def _code(mode: Inter, image: Any) -> int:
    """The number of the mode in the library that resamples this image."""
    if is_pil(image) and mode <= Inter.BICUBIC:
        return int(mode)
    if is_pil(image) or mode not in OPENCVS_MODES:
        raise TypeError(
            f"Inter.{mode.name} cannot resample an image of type {type(image).__name__}"
        )
    return OPENCVS_MODES[mode]


def _fill(fill_value: Any, image: Any) -> tuple[Any, ...]:
    return tuple(colour(fill_value, np.atleast_3d(image)).tolist())


def resized(image: Any, height: int, width: int, mode: Inter) -> Any:
    size = width, height
    if mode == Inter.PILCUBIC and not is_pil(image):
        return changed(
            image, lambda a: np.atleast_3d(np.array(as_pil(a).resize(size, Inter.CUBIC)))
        )
    code = _code(mode, image)
    if is_pil(image):
        return image.resize(size, code)
    if not HAS_OPENCV:
        return changed(image, lambda array: _plain.resized(array, height, width, mode))
    return changed(image, lambda a: applied(lambda b: cv2.resize(b, size, interpolation=code), a))


def warped(image: Any, matrix: Array, mode: Inter, fill_value: Any = 0, size: Any = None) -> Any:
    """The matrix takes (x, y, 1) to its new place. It has 2 rows, or 3 for a perspective."""
    code, size, is_affine = _code(mode, image), size or size_of(image)[::-1], len(matrix) == 2
    if is_pil(image):
        back = np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3])
        kind = pillow().Transform["AFFINE" if is_affine else "PERSPECTIVE"]
        numbers = (back / back[2, 2]).ravel()[: 6 if is_affine else 8].tolist()
        return image.transform(size, kind, numbers, code, fillcolor=_fill(fill_value, image))

    def warp(part: Array) -> Array:
        function = cv2.warpAffine if is_affine else cv2.warpPerspective
        return function(part, matrix, size, flags=code, borderValue=_fill(fill_value, part))

    return changed(image, lambda array: applied(warp, array))


def rotated(image: Any, degrees: float, mode: Inter, expand: bool, center: Any, fill: Any) -> Any:
    """Counter-clockwise."""
    if is_pil(image):
        return image.rotate(degrees, _code(mode, image), expand, center, None, _fill(fill, image))
    if not HAS_OPENCV:
        settings = degrees, mode, expand, center
        return changed(image, lambda array: _plain.rotated(array, *settings, colour(fill, array)))
    size = np.array(size_of(image)[::-1])  # everything here is (x, y)
    matrix = cv2.getRotationMatrix2D(
        tuple((size - 1) / 2 if center is None else center), degrees, 1
    )
    box = np.abs(matrix[:, :2]) @ size if expand else size
    matrix[:, 2] += (box - size) / 2
    return warped(image, matrix, mode, fill, [round(length) for length in box])
