"""The rules of the ops that make or move elements."""

import numpy as np

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.vocabulary import InexpressibleError
from sporec_dialects import Literal, Value, ops
from sporec_dialects.bodies import picked


def _constant(lowering: Lowering, op: ops.Constant) -> Laid:
    literal = op.value
    if literal.is_splat and literal.type.size:
        return Laid(lowering.builder.constant(literal.scalar), (), literal.type.shape)
    return Laid.of(lowering.builder.constant(literal.array()))


def _iota(lowering: Lowering, op: ops.Iota) -> Laid:
    line = np.arange(op.shape[op.axis]).astype(op.dtype)
    return Laid(lowering.builder.constant(line), (op.axis,), op.shape)


def _transpose(lowering: Lowering, op: ops.Transpose, x: Value) -> Laid:
    axes = {old: new for new, old in enumerate(op.permutation)}
    return lowering[x].relabelled(axes, op.infer(x.type).shape)


def _broadcast(lowering: Lowering, op: ops.Broadcast, x: Value) -> Laid:
    return lowering[x].relabelled(dict(enumerate(op.axes)), op.shape)


def only_adds_or_drops_ones(op: ops.Reshape, x: Value) -> bool:
    return [size for size in x.shape if size != 1] == [size for size in op.shape if size != 1]


def _reshape(lowering: Lowering, op: ops.Reshape, x: Value) -> Laid:
    laid = lowering[x]
    if only_adds_or_drops_ones(op, x):
        old, new = ([a for a, n in enumerate(shape) if n != 1] for shape in (x.shape, op.shape))
        return laid.relabelled(dict(zip(old, new, strict=True)), op.shape)
    if not laid.held:
        return laid.relabelled({}, op.shape)
    return Laid.of(laid.whole().reshape(op.shape))


def _slice(lowering: Lowering, op: ops.Slice, x: Value) -> Laid:
    laid = lowering[x]
    held, var = laid.held, laid.var
    ranges = tuple(
        range(op.starts[a], op.starts[a] + op.steps[a] * op.shape[a], op.steps[a])
        if a is not None and a in held
        else range(1)
        for a in laid.frame
    )
    forward = tuple(cut if cut.step > 0 else cut[::-1] for cut in ranges)
    if forward != tuple(map(range, var.shape)):
        var = var.step("Slice", [*map(len, ranges)], ranges=forward)
    if axes := tuple(at for at, cut in enumerate(ranges) if cut != forward[at]):
        var = var.step("Flip", var.shape, axes=axes)
    return Laid(var, laid.frame, op.shape)


def _pad(lowering: Lowering, op: ops.Pad, x: Value) -> Laid:
    if any(op.gaps):
        raise InexpressibleError
    order, fill = lowering[x].order, lowering.builder.constant(op.fill.scalar)
    shape, low, high = (tuple(picked(n, order)) for n in (op.infer(x.type).shape, op.low, op.high))
    return Laid.of(lowering[x].whole(order).step("Pad", shape, fill, low=low, high=high), order)


def _pad_with_gaps(lowering: Lowering, op: ops.Pad, x: Value) -> Value:
    """Along each axis, every element becomes a row that is padded at its end."""
    if not any(op.gaps):
        raise InexpressibleError
    for axis, gap in enumerate(op.gaps):
        before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        if gap:
            high = (*[0] * len(before), 0, gap, *[0] * len(after))
            rows = ops.pad(
                x.reshape(*before, size, 1, *after), (0,) * len(high), high, op.fill.scalar
            )
            x = along(
                rows.reshape(*before, size * (gap + 1), *after), axis, 0, size * (gap + 1) - gap
            )
    return ops.pad(x, op.low, op.high, op.fill.scalar)


def _pad_by_joining(lowering: Lowering, op: ops.Pad, x: Value) -> Value:
    for axis, ends in enumerate(zip(op.low, op.high, strict=True)):
        shapes = ((*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in ends)
        low, high = (ops.Constant(Literal.splat(op.fill.scalar, x.dtype, n))() for n in shapes)
        x = ops.Concat(axis)(low, x, high) if any(ends) else x
    return x


def along(x: Value, axis: int, start: int, end: int) -> Value:
    """The slice between those positions of one axis."""
    starts = tuple(start if a == axis else 0 for a in range(x.type.rank))
    shape = (*x.shape[:axis], end - start, *x.shape[axis + 1 :])
    return ops.Slice(starts, (1,) * x.type.rank, shape)(x)


def _concat(lowering: Lowering, op: ops.Concat, *parts: Value) -> Laid:
    laid = [lowering[x] for x in parts if x.type.size]
    if len(laid) == 1:
        return laid[0]
    order = max(laid, key=lambda x: x.var.type.size).order
    first, *others = (x.whole(order) for x in laid)
    shape = picked(op.infer(*(x.type for x in parts)).shape, order)
    return Laid.of(first.step("Concat", shape, *others, axis=order.index(op.axis)), order)


RULES: Rules = {
    ops.Constant: [_constant],
    ops.Iota: [_iota],
    ops.Transpose: [_transpose],
    ops.Broadcast: [_broadcast],
    ops.Reshape: [_reshape],
    ops.Slice: [_slice],
    ops.Pad: [_pad, _pad_with_gaps, _pad_by_joining],
    ops.Concat: [_concat],
    **{kind: [lambda lowering, op, x: x] for kind in (ops.Materialize, ops.Afresh)},
}
