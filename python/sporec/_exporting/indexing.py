"""The rules of the ops that read or write at positions."""

import math
from typing import Any

import numpy as np

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.moving import along
from sporec._exporting.reducing import with_nans
from sporec._exporting.vocabulary import Var
from sporec_dialects import Literal, Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.op import View
from sporec_dialects.ops.fake_quant import clamped
from sporec_dialects.tensors import BOOL, I64, Ints

_ANY = (-(2**63), 2**63 - 1)
_COMBINED: dict[type, Any] = {ops.Add: int.__add__, ops.Maximum: max, ops.Minimum: min}
_DEEPEST = 8  # ops that are looked through for an index's bounds


def _bounds(x: Value, depth: int = _DEEPEST) -> tuple[int, int]:
    """The least and the greatest that an int64 value can hold."""
    op, found = x.op, _ANY
    if x.literal:
        values = x.literal.scalar if x.literal.is_splat else x.literal.array()
        found = int(values.min()), int(values.max())
    elif isinstance(op, ops.InRange):
        found = 0, op.size - 1
    elif isinstance(op, ops.Iota | ops.ArgSort):
        found = 0, (x.operands or [x])[0].shape[op.axis] - 1
    elif depth and isinstance(op, View):
        found = _bounds(x.operands[0], depth - 1)
    elif depth and type(op) in _COMBINED:
        ends = (_bounds(each, depth - 1) for each in x.operands)
        low, high = map(_COMBINED[type(op)], *ends)
        found = low, high
    return found if _ANY[0] <= found[0] <= found[1] <= _ANY[1] else _ANY


def _is_within(indices: Value, size: int) -> bool:
    low, high = _bounds(indices)
    return low >= 0 and high < size


def _rows_of(indices: Value, leading: Ints, size: int) -> Value:
    """The same positions in a table whose batch axes are joined with the indexed one."""
    if not leading:
        return indices
    starts = ops.Constant(Literal.of(np.arange(math.prod(leading)).reshape(leading) * size))()
    return indices + starts.broadcast(range(len(leading)), indices.shape)


def _gather(lowering: Lowering, op: ops.Gather, x: Value, indices: Value) -> Laid | Value:
    leading, size, row = x.shape[: op.batch], x.shape[op.batch], x.shape[op.batch + 1 :]
    if not _is_within(indices, size):
        safe = clamped(indices, 0, size - 1)
        found = op(x, safe)
        return safe.equals(indices).broadcast(range(indices.type.rank), found.shape).where(found, 0)
    if leading:
        x, indices = x.reshape(math.prod(leading) * size, *row), _rows_of(indices, leading, size)
    elif isinstance(indices.op, ops.InRange) and indices.op.size == size:
        (indices,) = indices.operands  # the step wraps and checks them itself
    order, rank = lowering[x].order, indices.type.rank
    frame = [new for old in order for new in ([old + rank - 1] if old else range(rank))]
    shape = [(*indices.shape, *row)[axis] for axis in frame]
    table, at = lowering[x].whole(order), lowering[indices].whole()
    return Laid.of(table.step("Gather", shape, at, axis=order.index(0)), frame)


def _scatter(
    lowering: Lowering, op: ops.Scatter, x: Value, indices: Value, updates: Value
) -> Laid | Value:
    if not indices.type.size:
        return x
    leading, size, row = x.shape[: op.batch], x.shape[op.batch], x.shape[op.batch + 1 :]
    height, count = math.prod(leading) * size, indices.type.size
    table, rows = x.reshape(height, *row), updates.reshape(count, *row)
    at = _rows_of(indices, leading, size)
    if not _is_within(indices, size):  # the strays go to one more row
        at = clamped(indices, 0, size - 1).equals(indices).where(at, height)
        longer = ops.pad(table, (0,) * table.type.rank, (1, *[0] * len(row)))
        done = ops.Scatter(op.kind)(longer, clamped(at, 0, height).reshape(count), rows)
        return along(done, 0, 0, height).reshape(*x.shape)
    at = at.reshape(count)
    if op.kind == "set" and count > math.prod(leading):
        return _last_set(table, at, rows).reshape(*x.shape)
    kind = {"sum": "max", "prod": "min"}.get(op.kind, op.kind) if x.dtype == BOOL else op.kind

    def scattered(kind: str, old: Var, new: Var) -> Var:
        return old.step(f"Scatter{kind.title()}", old.shape, lowering[at].whole(), new)

    var = with_nans(scattered, kind, lowering[table].whole(), lowering[rows].whole())
    return Laid.of(var.reshape(x.shape))


def _last_set(table: Value, at: Value, rows: Value) -> Value:
    """The formats leave open which of several updates of a row wins."""
    nobody = ops.Constant(Literal.splat(-1, I64, table.shape[:1]))()
    last = ops.Scatter("max")(nobody, at, ops.Iota(0, at.shape, I64)())
    new = ops.Gather()(rows, clamped(last, 0, at.type.size - 1))
    return (last < 0).broadcast([0], table.shape).where(table, new)


def _positions(op: ops.Windows | ops.OverlapAdd, axis: int, count: int) -> Value:
    """What each tap of each window sees along one spatial axis."""
    starts, taps = np.arange(count) * op.strides[axis], np.arange(op.sizes[axis])
    return ops.Constant(Literal.of(starts[:, None] + taps * op.dilations[axis]))()


def _windows(lowering: Lowering, op: ops.Windows, x: Value) -> Value:
    counts = op.infer(x.type).shape[1:]
    for axis in range(rank := len(op.sizes)):
        seen = ops.Gather()(with_axis_moved(x, 1 + axis, 0), _positions(op, axis, counts[axis]))
        x = with_axis_moved(with_axis_moved(seen, 1, 1 + rank + axis), 0, 1 + axis)
    return x


def _overlap_add(lowering: Lowering, op: ops.OverlapAdd, x: Value) -> Value:
    for axis in reversed(range(rank := len(op.sizes))):
        seen = with_axis_moved(with_axis_moved(x, 1 + axis, 0), 1 + rank + axis, 1)
        zeros = ops.Constant(Literal.splat(0, x.dtype, (op.shape[1 + axis], *seen.shape[2:])))()
        total = ops.Scatter("sum")(zeros, _positions(op, axis, seen.shape[0]), seen)
        x = with_axis_moved(total, 0, 1 + axis)
    return x


RULES: Rules = {
    ops.Gather: [_gather],
    ops.Scatter: [_scatter],
    ops.Windows: [_windows],
    ops.OverlapAdd: [_overlap_add],
}
