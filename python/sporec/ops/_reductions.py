"""Reductions over axes."""

import math

from sporec._tape import apply
from sporec.common.dtype import Type, int32
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, axes_of, axis_of, integers
from sporec.ops._arithmetic import exp, log, maximum, minimum, real_div, sqrt
from sporec.ops._creation import marks
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import cast, equal, isfinite, isnan, logical_or, where
from sporec.ops._operands import (
    Operand,
    convert,
    dtype_of,
    fitted,
    in_floats,
    spread,
    tensor,
    widened,
)
from sporec.ops._shapes import reshape
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, FLOATS, I32, I64, Ints


def _count(x: Tensor, axes: Ints) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _kept(result: Tensor, x: Tensor, axes: Ints, keep: bool) -> Tensor:
    if not keep:
        return result
    return reshape(result, [1 if axis in axes else n for axis, n in enumerate(x.shape)])


def reduce(kind: str, x: Tensor, axis: Axes, keep: bool = False) -> Tensor:
    """The reduction in the dtype of x."""
    axes = axes_of(axis, tensor(x).ndim)
    if kind in ("max", "min") and not _count(x, axes):
        raise ShapeError(f"cannot find the {kind} of no elements, in {x._type}")
    if dtype_of(x) == BOOL:
        kind = {"sum": "max", "prod": "min"}.get(kind, kind)
    return _kept(apply(core.Reduce(kind, axes), x), x, axes, keep) if axes else Tensor(x, x.dtype)


def restored(reduced: Tensor, axes: Ints, x: Tensor) -> Tensor:
    """Repeats a reduction of x along the axes that it lost."""
    return spread(reduced, [axis for axis in range(x.ndim) if axis not in axes], x.shape)


def _accumulated(x: Tensor, dtype: Type | None) -> Tensor:
    """As in MindSpore, integers widen to int64, but for the wider unsigned ones."""
    if dtype is not None:
        return cast(x, dtype)
    is_kept = dtype_of(x) in FLOATS or dtype_of(x).name in ("uint16", "uint32", "uint64")
    return x if is_kept else convert(x, I64)


@op()
def sum(
    input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Type | None = None
) -> Tensor:
    return reduce("sum", _accumulated(input, dtype), dim, keepdim)


@op(method=True)
def prod(
    input: Tensor, axis: Axes = None, keep_dims: bool = False, dtype: Type | None = None
) -> Tensor:
    return reduce("prod", _accumulated(input, dtype), axis, keep_dims)


@op("ReduceMean", method=True, classic=["reduce_mean"], attributes=["keep_dims"])
def mean(
    x: Tensor, axis: Axes = None, keep_dims: bool = False, *, dtype: Type | None = None
) -> Tensor:
    x = x if dtype is None else cast(x, dtype)
    total = sum(widened(x), axis, keep_dims)
    return convert(real_div(total, _count(x, axes_of(axis, x.ndim))), dtype_of(x))


def _candidates(
    kind: str, x: Tensor, initial: Operand | None, mask: Tensor | bool | None
) -> Tensor:
    """x, with `initial` in place of what loses to it or is masked out."""
    is_masked = mask is not None and mask is not True
    if initial is None:
        if is_masked:
            raise ShapeError("needs 'initial' with 'where'")
        return x
    bound = convert(initial, dtype_of(x))
    x = maximum(x, bound) if kind == "max" else minimum(x, bound)
    return x if mask is None else where(fitted(mask, BOOL, x.shape), x, bound)


@op(method=True, classic=["reduce_max"])
def amax(
    input: Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    initial: Operand | None = None,
    where: Tensor | bool | None = None,
) -> Tensor:
    return reduce("max", _candidates("max", input, initial, where), axis, keepdims)


@op(method=True, classic=["reduce_min"])
def amin(
    input: Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    initial: Operand | None = None,
    where: Tensor | bool | None = None,
) -> Tensor:
    return reduce("min", _candidates("min", input, initial, where), axis, keepdims)


