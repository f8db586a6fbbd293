"""Resizing, one axis at a time, by tables that depend only on shapes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sporec._importing.onnx.rules import Known, choice, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import convert, dtype_of, spread, widened
from sporec.ops._regions import moved
from sporec.ops._resizing import nearest, weighted
from sporec_dialects.tensors import F32, FLOATS, Array


class _Axis(NamedTuple):
    size: int
    length: int  # in the result
    scale: float
    start: float  # of the region to crop, as a share of the axis
    end: float


def _cropped(at: Array, axis: _Axis) -> Array:
    share = at / (axis.length - 1) if axis.length > 1 else at + 0.5
    return (axis.start + share * (axis.end - axis.start)) * (axis.size - 1)


def _centres(at: Array, axis: _Axis) -> Array:
    return (at + 0.5) / axis.scale - 0.5


_POINTS: dict[str, Callable[[Array, _Axis], Array]] = {
    "half_pixel": _centres,
    "half_pixel_symmetric": lambda at, x: _centres(at, x) + (x.size - x.length / x.scale) / 2,
    "pytorch_half_pixel": lambda at, x: _centres(at, x) if x.length > 1 else at,
    "align_corners": lambda at, x: at * (x.size - 1) / max(x.length - 1, 1),
    "asymmetric": lambda at, x: at / x.scale,
    "tf_half_pixel_for_nn": lambda at, x: (at + 0.5) / x.scale,
    "tf_crop_and_resize": _cropped,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


def _table(points: Array, cubic: float | None, scale: float) -> tuple[Array, Array]:
    """The positions near each point, and their weights. A `scale` below 1 widens the kernel."""
    reach = math.ceil((1 if cubic is None else 2) / scale)
    positions = np.floor(points)[:, None] + np.arange(1 - reach, reach + 1)
    d = abs(positions - points[:, None]) * scale
    if cubic is None:
        return positions, (1 - d).clip(0)
    near, far = (d * (cubic + 2) - (cubic + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * cubic
    return positions, np.where(d <= 1, near, far * (d < 2))


def _targets(
    sizes: list[int], scales: Array | None, counts: Array | None, policy: str
) -> tuple[list[int], list[float]]:
    """The length and the scale of each axis. An empty input is one that is left out."""
    given = [x for x in (scales, counts) if x is not None and x.size]
    is_one_each = len(given) == 1 and given[0].shape == (len(sizes),)
    is_empty = np.equal(sizes, 0) & (counts is not None and bool(counts.size))  # and so it stays
    if not (is_one_each and np.where(is_empty, given[0] == 0, given[0] > 0).all()):
        raise ValueError(f"needs either {len(sizes)} positive scales or as many sizes")
    if given[0] is scales:
        return (scales * np.array(sizes, F32)).astype(int).tolist(), scales.tolist()
    ratios = [new / old if old else 1.0 for new, old in zip(given[0].tolist(), sizes, strict=True)]
    if not (pick := _POLICIES[policy]):
        return given[0].tolist(), ratios
    return [math.floor(pick(ratios) * n + 0.5) for n in sizes], [pick(ratios)] * len(sizes)


@rule("Resize")
def _resize(
    x: Tensor,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    *,
    antialias: int = 0,
    axes: tuple[int, ...] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    opset: int,
) -> Tensor:
    choice(mode, "mode", ("nearest", "linear", "cubic"))
    choice(coordinate_transformation_mode, "coordinate_transformation_mode", _POINTS)
    choice(nearest_mode, "nearest_mode", _ROUNDINGS)
    choice(keep_aspect_ratio_policy, "keep_aspect_ratio_policy", _POLICIES)
    if mode != "nearest" and dtype_of(x) not in FLOATS:
        raise ValueError(f"sporec does not interpolate {x._type}")
    chosen = [axis_of(at, x.ndim) for at in axes or range(x.ndim)]
    old, points_of = [x.shape[at] for at in chosen], _POINTS[coordinate_transformation_mode]
    is_cropped, whole = points_of is _cropped, np.repeat([0, 1], len(old))
    region = (roi if is_cropped and roi is not None and roi.size else whole).reshape(2, -1).tolist()
    lines = map(_Axis, old, *_targets(old, scales, sizes, keep_aspect_ratio_policy), *region)
    # With the channels last, as they are between convolutions, each read is of a whole row.
    last, channel = x.ndim - 1, min(1, x.ndim - 1)
    y = moved(x if mode == "nearest" else widened(x), channel, last)
    for at, axis in zip(chosen, lines, strict=True):
        at = last if at == channel else max(at - 1, 0)
        # In float32 a point that should be whole, such as 2 / (4 / 6), is.
        points = points_of(np.arange(axis.length, dtype=F32 if mode == "nearest" else float), axis)
        if np.array_equal(points, np.arange(axis.size)):
            continue
        if mode == "nearest":
            # Before opset 11, an axis that shrinks rounded up, as ONNX Runtime has it.
            rounding = "ceil" if opset < 11 and axis.scale < 1 else nearest_mode
            y = nearest(y, at, _ROUNDINGS[rounding](points).clip(0))
        else:
            cubic = cubic_coeff_a if mode == "cubic" else None
            positions, weights = _table(points, cubic, min(axis.scale, 1) if antialias else 1)
            if exclude_outside:
                weights *= (positions >= 0) & (positions < axis.size)
            y = weighted(y, at, positions, weights / weights.sum(1, keepdims=True).clip(1e-30))
        if is_cropped and (outside := (points < 0) | (points > axis.size - 1)).any():
            fill = convert(extrapolation_value, dtype_of(y))
            y = F.where(spread(Tensor(outside), (at,), y.shape), fill, y)
    return convert(moved(y, last, channel), dtype_of(x))
