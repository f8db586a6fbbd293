"""Running sums, products and extremes along an axis."""

import math

import ml_dtypes

from sporec._tape import apply
from sporec.common.dtype import Type, _to_numpy
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, floating, widened
from sporec.ops._regions import along
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import Literal
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, FLOATS, I32, I64, DType


def lines_of(x: Tensor, axis: int) -> tuple[Tensor, int]:
    """The tensor and a valid axis of it. A scalar becomes a line of one element."""
    x = x if x.ndim else x.reshape(1)
    return x, axis_of(axis, x.ndim)


def _previous(x: Tensor, axis: int, reverse: bool, first: float) -> Tensor:
    """What x held one step earlier."""
    one, none = tuple(int(each == axis) for each in range(x.ndim)), (0,) * x.ndim
    low, high = (none, one) if reverse else (one, none)
    padded = apply(core.Pad(low, high, none, Literal.splat(first, dtype_of(x))), x)
    return along(padded, axis, range(reverse, x.shape[axis] + reverse))


def _running(
    kind: str, x: Tensor, axis: int, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    lines, axis = lines_of(x, axis)
    running = core.Cumulative(axis, bool(reverse), kind)
    if exclusive:
        lines = _previous(lines, axis, running.reverse, running.initial(dtype_of(x)))
    return apply(running, lines).reshape(x.shape)


def _as(x: Tensor, dtype: Type | None, default: DType) -> Tensor:
    return convert(x, default if dtype is None else _to_numpy(dtype))


@op()
def cumsum(x: Tensor, axis: int, dtype: Type | None = None) -> Tensor:
    return _running("sum", _as(x, dtype, I32 if dtype_of(x) == BOOL else dtype_of(x)), axis)


@method("cumsum")
def _cumsum_method(x: Tensor, axis: int | None = None, dtype: Type | None = None) -> Tensor:
    """Narrow integers are summed as int32. With no axis, all elements are one line."""
    if dtype is None and dtype_of(x).name in ("int8", "int16", "uint8"):
        x = convert(x, I32)
    return cumsum(x.reshape(x.size), 0, dtype) if axis is None else cumsum(x, axis, dtype)


@op(method=True)
def cumprod(input: Tensor, dim: int, dtype: Type | None = None) -> Tensor:
    default = dtype_of(input) if dtype_of(input) in FLOATS else I64
    return _running("prod", _as(input, dtype, default), dim)


@primitive("CumSum")
def _cum_sum(input: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _running("sum", input, axis, exclusive, reverse)


@primitive("CumProd")
def _cum_prod(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    return _running("prod", x, axis, exclusive, reverse)


def _extremes(kind: str, x: Tensor, axis: int, index_dtype: DType) -> tuple[Tensor, Tensor]:
    """The running extremes, and the latest position of each."""
    lines, axis = lines_of(x, axis)
    values = _running(kind, lines, axis)
    positions = apply(core.Iota(axis, lines.shape, index_dtype))
    latest = _running("max", where((lines == values) | (lines != lines), positions, 0), axis)
    return values.reshape(x.shape), latest.reshape(x.shape)


@op("Cummax", method=True, attributes=["axis"])
def cummax(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    return _extremes("max", input, axis, I64)


@op("Cummin", method=True, attributes=["axis"])
def cummin(input: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    return _extremes("min", input, axis, I32)


@primitive("CumulativeLogsumexp")
def _log_sum_exp(x: Tensor, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Each sum is scaled by its own largest term. A sum of no terms gives the lowest number."""
    dtype, reverse = floating(dtype_of(x)), bool(reverse)
    lines, axis = lines_of(widened(convert(x, dtype)), axis)
    largest = float(ml_dtypes.finfo(dtype_of(lines)).max)
    peak = apply(core.StopGradient(), _running("max", lines, axis, reverse=reverse))
    peak = peak.clamp(-largest, largest)
    rescaling = (_previous(peak, axis, reverse, -math.inf) - peak).exp()
    sums = apply(core.Recurrence(axis, reverse), rescaling, (lines - peak).exp())
    is_masked = sums == 0  # all terms so far are -inf, and log's gradient would be NaN
    result = convert(where(is_masked, -math.inf, where(is_masked, 1, sums).log() + peak), dtype)
    if exclusive:
        result = _previous(result, axis, reverse, float(ml_dtypes.finfo(dtype).min))
    return result.reshape(x.shape)


@op(method=True)
def logcumsumexp(input: Tensor, axis: int) -> Tensor:
    return _log_sum_exp(input, axis)
