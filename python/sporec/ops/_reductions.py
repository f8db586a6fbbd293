"""Reductions over axes."""

import math
from typing import Any

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, axes_of, axis_of
from sporec.ops._arithmetic import div, mul, sqrt
from sporec.ops._creation import marks
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import cast, equal, isnan, logical_or, where
from sporec.ops._operands import convert, dtype_of, spread, tensor, widened
from sporec.ops._shapes import reshape
from sporec.ops._spellings import op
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
    return _kept(apply(core.Reduce(kind, axes), x), x, axes, keep) if axes else x


def restored(reduced: Tensor, axes: Ints, x: Tensor) -> Tensor:
    """Repeats a reduction of x along the axes that it lost."""
    return spread(reduced, [axis for axis in range(x.ndim) if axis not in axes], x.shape)


def _accumulated(x: Tensor, dtype: Any) -> Tensor:
    if dtype is not None:
        return cast(x, dtype)
    return x if dtype_of(x) in FLOATS else convert(x, I64)


@op()
def sum(input: Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return reduce("sum", _accumulated(input, dtype), dim, keepdim)


@op()
def prod(input: Tensor, axis: Axes = None, keep_dims: bool = False, dtype: Any = None) -> Tensor:
    return reduce("prod", _accumulated(input, dtype), axis, keep_dims)


@op(also=["reduce_mean"])
def mean(x: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    total = sum(widened(x), axis, keep_dims)
    rounding = None if dtype_of(x) in FLOATS else "trunc"
    average = div(total, _count(x, axes_of(axis, x.ndim)), rounding_mode=rounding)
    return convert(average, dtype_of(x))


@op(method=True, also=["reduce_max"])
def amax(input: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce("max", input, axis, keepdims)


@op(method=True, also=["reduce_min"])
def amin(input: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce("min", input, axis, keepdims)


def _truth(kind: str, x: Tensor, axis: Axes, keep: bool) -> Tensor:
    axes = axes_of(axis, tensor(x).ndim)
    return _kept(apply(core.Reduce(kind, axes), convert(x, BOOL)), x, axes, keep)


@op()
def all(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    return _truth("min", input, axis, keep_dims)


@op()
def any(input: Tensor, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    return _truth("max", input, axis, keep_dims)


@op(method=True)
def var(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    axes = axes_of(axis, tensor(input).ndim)
    result, count = apply(core.Variance(axes), input), _count(input, axes)
    if ddof:
        result = mul(result, count / (count - ddof) if count > ddof else math.inf)
    return _kept(result, input, axes, keepdims)


@op(method=True)
def std(input: Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    return sqrt(var(input, axis, ddof, keepdims))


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


@op()
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("max", input, dim, keepdim)


@op()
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
    value = reduce("max" if dtype_of(x) == BOOL else "sum", picked, axis)
    axes = axes_of(dim, input.ndim)
    return _kept(value, input, axes, keep), _kept(index, input, axes, keep)


@op()
def max(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return _extreme("max", input, axis, keepdims)


@op()
def min(input: Tensor, axis: int | None = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return _extreme("min", input, axis, keepdims)


@op()
def reduce_sum(x: Tensor, axis: Axes = ()) -> Tensor:
    """Unlike `sum`, it keeps a narrow integer dtype."""
    return reduce("sum", x, axis, False)
