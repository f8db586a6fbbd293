"""Reading an image between its pixels, at points that are data."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Literal

import numpy as np

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, integers, positive
from sporec.ops._arithmetic import floor, maximum
from sporec.ops._convolution import convolve
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._matmul import matmul
from sporec.ops._operands import convert, dtype_of, real
from sporec.ops._reductions import reduce
from sporec.ops._regions import along, flat_index, in_range, merged, moved, taken
from sporec.ops._resizing import cubic_weights
from sporec.ops._shapes import expand_dims, reshape, swapaxes, transpose
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import Window, check_rank, per_axis
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, I64

_Taps = Sequence[tuple[Tensor, Tensor | int]]  # pixels along one axis, with their weights
_Interpolation = Literal["bilinear", "nearest", "bicubic"]
_Padding = Literal["zeros", "border", "reflection"]


def columns(x: Tensor, count: int) -> list[Tensor]:
    """The coordinates that lie along the last axis."""
    if x.shape[-1:] != (count,):
        raise ShapeError(f"needs {count} coordinates along the last axis, got {x._type}")
    return [reshape(along(x, x.ndim - 1, range(n, n + 1)), x.shape[:-1]) for n in range(count)]


def _taps(point: Tensor, is_cubic: bool = False) -> _Taps:
    below = stop_gradient(floor(point))
    part = point - below
    weights = cubic_weights(part) if is_cubic else [1 - part, part]
    return [(below + n, weight) for n, weight in enumerate(weights, -is_cubic)]


def _blended(images: Tensor, which: Tensor, taps: Sequence[_Taps]) -> Tensor:
    """Sums pixels of [N, *space, C], with zeros outside. The other operands broadcast together."""
    rows, terms = merged(images, 0, images.ndim - 1), []
    for corner in itertools.product(*taps):
        pixels, weights = zip(*corner, strict=True)
        inside = [(at >= 0) & (at < n) for at, n in zip(pixels, images.shape[1:-1], strict=True)]
        row = flat_index([which, *(convert(at, I64) for at in pixels)], images.shape[:-1])
        found = taken(rows, 0, where(functools.reduce(operator.and_, inside), row, -1))
        weight = functools.reduce(operator.mul, weights)
        terms.append(found * expand_dims(weight, -1) if isinstance(weight, Tensor) else found)
    return functools.reduce(operator.add, terms)


def _clipped(point: Tensor, last: Tensor | int) -> Tensor:
    """It has no gradient at the edges themselves."""
    return where(point <= 0, 0, where(point >= last, last, point))


def _confined(point: Tensor, size: int, padding: _Padding, align_corners: bool) -> Tensor:
    if padding == "reflection" and (span := size - align_corners):
        edge = 0 if align_corners else -0.5
        point = span - abs((point - edge) % (2 * span) - span) + edge
    return point if padding == "zeros" else _clipped(point, size - 1)


@op()
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: _Interpolation = "bilinear",
    padding_mode: _Padding = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The grid's coordinates run from -1 to 1 across the image, and that of the width is first."""
    if input.ndim not in (4, 5) or grid.ndim != input.ndim or grid.shape[0] != input.shape[0]:
        raise ShapeError(f"cannot sample {input._type} on a grid of {grid._type}")
    is_aligned = bool(align_corners)
    taps: list[_Taps] = []
    for size, unit in zip(input.shape[2:], columns(real(grid), input.ndim - 2)[::-1], strict=True):
        point = (unit * (size - is_aligned) + (size - 1)) / 2
        edges = size, padding_mode, is_aligned
        if mode == "bicubic":
            taps.append([(_confined(at, *edges), weight) for at, weight in _taps(point, True)])
        else:
            point = _confined(point, *edges)
            taps.append(_taps(point) if mode == "bilinear" else [(point.round(), 1)])
    which, last = apply(core.Iota(0, grid.shape[:-1], I64)), input.ndim - 1
    return convert(
        moved(_blended(moved(real(input), 1, last), which, taps), last, 1), dtype_of(input)
    )


