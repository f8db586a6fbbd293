"""Rotations, and affine and perspective maps. Angles are in degrees, and points are (x, y)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec.dataset._checks import interval, listed, within
from sporec.dataset._draws import Random
from sporec.dataset._opencv import cv2
from sporec.dataset._pixels import as_array, is_pil, size_of
from sporec.dataset.vision._common import Inter, Size, Sometimes, Span, span
from sporec.dataset.vision._resampling import OPENCVS_MODES, rotated, warped
from sporec_dialects.tensors import Array

__all__ = ["Affine", "Perspective", "RandomAffine", "RandomPerspective", "RandomRotation", "Rotate"]

Points = Sequence[Sequence[float]]


def warping_mode(mode: Inter) -> Inter:
    if (mode := Inter(mode)) not in OPENCVS_MODES:
        raise ValueError(f"Inter.{mode.name} can only resize")
    return mode


class Rotate:
    """Counter-clockwise about `center`."""

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Size = 0,
    ) -> None:
        self.degrees, self._how = degrees, (warping_mode(resample), expand, center, fill_value)

    def __call__(self, image: Any) -> Array:
        return rotated(as_array(image), self.degrees, *self._how)


class RandomRotation(Random):
    """Counter-clockwise about `center`, by an angle within `degrees`."""

    def __init__(
        self,
        degrees: Span,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: Size = 0,
    ) -> None:
        self.degrees = span(degrees, "degrees")
        self._how = warping_mode(resample), expand, center, fill_value

    def __call__(self, image: Any) -> Any:
        return rotated(image, self._random.uniform(*self.degrees), *self._how)


def affine(
    image: Any, degrees: float = 0, shift: Any = 0, scale: float = 1, shear: Any = (0, 0)
) -> Array:
    """The matrix that shears, scales and turns clockwise about the centre, and then shifts.

    MindSpore means another shear and centre for Pillow's images than for arrays.
    """
    turn, (x, y), size = np.radians(degrees), np.radians(shear), np.array(size_of(image)[::-1])
    if is_pil(image):
        linear = np.array(
            [[np.cos(turn + y), -np.sin(turn + x)], [np.sin(turn + y), np.cos(turn + x)]]
        )
        centre = (size + 1) / 2
    else:
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        linear = linear @ [[1, 0], [-np.tan(y), 1]] @ [[1, -np.tan(x)], [0, 1]]
        centre = (size - 1) / 2
    return np.column_stack([scale * linear, centre - scale * linear @ centre + shift])


class Affine:
    """`translate` is in shares of the width and height, and `shear` along x, or along x and y."""

    def __init__(
        self,
        degrees: float,
        translate: Sequence[float],
        scale: float,
        shear: Span,
        resample: Inter = Inter.NEAREST,
        fill_value: Size = 0,
    ) -> None:
        if len(translate) != 2 or len(listed(shear)) > 2 or scale <= 0:
            given = f"{translate}, {scale} and {shear}"
            raise ValueError(
                f"Affine needs 2 shifts, a positive scale and 1 or 2 shears, got {given}"
            )
        self.degrees, self.scale, self.shear = degrees, scale, [*listed(shear), 0][:2]
        self.translate = [within(-1, 1, share, "translate") for share in translate]
        self._how = warping_mode(resample), fill_value

    def __call__(self, image: Any) -> Array:
        image, shift = as_array(image), np.multiply(self.translate, size_of(image)[::-1])
        return warped(image, affine(image, self.degrees, shift, self.scale, self.shear), *self._how)


def _along_both(ends: Sequence[float], name: str, most: float = np.inf) -> Array:
    """The lows and the highs along x and y, from (low, high) along x and perhaps along y."""
    return np.transpose([interval(e, name, -most, most) for e in (ends[:2], ends[2:] or (0, 0))])


class RandomAffine(Random):
    """`translate` and `shear` are (low, high) along x, which those along y may follow.

    As in MindSpore, for Pillow's image `translate` starts with the greatest shifts along x and y.
    """

    def __init__(
        self,
        degrees: Span,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Span | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: Size = 0,
    ) -> None:
        self.degrees, self.scale = span(degrees, "degrees"), interval(scale or (1, 1), "scale", 0)
        self.translate = [within(-1, 1, share, "translate") for share in translate or (0, 0)]
        shear = shear if isinstance(shear, Sequence) else span(shear or 0, "shear")
        self._shear, self._how = _along_both(shear, "shear"), (warping_mode(resample), fill_value)

    def __call__(self, image: Any) -> Any:
        uniform, size = self._random.uniform, np.array(size_of(image)[::-1])
        if is_pil(image):
            shift = np.rint(uniform(-1, 1, 2) * self.translate[:2] * size)
        else:
            shift = uniform(*_along_both(self.translate, "translate")) * size
        degrees, scale, shear = uniform(*self.degrees), uniform(*self.scale), uniform(*self._shear)
        return warped(image, affine(image, degrees, shift, scale, shear), *self._how)


class Perspective:
    """Takes four points to four others."""

    def __init__(
        self, start_points: Points, end_points: Points, interpolation: Inter = Inter.BILINEAR
    ) -> None:
        start, end = np.array(start_points, np.float32), np.array(end_points, np.float32)
        if not start.shape == end.shape == (4, 2):
            raise TypeError(f"Perspective needs 4 points each, got {start_points} and {end_points}")
        self._matrix = cv2.getPerspectiveTransform(start, end)
        self.interpolation = warping_mode(interpolation)

    def __call__(self, image: Any) -> Any:
        return warped(image, self._matrix, self.interpolation)


class RandomPerspective(Sometimes):
    """Moves each corner inwards, by up to `distortion_scale` of the way to the centre."""

    def __init__(
        self, distortion_scale: float = 0.5, prob: float = 0.5, interpolation: Inter = Inter.BICUBIC
    ) -> None:
        super().__init__(prob)
        self.distortion_scale = within(0, 1, distortion_scale, "distortion_scale")
        self.interpolation = warping_mode(interpolation)

    def __call__(self, image: Any) -> Any:
        if not self._happens():
            return image
        size, corners = np.array(size_of(image)[::-1]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        moves = self._random.integers(
            (size / 2 * self.distortion_scale).astype(int) + 1, size=(4, 2)
        )
        start = corners * (size - 1)
        return Perspective(start, start + moves * (1 - 2 * corners), self.interpolation)(image)
