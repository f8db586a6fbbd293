"""Statistics, counts and differences."""

from typing import Literal

from sporec._tape import full
from sporec.common.dtype import Type, int32, int64
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, PositiveInt, axis_of, non_negative
from sporec.ops._arithmetic import clamp, floor
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import cast, isnan, where
from sporec.ops._operands import (
    check_alike,
    convert,
    dtype_of,
    fitted,
    floating,
    in_floats,
    widened,
)
from sporec.ops._reductions import amax, amin, mean, std, sum, var
from sporec.ops._regions import along, put
from sporec.ops._shapes import concat, reshape, swapaxes
from sporec.ops._spellings import op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import BOOL, F32, F64, I32, I64, INTEGERS, compute_dtype

_Pair = tuple[Tensor, Tensor]


@op()
def var_mean(
    input: Tensor, axis: Axes = None, ddof: int | bool = 0, keepdims: bool = False
) -> _Pair:
    return var(input, axis, ddof, keepdims), mean(input, axis, keepdims)


@op()
def std_mean(
    input: Tensor, axis: Axes = None, ddof: int | bool = 0, keepdims: bool = False
) -> _Pair:
    return std(input, axis, ddof, keepdims), mean(input, axis, keepdims)


@primitive("ReduceStd")
def _reduce_std(
    x: Tensor, *, axis: Axes = (), unbiased: bool = True, keep_dims: bool = False
) -> _Pair:
    return std_mean(x, axis, unbiased, keep_dims)


@op(method=True)
def aminmax(input: Tensor, *, axis: Axes = 0, keepdims: bool = False) -> _Pair:
    return amin(input, axis, keepdims), amax(input, axis, keepdims)


@op(method=True)
def nansum(
    input: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Type | None = None
) -> Tensor:
    x = where(isnan(input), False, input)
    total = sum(x, axis, keepdims, dtype=dtype)
    return total if dtype or dtype_of(x) == BOOL else convert(total, dtype_of(x))


@op(method=True)
def nanmean(
    input: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Type | None = None
) -> Tensor:
    x = where(isnan(input), False, input)
    x = x if dtype is None else cast(x, dtype)
    average = sum(widened(x), axis, keepdims) / sum(~isnan(input), axis, keepdims)
    return convert(average, floating(dtype_of(x)))


@op(method=True)
def count_nonzero(
    x: Tensor, axis: Axes = (), keep_dims: bool = False, dtype: Type = int32
) -> Tensor:
    return cast(sum(x != 0, axis, keep_dims), dtype)


@primitive("CountNonZero")
def _count_non_zero(x: Tensor, *, dims: Axes = None) -> Tensor:
    return count_nonzero(x, dims, dtype=int64)


@primitive("EqualCount")
def _equal_count(x: Tensor, y: Tensor) -> Tensor:
    check_alike(x, y)
    return convert(reshape(sum(x == y), (1,)), dtype_of(x))


@op(method=True)
@in_floats
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """Each row is a variable. The weights are the observations' frequencies and reliabilities."""
    if input.ndim > 2:
        raise ShapeError(f"needs at most two axes, got {input._type}")
    x = input if input.ndim == 2 else reshape(input, (1, input.size))
    ones = full(1, dtype_of(x), x.shape[1:])
    counts, trust = (ones if given is None else given for given in (fweights, aweights))
    if counts.size != ones.size or trust.size != ones.size:
        raise ShapeError(f"needs one weight for each of the {ones.size} observations")
    weights = counts * trust
    total = sum(weights)
    deviations = x - sum(x * weights, 1, True) / total
    freedom = clamp(total - correction * sum(weights * trust) / total, 0)
    result = (deviations * weights) @ swapaxes(deviations, 0, 1) / freedom
    return reshape(result, ()) if result.size == 1 else result


def _neighbours(x: Tensor, axis: int) -> _Pair:
    """All but the last element along the axis, and all but the first."""
    axis = axis_of(axis, x.ndim)
    positions = range(x.shape[axis])
    return along(x, axis, positions[:-1]), along(x, axis, positions[1:])


@op(method=True)
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(non_negative(n, "n")):
        earlier, later = _neighbours(x, axis)
        x = later - earlier
    return x


@op()
@in_floats
def trapz(y: Tensor, x: Tensor | None = None, *, dx: float = 1.0, dim: int = -1) -> Tensor:
    axis = axis_of(dim, y.ndim)
    if x is not None and x.ndim == 1:
        x = reshape(x, (x.size, *[1] * (y.ndim - 1 - axis)))
    earlier, later = _neighbours(y, axis)
    widths = dx if x is None else diff(x, axis=axis - y.ndim)
    return sum((earlier + later) * widths, axis - y.ndim) * 0.5


def tally(bins: Tensor, weights: Tensor, count: int) -> Tensor:
    """The total weight in each of `count` bins. Those outside them are dropped."""
    empty = full(0, dtype_of(weights), (count,))
    return put("sum", empty, 0, convert(bins, I64), fitted(weights, dtype_of(weights), bins.shape))


def _bins(x: Tensor, low: Tensor, high: Tensor, count: int) -> Tensor:
    """Of equal widths. The outer two also take what lies beyond them."""
    x, low, high = (convert(stop_gradient(part), F64) for part in (x, low, high))
    return clamp(floor((x - low) * count / (high - low)), 0, count - 1)


@op("Histogram", method=True, attributes=["bins", "min", "max"])
def histc(input: Tensor, bins: PositiveInt = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """Equal bounds stand for the range of the data."""
    if min > max:
        raise ShapeError(f"needs 'min' of at most 'max', got {min} and {max}")
    dtype = compute_dtype(floating(dtype_of(input)))
    x = convert(input, dtype)
    low, high = (
        aminmax(x, axis=None)
        if min == max and x.size
        else (convert(min, dtype), convert(max, dtype))
    )
    low, high = where(low == high, low - 1, low), where(low == high, high + 1, high)
    is_inside = (low <= x) & (x <= high)
    counts = tally(_bins(x, low, high, bins), convert(is_inside, I64), bins)
    return convert(counts, compute_dtype(dtype_of(input)))


@primitive("HistogramFixedWidth")
def _histogram_fixed_width(
    x: Tensor, range: Tensor, *, nbins: PositiveInt, dtype: Literal["int32"] = "int32"
) -> Tensor:
    if range.shape != (2,):
        raise ShapeError(f"needs a range of two values, got {range._type}")
    return tally(_bins(x, range[0], range[1], nbins), convert(1, I32), nbins)


@op(method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """The result's length depends on the values."""
    if dtype_of(input) not in INTEGERS:
        raise DTypeError(f"needs integers, got {input._type}")
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        raise ShapeError(f"needs a vector, and any weights in its shape, got {input._type}")
    low, high = map(int, aminmax(input)) if input.size else (0, -1)
    if min(low, minlength) < 0:
        raise ShapeError(f"needs values and 'minlength' of at least 0, got {low} and {minlength}")
    weighed = convert(1, I64) if weights is None else convert(weights, F32)
    return convert(tally(input, weighed, max(high + 1, minlength)), F32)


@primitive("Bincount")
def _bincount(array: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return tally(array, weights if weights.size else convert(1, dtype_of(weights)), int(size))