def _sampler(rank: int) -> None:
    @primitive(f"GridSampler{rank}D")
    def sample(
        input_x: Tensor,
        grid: Tensor,
        *,
        interpolation_mode: _Interpolation = "bilinear",
        padding_mode: _Padding = "zeros",
        align_corners: bool = False,
    ) -> Tensor:
        check_rank(input_x, rank)
        return grid_sample(input_x, grid, interpolation_mode, padding_mode, align_corners)


_sampler(2)
_sampler(3)


@op("AffineGrid", attributes=["align_corners"])
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    shape, wide = integers(size, "size"), real(theta)
    if (rank := len(shape) - 2) not in (2, 3) or theta.shape != (shape[0], rank, rank + 1):
        raise ShapeError(f"cannot make a grid for {list(shape)} from {theta._type}")
    lines = [(2 * np.arange(n) + 1 - n) / max(n - align_corners, 1) for n in shape[2:]]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(shape[2:])], -1)
    grid = matmul(wide, Tensor(points.reshape(-1, rank + 1).T.astype(dtype_of(wide))))
    return convert(reshape(swapaxes(grid, 1, 2), (shape[0], *shape[2:], rank)), dtype_of(theta))


def _steps(count: int, axis: int, rank: int) -> Tensor:
    """0, 1, 2... along one of `rank` axes."""
    return apply(core.Iota(axis, tuple(count if a == axis else 1 for a in range(rank)), F32))


@op("CropAndResize", attributes=["method", "extrapolation_value"])
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Sequence[int],
    method: Literal["bilinear", "nearest", "bilinear_v2"] = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """Of NHWC images, as float32. A box is (y1, x1, y2, x2), as fractions of the image."""
    check_rank(image, 2)
    if boxes.ndim != 2 or box_indices.shape != boxes.shape[:1] or len(crop_size) != 2:
        raise ShapeError(f"cannot crop {boxes._type} of {box_indices._type} to {crop_size}")
    corners = columns(reshape(convert(boxes, F32), (len(boxes), 1, 1, boxes.shape[1])), 4)
    taps, inside = [], []
    for axis, count in enumerate(per_axis(crop_size, "crop_size", 2), 1):
        (start, end), size, steps = (
            corners[axis - 1 :: 2],
            image.shape[axis],
            _steps(count, axis, 3),
        )
        if method == "bilinear_v2":  # resizes the whole pixels that the box touches
            first = (start * size).trunc()
            extent = maximum((end * size).trunc() - first + 1, 1)
            point = first + _clipped((steps + 0.5) * (extent / count) - 0.5, extent - 1)
        elif count > 1:
            point = start * (size - 1) + steps * ((end - start) * (size - 1) / (count - 1))
        else:
            point = (start + end) * (size - 1) / 2
        inside.append((point >= 0) & (point <= size - 1))
        taps.append([(floor(point + 0.5), 1)] if method == "nearest" else _taps(point))
    which = reshape(in_range(box_indices, len(image)), (len(boxes), 1, 1))
    crops = _blended(convert(image, F32), which, taps)
    return where(expand_dims(inside[0] & inside[1], -1), crops, extrapolation_value)


