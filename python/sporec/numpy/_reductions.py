"""Reductions, running totals and statistics."""

import math
from typing import Any

from sporec.common.dtype import Type, bool_, int32, int64, uint32, uint_type
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import cast, floats, promote, wide_floats
from sporec.numpy._exports import ArrayLike, DTypeLike, enter, export
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, axis_of, integer
from sporec.ops._operands import widened
from sporec.ops._reductions import root
from sporec_dialects import ShapeError

_Flag = bool | int


def _room_for(dtype: Type | None, a: Tensor) -> Tensor:
    """Widens the operand to the result's dtype, so that no total overflows on its way there."""
    if dtype is None:
        return a
    x = floats(a) if dtype.is_floating_point else a
    is_alike = dtype.is_floating_point == x.dtype.is_floating_point
    return cast(a, dtype) if is_alike and dtype.itemsize > x.dtype.itemsize else x


@export()
def _sum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    keepdims: _Flag = False,
    initial: float | None = None,
) -> Tensor:
    return a.sum(axis=axis, dtype=dtype, keepdims=bool(keepdims), initial=initial)


def _enter_extreme(name: str, extreme: Any, worst: float) -> None:
    def plain(
        a: Tensor,
        axis: Axes = None,
        keepdims: bool = False,
        initial: float | None = None,
        where: Tensor | bool = True,
    ) -> Tensor:
        return extreme(a, axis, keepdims, initial=initial, where=None if where is True else where)

    def without_nan(
        a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
    ) -> Tensor:
        if a.dtype.is_floating_point:
            found = extreme(F.where(F.isnan(a), worst, a), axis, keepdims)
            return cast(F.where(F.all(F.isnan(a), axis, keepdims), math.nan, found), dtype)
        return cast(extreme(a, axis, keepdims), dtype)

    enter(name, plain)
    enter(f"a{name}", plain)
    enter(f"nan{name}", without_nan)


_enter_extreme("max", F.amax, -math.inf)
_enter_extreme("min", F.amin, math.inf)


@export()
def argmax(a: ArrayLike, axis: int | None = None) -> Tensor:
    return F.argmax(a, axis)


@export()
def argmin(a: ArrayLike, axis: int | None = None) -> Tensor:
    return F.argmin(a, axis)


@export()
def ptp(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return x.ptp(axis, keepdims)


@export()
def sometrue(a: ArrayLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return F.any(cast(a, bool_), axis, keepdims)


@export()
def count_nonzero(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return F.count_nonzero(x, axis, keepdims)


@export()
def mean(
    a: ArrayLike, axis: Axes = None, keepdims: bool = False, dtype: DTypeLike | None = None
) -> Tensor:
    return cast(F.mean(_room_for(dtype, a), axis, keepdims), dtype)


@export()
def var(x: ArrayLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return F.var(floats(x), axis, ddof, keepdims)


@export()
def std(x: ArrayLike, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return F.std(floats(x), axis, ddof, keepdims)


@export()
def average(
    x: Tensor, axis: Axes = None, weights: Tensor | None = None, returned: bool = False
) -> Any:
    """The weights have the shape of x, or are a vector along the one axis."""
    if weights is None:
        result = F.mean(x, axis)
        return (result, F.full_like(result, x.size // max(result.size, 1))) if returned else result
    if weights.shape != x.shape:
        axis = axis_of(integer(axis, "axis"), x.ndim)
        if weights.shape != (x.shape[axis],):
            raise ShapeError(f"needs a weight for each of {x.shape[axis]}, got {weights._type}")
        weights = F.broadcast_to(weights.reshape(-1, *[1] * (x.ndim - 1 - axis)), x.shape)
    x, weights = promote(x, weights)
    values, weights = (widened(_room_for(int64, part)) for part in (x, weights))
    total = F.sum(weights, axis)
    result = cast(F.sum(values * weights, axis) / total, x.dtype)
    return (result, cast(total, x.dtype)) if returned else result


@export()
def nansum(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return cast(F.nansum(_room_for(dtype, a), axis, keepdims), dtype)


@export()
def nanmean(
    a: ArrayLike, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    return cast(F.nanmean(wide_floats(_room_for(dtype, a)), axis, keepdims), dtype)


@export()
def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    x, is_number = wide_floats(_room_for(dtype, a)), ~F.isnan(a)
    deviations = F.where(is_number, x - F.nanmean(x, axis, True), 0)
    freedom = F.sum(is_number, axis, keepdims) - ddof
    spread = F.sum(deviations * deviations, axis, keepdims) / freedom
    return cast(F.where(freedom > 0, spread, math.nan), dtype)


@export()
def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    return cast(root(nanvar(_room_for(dtype, a), axis, None, ddof, keepdims)), dtype)


@export()
def cumsum(a: Tensor, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return a.cumsum(axis, dtype)


@export()
def nancumsum(a: Tensor, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    return cumsum(F.where(F.isnan(a), False, a), axis, dtype)


@export()
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """Narrow integers are multiplied in 32 bits."""
    a = _room_for(dtype, a)
    x, _ = promote(a, Tensor(0, uint32 if a.dtype in uint_type else int32))
    return cast(F.cumprod(F.ravel(x) if axis is None else x, axis or 0, x.dtype), dtype)


@export()
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Tensor:
    return F.norm(wide_floats(x), ord, axis, keepdims)


@export()
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """As in MindSpore, a negative weight counts as its size."""
    parts = [wide_floats(_room_for(dtype, x)) for x in (m, y) if x is not None]
    rows = F.vstack([x if rowvar or x.shape[:1] == (1,) else x.T for x in parts])
    counts, trust = (None if w is None else F.abs(w) for w in (fweights, aweights))
    correction = int(not bias) if ddof is None else ddof
    return cast(F.cov(rows, correction=correction, fweights=counts, aweights=trust), dtype)


@export()
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None
) -> Tensor:
    covariances = cov(_room_for(dtype, x), y if y is None else _room_for(dtype, y), rowvar)
    if not covariances.ndim:
        return cast(covariances / covariances, dtype)
    spreads = F.sqrt(F.diagonal(covariances))
    return cast(F.clamp(covariances / spreads[:, None] / spreads, -1, 1), dtype)
