"""Sorting, and the statistics that come from an order. It is stable, and NaN is largest."""

import math

from sporec._tape import apply, full
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of, integer
from sporec.ops._cumulative import lines_of
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, floating, shape_of, widened
from sporec.ops._regions import along, integer_indices, moved
from sporec.ops._spellings import method, op, primitive
from sporec.ops._value_checks import is_fraction, require_at_hand
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F64, I32, I64

Pair = tuple[Tensor, Tensor]
"""Values, and their positions."""


def order_of(x: Tensor, axis: int, descending: bool = False, count: int | None = None) -> Tensor:
    """The int64 positions of the first `count` elements of each line."""
    length = x.shape[axis]
    if count is not None and not 0 <= count <= length:
        raise ShapeError(f"cannot take {count} of the {length} elements on axis {axis}")
    return apply(core.ArgSort(axis, bool(descending), length if count is None else count), x)


def picked(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Elements of each line, at positions that need no check."""
    last = x.ndim - 1
    lines = apply(core.Gather(last), moved(x, axis, last), moved(positions, axis, last))
    return moved(lines, last, axis)


def _first(x: Tensor, axis: int, descending: bool, count: int | None = None) -> Pair:
    lines, axis = lines_of(x, axis)
    order = order_of(lines, axis, descending, count)
    shape = order.shape if x.ndim or not order.size else ()
    return picked(lines, axis, order).reshape(shape), convert(order, I32).reshape(shape)


@op("Sort", attributes=["axis", "descending"])
def sort(input_x: Tensor, axis: int = -1, descending: bool = False) -> Pair:
    return _first(input_x, axis, descending)


@method("sort")
def _sort_method(x: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Pair:
    """It is always stable."""
    return sort(x, dim, descending)


@op(method=True)
def argsort(
    input: Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> Tensor:
    """Equal elements keep their order even where `stable` allows any."""
    return sort(input, axis, descending)[1]


@op(method=True)
def msort(input: Tensor) -> Tensor:
    return sort(input, 0)[0]


@op(method=True)
def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> Pair:
    """Where `sorted` allows any order, whole lines keep their own, and others are sorted."""
    axis, count = -1 if dim is None else dim, integer(k, "k")
    if not sorted and input.ndim and count == input.shape[axis := axis_of(axis, input.ndim)]:
        return input.copy(), apply(core.Iota(axis, input.shape, I32))
    return _first(input, axis, largest, count)


@op("TopK", method=True, attributes=["sorted"])
def top_k(input_x: Tensor, k: int, sorted: bool = True) -> Pair:
    return topk(input_x, k, sorted=sorted)


@op("InTopK", attributes=["k"])
def intopk(x1: Tensor, x2: Tensor, k: int) -> Tensor:
    """Whether fewer than k of each row beat its target. False for a target that is not finite."""
    if x1.ndim != 2 or x2.shape != x1.shape[:1]:
        raise ShapeError(f"needs a matrix and a target for each row, got {x1._type} and {x2._type}")
    targets = integer_indices(x2).reshape(x2.size, 1)
    own = picked(x1, 1, targets)
    is_valid = (targets >= 0) & (targets < x1.shape[1]) & (own - own == 0)
    return (is_valid & (_count(x1 > own, 1) < k)).reshape(x2.shape)


def _count(flags: Tensor, axis: int) -> Tensor:
    """It keeps the axis."""
    total = apply(core.Reduce("sum", (axis,)), convert(flags, I64))
    return total.reshape((*flags.shape[:axis], 1, *flags.shape[axis + 1 :]))


def _chosen(x: Tensor, axis: int, positions: Tensor, keepdims: bool) -> Pair:
    """One element of each line."""
    shape = positions.shape if keepdims else (*x.shape[:axis], *x.shape[axis + 1 :])
    return picked(x, axis, positions).reshape(shape), positions.reshape(shape)


def _ranked(x: Tensor, axis: int, rank: int, descending: bool, keepdims: bool) -> Pair:
    lines, axis = lines_of(x, axis)
    if not 0 <= rank < lines.shape[axis]:
        raise ShapeError(f"has no element of rank {rank} among {lines.shape[axis]}")
    order = order_of(lines, axis, descending, rank + 1)
    return _chosen(lines, axis, along(order, axis, range(rank, rank + 1)), keepdims and x.ndim > 0)


@op(method=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Pair:
    return _ranked(input, dim, integer(k, "k") - 1, False, keepdim)


@primitive("NthElement")
def _nth_element(input: Tensor, n: int, *, reverse: bool = False) -> Tensor:
    return _ranked(input, axis_of(-1, input.ndim), integer(n, "n"), reverse, False)[0]


def _nonempty_lines(x: Tensor, axis: int) -> tuple[Tensor, int]:
    lines, axis = lines_of(x, axis)
    if not lines.shape[axis]:
        raise ShapeError(f"needs elements on axis {axis}, got {x._type}")
    return lines, axis


@primitive("Median")
def _median(
    x: Tensor,
    *,
    global_median: bool = False,
    axis: int = 0,
    keep_dims: bool = False,
    ignore_nan: bool = False,
) -> Pair:
    """The lower of the two middle elements. A global median has the position 0."""
    if global_median:
        if axis or keep_dims:
            raise ShapeError("takes neither 'axis' nor 'keep_dims' with 'global_median'")
        return _median(x.reshape(x.size), ignore_nan=ignore_nan)[0], full(0, I64)
    lines, axis = _nonempty_lines(x, axis)
    numbers = _count(lines == lines, axis)  # which is also the rank of the first NaN
    rank = (numbers - 1).clamp(0) // 2
    rank = rank if ignore_nan else where(numbers < lines.shape[axis], numbers, rank)
    return _chosen(lines, axis, picked(order_of(lines, axis), axis, rank), keep_dims and x.ndim > 0)


@op(method=True)
def median(input: Tensor, axis: int = -1, keepdims: bool = False) -> Pair:
    return _median(input, axis=axis, keep_dims=keepdims)


@op(method=True)
def nanmedian(input: Tensor, axis: int = -1, keepdims: bool = False) -> Pair:
    return _median(input, axis=axis, keep_dims=keepdims, ignore_nan=True)


@primitive("Quantile")
def _quantile(
    input: Tensor,
    q: Tensor | float,
    *,
    dim: int | None = None,
    keep_dims: bool = False,
    ignore_nan: bool = False,
) -> Tensor:
    """Interpolates linearly. The axis of `q`, if it has one, comes first."""
    if len(shape_of(q)) > 1:
        raise ShapeError(f"needs 'q' to be one number or a line of them, got {list(shape_of(q))}")
    require_at_hand(is_fraction, q, cause="needs 'q' in [0, 1]")
    dtype = floating(dtype_of(input))
    x, axis = _nonempty_lines(input.reshape(input.size) if dim is None else input, dim or 0)
    last, q = x.ndim - 1, convert(q, F64)
    x = moved(widened(convert(x, dtype)), axis, last)
    ordered, numbers = sort(x)[0], _count(x == x, last)
    rank = (numbers - 1).clamp(0) * q.reshape(q.size)
    if not ignore_nan:
        rank = where(numbers < x.shape[last], convert(numbers, F64), rank)
    low, high = (picked(ordered, last, convert(at, I64)) for at in (rank.floor(), rank.ceil()))
    between = low + (high - low) * convert(rank - rank.floor(), dtype_of(x))
    found = where(rank == rank.floor(), low, between)
    result = moved(where(is_fraction(q), found, math.nan), last, 0)
    is_lost = [dim is None or each == axis for each in range(input.ndim)]
    kept = [1 if lost else n for n, lost in zip(input.shape, is_lost, strict=True)]
    return convert(result, dtype).reshape((*q.shape, *(kept if keep_dims else x.shape[:last])))


@op(method=True)
def quantile(
    input: Tensor, q: Tensor | float, axis: int | None = None, keepdims: bool = False
) -> Tensor:
    return _quantile(input, q, dim=axis, keep_dims=keepdims)


@op(method=True)
def nanquantile(
    input: Tensor, q: Tensor | float, axis: int | None = None, keepdims: bool = False
) -> Tensor:
    return _quantile(input, q, dim=axis, keep_dims=keepdims, ignore_nan=True)
