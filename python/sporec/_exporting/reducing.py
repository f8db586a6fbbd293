"""The rules of the ops that combine or order the elements along axes."""

import math
from collections.abc import Callable

import numpy as np

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.moving import along
from sporec._exporting.vocabulary import InexpressibleError, Var
from sporec_dialects import Literal, TensorType, Value, ops
from sporec_dialects.bodies import picked, traced
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.tensors import FLOATS, I64, U64, Ints, compute_dtype

_MOST_PAIRS = 2**24


def with_nans(combine: Callable[..., Var], kind: str, *operands: Var) -> Var:
    """`combine(kind, *operands)`. The runtimes' extremes may skip a NaN, where ours give it."""
    result = combine(kind, *operands)
    if kind not in ("max", "min") or result.dtype not in FLOATS:
        return result
    return combine("max", *map(Var.is_nan, operands)).where(result.like(math.nan), result)


def reduced(x: Laid, kind: str, axes: Ints) -> Laid:
    """The tensor keeps the reduced axes, ready to be broadcast along them."""
    order, kept = x.order, [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = [1 if axis in axes else x.shape[axis] for axis in order]
    places = tuple(sorted(map(order.index, axes)))
    var = with_nans(
        lambda kind, y: y.step(f"Reduce{kind.title()}", shape, axes=places), kind, x.whole(order)
    )
    frame = tuple(None if axis in axes else kept.index(axis) for axis in order)
    return Laid(var, frame, tuple(picked(x.shape, kept)))


def _reduce(lowering: Lowering, op: ops.Reduce, x: Value) -> Laid | Value:
    return reduced(lowering[x], op.kind, op.axes) if op.axes else x


def _by_halves(lowering: Lowering, op: ops.Reduce, x: Value) -> Value:
    shape = op.infer(x.type).shape
    kept = [axis for axis in range(x.type.rank) if axis not in op.axes]
    rows = x.transpose(*op.axes, *kept).reshape(math.prod(op.extents(x.type)), math.prod(shape))
    rows = rows.cast(compute_dtype(x.dtype))
    while (count := rows.shape[0]) > 1:
        half = -(-count // 2)
        rows = ops.pad(rows, (0, 0), (count % 2, 0), op.combiner.identity(rows.dtype))
        rows = op.combiner(along(rows, 0, 0, half), along(rows, 0, half, 2 * half))
    return rows.cast(x.dtype).reshape(*shape)


def _running_sum(lowering: Lowering, op: ops.Cumulative, x: Value) -> Laid:
    if op.kind != "sum":
        raise InexpressibleError
    order = lowering[x].order
    var = lowering[x].whole(order)
    total = var.step("CumSum", var.shape, axis=order.index(op.axis), reverse=op.reverse)
    return Laid.of(total, order)


def _by_doubling(lowering: Lowering, op: ops.Cumulative, x: Value) -> Value:
    """Each round joins every element with the one that lies twice as far back as in the last."""
    total, length = x.cast(compute_dtype(x.dtype)), x.shape[op.axis]
    for reach in (1 << turn for turn in range((length - 1).bit_length())):
        own, other = along(total, op.axis, reach, length), along(total, op.axis, 0, length - reach)
        start = length - reach if op.reverse else 0
        parts = along(total, op.axis, start, start + reach), op.combiner(other, own)
        total = ops.Concat(op.axis)(*(reversed(parts) if op.reverse else parts))
    return total.cast(x.dtype)


def _recurrence(lowering: Lowering, op: ops.Recurrence, factor: Value, term: Value) -> Value:
    dtype, length = compute_dtype(term.dtype), term.shape[op.axis]
    lines = [with_axis_moved(x.cast(dtype), op.axis, 0) for x in (factor, term)]
    element = TensorType(lines[0].shape[1:], dtype)
    body = traced([element] * 3, lambda xs: [xs[1] * xs[0] + xs[2]] * 2)
    count, zero = Literal.splat(length, I64), Literal.splat(0, dtype, element.shape)
    scan = ops.Scan(body, 1, 2, length, op.reverse)
    _, totals = scan.results(ops.Constant(count)(), ops.Constant(zero)(), *lines)
    return with_axis_moved(totals, 0, op.axis).cast(term.dtype)


def _ranks(key: Var, axis: int) -> Var:
    """How many in its line are below each element, which takes a comparison of every pair."""
    before, size, after = key.shape[:axis], key.shape[axis], key.shape[axis + 1 :]
    if key.type.size * size > _MOST_PAIRS:
        raise InexpressibleError
    own = key.reshape((*before, size, 1, *after))
    is_below = key.reshape((*before, 1, size, *after)) < own
    return is_below.cast(I64).step("ReduceSum", own.shape, axes=(axis + 1,)).reshape(key.shape)


def _arg_sort(lowering: Lowering, op: ops.ArgSort, x: Value) -> Laid:
    order = lowering[x].order
    key = lowering[x].whole(order)
    if x.dtype in FLOATS:  # makes room for NaN above infinity
        key = key.cast(compute_dtype(x.dtype))
        top = float(np.finfo(key.dtype).max)
        key = (key < top).where(key, key.equals(key).where(key.like(top), math.inf))
    elif x.dtype == U64:
        key = key.cast(I64) + np.iinfo(I64).min
    type_ = TensorType(tuple(picked(op.infer(x.type).shape, order)), I64)
    axis = order.index(op.axis)
    if not lowering.builder.has("ArgSort", key.dtype):
        key = _ranks(key, axis)
    positions = lowering.builder.add("ArgSort", [key], type_, axis=axis, descending=op.descending)
    return Laid.of(positions, order)


RULES: Rules = {
    ops.Reduce: [_reduce, _by_halves],
    ops.Cumulative: [_running_sum, _by_doubling],
    ops.Recurrence: [_recurrence],
    ops.ArgSort: [_arg_sort],
}