@primitive("ROIAlign")
def _roi_align(
    features: Tensor,
    rois: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: Literal[0, 1] = 1,
) -> Tensor:
    """A region is (image, x1, y1, x2, y2). Without a `sample_num`, a bin has a point for each
    pixel that it spans, which takes the regions' values."""
    check_rank(features, 2)
    if rois.ndim != 2:
        raise ShapeError(f"needs a matrix of regions, got {rois._type}")
    # The points have the axes: region, row of bins, column of bins, row in a bin, column in it.
    regions = reshape(stop_gradient(real(rois)), (len(rois), 1, 1, 1, 1, rois.shape[1]))
    which, x1, y1, x2, y2 = columns(regions, 5)
    taps = []
    for axis, (start, end, bins) in enumerate([(y1, y2, pooled_height), (x1, x2, pooled_width)], 1):
        extent, size = (end + roi_end_mode - start) * spatial_scale, features.shape[axis + 1]
        width = (extent if roi_end_mode else maximum(extent, 1)) / positive(bins, "pooled size")
        count = sample_num if sample_num > 0 else maximum(width.ceil(), 1)
        most = count if isinstance(count, int) else int(count.asnumpy().max(initial=1))
        steps = _steps(most, axis + 2, 5)
        point = start * spatial_scale + (_steps(bins, axis, 5) + (steps + 0.5) / count) * width
        share = convert((point >= -1) & (point <= size) & (steps < count), dtype_of(point)) / count
        taps.append([(at, weight * share) for at, weight in _taps(_clipped(point, size - 1))])
    which = in_range(convert(which, I64), len(features))
    pooled = reduce("sum", _blended(moved(real(features), 1, 3), which, taps), (3, 4))
    return convert(moved(pooled, 3, 1), dtype_of(features))


@primitive("DeformableOffsets")
def _deformed(
    x: Tensor,
    offsets: Tensor,
    *,
    strides: Sequence[int],
    pads: Sequence[int],
    ksize: Sizes,
    dilations: Sequence[int] = (1, 1, 1, 1),
    data_format: Literal["NCHW"] = "NCHW",
    deformable_groups: int = 1,
    modulated: Literal[True] = True,
) -> Tensor:
    """The channels of `offsets` are every tap's shift in x, then in y, and then its factor.

    What each window sees becomes a tile of the result.
    """
    window = Window.of(2, ksize, strides, "pad", pads, dilations)
    check_rank(x, 2)
    (batch, channels), positions = x.shape[:2], window.seen(window.channels_last(x)).shape[1:3]
    parts, taps = positive(deformable_groups, "deformable_groups"), math.prod(window.sizes)
    if channels % parts or offsets.shape != (batch, 3 * parts * taps, *positions):
        raise ShapeError(f"cannot shift {parts} groups of {x._type} by {offsets._type}")
    # The points have the axes: sample, row, tap's row, column, tap's column, group.
    shifts = reshape(real(offsets), (batch, 3, parts, *window.sizes, *positions))
    across, down, factor = columns(transpose(shifts, (0, 5, 3, 6, 4, 2, 1)), 3)
    points = [
        shift
        + _steps(positions[n], 2 * n + 1, 6) * window.strides[n]
        + (_steps(window.sizes[n], 2 * n + 2, 6) * window.dilations[n] - window.low[n])
        for n, shift in enumerate((down, across))
    ]
    images = reshape(real(x), (batch * parts, channels // parts, *x.shape[2:]))
    which = reshape(apply(core.Iota(0, (batch * parts,), I64)), (batch, 1, 1, 1, 1, parts))
    seen = _blended(moved(images, 1, 3), which, [*map(_taps, points)]) * expand_dims(factor, -1)
    return convert(moved(merged(merged(merged(seen, 5, 2), 3, 2), 1, 2), 3, 1), dtype_of(x))


@op()
def deformable_conv2d(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    kernel_size: Sizes,
    strides: Sequence[int],
    padding: Sequence[int],
    bias: Tensor | None = None,
    dilations: Sequence[int] = (1, 1, 1, 1),
    groups: int = 1,
    deformable_groups: int = 1,
    modulated: Literal[True] = True,
) -> Tensor:
    tiled = _deformed(
        x,
        offsets,
        strides=strides,
        pads=padding,
        ksize=kernel_size,
        dilations=dilations,
        deformable_groups=deformable_groups,
    )
    return convolve(tiled, weight, bias, Window.of(2, kernel_size, None, "valid"), groups)
