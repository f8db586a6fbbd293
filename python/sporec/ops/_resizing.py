"""Resizing, one axis at a time, by tables of positions and weights that depend only on shapes."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._adaptive_pooling import averaged_to
from sporec.ops._arguments import Sizes, integers
from sporec.ops._operands import convert, dtype_of, floating, spread, widened
from sporec.ops._reductions import reduce
from sporec.ops._regions import merged, moved, taken
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import check_rank, per_axis
from sporec_dialects import ShapeError
from sporec_dialects.tensors import F32, Array, Ints

_T = TypeVar("_T", Array, Tensor)
Mode = Literal["nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "area"]
Scales = float | Sequence[float] | None
_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def cubic_weights(t: _T, a: float = -0.75) -> list[_T]:
    """Keys' kernel, for the four neighbours of a point that lies t past the second."""
    near = [(d * (a + 2) - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [(((d - 5) * d + 8) * d - 4) * a for d in (t + 1, 2 - t)]
    return [far[0], near[0], near[1], far[1]]


def weighted(x: Tensor, axis: int, positions: Array, weights: Array) -> Tensor:
    """Each row of the tables makes one element. A position past an edge means that edge."""
    seen = taken(x, axis, Tensor(positions.clip(0, x.shape[axis] - 1).astype(np.int64)))
    table = spread(Tensor(weights.astype(dtype_of(x))), (axis, axis + 1), seen.shape)
    return reduce("sum", seen * table, axis + 1)


def nearest(x: Tensor, axis: int, points: Array) -> Tensor:
    positions = np.minimum(points.astype(np.int64), x.shape[axis] - 1)
    times = len(points) // x.shape[axis]
    if not np.array_equal(positions, np.arange(x.shape[axis]).repeat(times)):
        return taken(x, axis, Tensor(positions))
    # As a broadcast it has a sum for its gradient, and no scatter.
    shape = (*x.shape[: axis + 1], times, *x.shape[axis + 1 :])
    return merged(spread(x, [a for a in range(len(shape)) if a != axis + 1], shape), axis, 2)


def _along(x: Tensor, axis: int, count: int, kind: str, step: float, offset: float) -> Tensor:
    """Element i is that at (i + offset) * step - offset."""
    precision = F32 if kind == "nearest" else dtype_of(x)
    points = (np.arange(count, dtype=precision) + offset) * precision.type(step) - offset
    if kind == "nearest":
        return nearest(x, axis, points + offset)
    below, part = np.divmod(points, 1)
    if kind == "linear":
        return weighted(x, axis, below[:, None] + np.arange(2), np.stack([1 - part, part], 1))
    # MindSpore tabulates the kernel. Between centres it is another, and stops at the edges.
    positions, part = below[:, None] + np.arange(-1, 3), np.round(part * 1024) / 1024
    weights = np.stack(cubic_weights(part, -0.5 if offset else -0.75), 1)
    if offset:
        weights *= (positions >= 0) & (positions < x.shape[axis])
    return weighted(x, axis, positions, weights / weights.sum(1, keepdims=True))


@public("Resize")
def resized(
    x: Tensor,
    rank: int,
    size: Sizes,
    kind: Literal["nearest", "linear", "cubic"],
    align_corners: bool,
    half_pixel_centers: bool,
    scales: Sequence[float] | None = None,
) -> Tensor:
    check_rank(x, rank)
    if align_corners and half_pixel_centers:
        raise ShapeError("cannot have both 'align_corners' and 'half_pixel_centers'")
    if len(integers(size, "size")) != rank or not all(x.shape[2:]):
        raise ShapeError(f"cannot resize {x._type} to {size}")
    dtype = dtype_of(x) if kind == "nearest" else floating(dtype_of(x))
    # With the channels last, as they are between convolutions, each read is of a whole row.
    y = moved(x if kind == "nearest" else widened(convert(x, dtype)), 1, rank + 1)
    for axis, count in enumerate(per_axis(size, "size", rank), 1):
        step = 1 / scales[axis - 1] if scales else y.shape[axis] / count
        if align_corners:
            step = (y.shape[axis] - 1) / max(count - 1, 1)
        if kind == "nearest" and align_corners:
            y = nearest(y, axis, np.arange(count, dtype=F32) * F32.type(step) + 0.5)
        else:
            y = _along(y, axis, count, kind, step, half_pixel_centers / 2)
    return convert(moved(y, rank + 1, 1), dtype)


def target(x: Tensor, size: Sizes | None, scales: Scales) -> tuple[Ints, Sequence[float] | None]:
    """The size of the result, and the scale of each axis if those are given."""
    if (size is None) == (scales is None):
        raise ShapeError("needs either a size or scale factors")
    if not 1 <= (rank := x.ndim - 2) <= 3:
        raise ShapeError(f"needs an input of 3, 4 or 5 dimensions, got {x._type}")
    given: Any = scales if size is None else size
    each = tuple(given) if np.ndim(given) else (given,) * rank
    if len(each) != rank or min(each) <= 0:
        raise ShapeError(f"needs {rank} positive sizes or factors for {x._type}, got {given}")
    if size is not None:
        return integers(each, "size"), None
    return tuple(math.floor(n * s) for n, s in zip(x.shape[2:], each, strict=True)), each


@op(also=["upsample"])
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    sizes, scales = target(input, size, scale_factor)
    if recompute_scale_factor and size is not None:
        raise ShapeError("takes 'recompute_scale_factor' only with a 'scale_factor'")
    if align_corners is not None and mode not in _RANKS:
        raise ShapeError(f"takes no 'align_corners' in the mode {mode!r}")
    rank, scales = _RANKS.get(mode, len(sizes)), None if recompute_scale_factor else scales
    if mode == "area":
        return averaged_to(input, sizes, rank)
    if scales and mode not in ("nearest-exact", "bicubic"):
        # As in MindSpore, a scale that rounds down to a copy gives one. So does a nearest doubling.
        wholes = (1, 2) if mode == "nearest" else (1,)
        axes = zip(input.shape[2:], sizes, scales, strict=True)
        scales = [next((k for k in wholes if new == k * old), s) for old, new, s in axes]
    if mode not in _RANKS:
        return resized(input, rank, sizes, "nearest", False, mode == "nearest-exact", scales)
    kind: Any = "cubic" if mode == "bicubic" else "linear"
    return resized(input, rank, sizes, kind, bool(align_corners), not align_corners, scales)


def _image_primitive(name: str, kind: Literal["nearest", "linear", "cubic"]) -> None:
    @primitive(name)
    def resize(
        image: Tensor,
        size: Sequence[int],
        *,
        align_corners: bool = False,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return resized(image, 2, size, kind, align_corners, half_pixel_centers)


_image_primitive("ResizeNearestNeighborV2", "nearest")
_image_primitive("ResizeBilinearV2", "linear")
_image_primitive("ResizeBicubic", "cubic")


def _sized_primitive(name: str, kind: Literal["nearest", "linear"]) -> None:
    @primitive(name)
    def resize(
        input_x: Tensor,
        *,
        size: Sequence[int],
        align_corners: bool = False,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return resized(input_x, 2, size, kind, align_corners, half_pixel_centers)


_sized_primitive("ResizeNearestNeighbor", "nearest")
_sized_primitive("ResizeBilinear", "linear")


@primitive("ResizeLinear1D")
def _resize_linear(
    x: Tensor,
    size: Sequence[int],
    *,
    coordinate_transformation_mode: Literal["align_corners", "half_pixel"] = "align_corners",
) -> Tensor:
    is_aligned = coordinate_transformation_mode == "align_corners"
    return resized(x, 1, size, "linear", is_aligned, not is_aligned)


@primitive("UpsampleNearest3D")
def _upsample_nearest(
    x: Tensor, output_size: Sequence[int] | None = None, scales: Sequence[float] | None = None
) -> Tensor:
    check_rank(x, 3)
    return interpolate(x, output_size, scales)


@primitive("UpsampleTrilinear3D")
def _upsample_trilinear(
    x: Tensor,
    output_size: Sequence[int] | None = None,
    scales: Sequence[float] | None = None,
    *,
    align_corners: bool = False,
) -> Tensor:
    return interpolate(x, output_size, scales, "trilinear", align_corners)


@primitive("ResizeArea")
def _resize_area(images: Tensor, size: Sequence[int], *, align_corners: bool = False) -> Tensor:
    """Of NHWC images, as float32. A pixel counts by the part of it that is covered."""
    check_rank(images, 2)
    y = convert(images, F32)
    for axis, count in enumerate(per_axis(size, "size", 2), 1):
        is_aligned = align_corners and count > 1
        step = (y.shape[axis] - is_aligned) / (count - is_aligned)
        starts = np.arange(count)[:, None] * step
        pixels = np.floor(starts) + np.arange(math.ceil(step) + 1)
        covered = np.minimum(pixels + 1, starts + step) - np.maximum(pixels, starts)
        y = weighted(y, axis, pixels, covered.clip(0) / step)
    return y