@op("ReduceAll", method=True, attributes=["keep_dims"])
def all(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    return reduce("prod", convert(input, BOOL), axis, keep_dims)


@op("ReduceAny", method=True, attributes=["keep_dims"])
def any(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    return reduce("sum", convert(input, BOOL), axis, keep_dims)


def root(x: Tensor, degree: float = 2) -> Tensor:
    """With the gradient 0 at 0, where a norm or a deviation has a kink."""
    safe = where(x == 0, 1, x)
    return where(x == 0, 0, sqrt(safe) if degree == 2 else safe ** (1 / degree))


def power(x: Tensor, exponent: float) -> Tensor:
    """With the gradient 0 at 0, where it would be infinite."""
    return root(x, 1 / exponent) if 0 < exponent < 1 else x**exponent


@op()
def var(input: Tensor, axis: Axes = None, ddof: int | bool = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(axis, tensor(input).ndim)
    result, count = apply(core.Variance(axes), input), _count(input, axes)
    if ddof:
        result = result * (count / (count - ddof) if count > ddof else math.inf)
    return _kept(result, input, axes, keepdims)


@op()
def std(input: Tensor, axis: Axes = None, ddof: int | bool = 0, keepdims: bool = False) -> Tensor:
    return convert(root(var(widened(input), axis, ddof, keepdims)), dtype_of(input))


def _along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    if axis is None or tensor(x).ndim == 0:
        x, axis = reshape(x, (tensor(x).size,)), axis or 0
    return x, axis_of(axis, x.ndim)


def _position(kind: str, input: Tensor, dim: int | None, keep: bool) -> Tensor:
    """The first position of the extreme, which is a NaN if there is one."""
    x, axis = _along(stop_gradient(input), dim)
    wins = logical_or(equal(x, restored(reduce(kind, x, axis), (axis,), x)), isnan(x))
    positions = apply(core.Iota(axis, x.shape, I32 if x.shape[axis] < 2**31 else I64))
    first = reduce("min", where(wins, positions, x.shape[axis]), axis)
    return _kept(convert(first, I64), input, axes_of(dim, input.ndim), keep)


@op(method=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("max", input, dim, keepdim)


@op(method=True)
def argmin(input: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Gives int32 where `argmax` gives int64, as in MindSpore."""
    return convert(_position("min", input, axis, keepdims), I32)


def _extreme(kind: str, input: Tensor, dim: int | None, keep: bool) -> tuple[Tensor, Tensor]:
    if dim is None:
        # MindSpore gives the index 0 here, wherever the extreme is.
        return reduce(kind, input, None, keep), convert(0, I64)
    x, axis = _along(input, dim)
    index = _position(kind, x, axis, False)
    # Picking by the index sends the whole gradient to the first of tied elements.
    picked = where(marks(index, x.shape[axis], axis), x, False)
    value = reduce("sum", picked, axis)
    axes = axes_of(dim, input.ndim)
    return _kept(value, input, axes, keep), _kept(index, input, axes, keep)


@op()
def max(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Operand | None = None,
    where: Tensor | bool | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme("max", _candidates("max", input, initial, where), axis, keepdims)


@op()
def min(
    input: Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Operand | None = None,
    where: Tensor | bool | None = None,
) -> tuple[Tensor, Tensor]:
    return _extreme("min", _candidates("min", input, initial, where), axis, keepdims)


@op(method=True)
@in_floats
def logsumexp(input: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    axes = axes_of(dim, input.ndim)
    largest = apply(core.Reduce("max", axes), stop_gradient(input))
    shift = where(isfinite(largest), largest, 0)
    total = sum(exp(input - restored(shift, axes, input)), axes)
    return _kept(log(total) + shift, input, axes, keepdim)


@op("ReduceSum", attributes=["keep_dims", "skip_mode"])
def reduce_sum(
    x: Tensor, axis: Axes = (), *, keep_dims: bool = False, skip_mode: bool = False
) -> Tensor:
    """Unlike `sum`, it keeps a narrow integer dtype."""
    if skip_mode and axis is not None and not integers(axis, "axis"):
        return x
    return reduce("sum", x, axis, keep_dims)


@primitive("ReduceProd")
def _reduce_prod(x: Tensor, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    return reduce("prod", x, axis, keep_dims)


@primitive("ReduceMax")
def _reduce_max(x: Tensor, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    return reduce("max", x, axis, keep_dims)


@primitive("ReduceMin")
def _reduce_min(x: Tensor, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    return reduce("min", x, axis, keep_dims)


@primitive("Argmax")
def _argmax(x: Tensor, *, axis: int = -1, output_type: Type = int32) -> Tensor:
    return cast(argmax(x, axis), output_type)


@primitive("Argmin")
def _argmin(x: Tensor, *, axis: int = -1, output_type: Type = int32) -> Tensor:
    return cast(argmin(x, axis), output_type)


@primitive("ArgMaxWithValue")
def _argmax_with_value(x: Tensor, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    return max(x, axis, keep_dims)[::-1]


@primitive("ArgMinWithValue")
def _argmin_with_value(x: Tensor, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, ...]:
    return min(x, axis, keep_dims)[::-1]
