"""Rewrites the ops whose elements come in an order, so that many threads can share them."""

import math

from sporec_dialects import Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import FLOATS, compute_dtype
from sporec_passes.targets.gpu.lines import LONGEST_SORT

_PIECE, _MANY_LINES = 64, 4096  # a running total is cut into pieces unless lines are many


def _leading(x: Value, count: int) -> Value:
    """The start of each line along the last axis."""
    return ops.Slice((0,) * x.type.rank, (1,) * x.type.rank, (*x.shape[:-1], count))(x)


def _in_pieces(x: Value, size: int, fill: float) -> Value:
    none = (0,) * x.type.rank
    x = pad(x, none, (*none[1:], -x.shape[-1] % size), fill)
    return x.reshape(*x.shape[:-1], x.shape[-1] // size, size)


def _joined(pieces: Value, length: int) -> Value:
    return _leading(pieces.reshape(*pieces.shape[:-2], math.prod(pieces.shape[-2:])), length)


def sorted_order(op: ops.ArgSort, x: Value) -> Value:
    """Blocks sort pieces of a long line, which are then merged two at a time."""
    last, length = x.type.rank - 1, x.shape[op.axis]
    if length <= LONGEST_SORT:
        return op(x)
    x = with_axis_moved(x, op.axis, last)
    fill = (ops.Maximum() if op.descending else ops.Minimum()).identity(x.dtype)
    fill = math.nan if x.dtype in FLOATS and not op.descending else fill
    pieces = _in_pieces(x, LONGEST_SORT, fill)
    order = ops.ArgSort(last + 1, op.descending, LONGEST_SORT)(pieces)
    order += ops.Iota(last, order.shape, order.dtype)() * LONGEST_SORT
    order, run = _joined(order, length), LONGEST_SORT
    while run < length:
        merged = ops.MergeOrder(last, op.descending, length, run)(ops.Gather(last)(x, order))
        order, run = ops.Gather(last)(order, merged), 2 * run
    return with_axis_moved(_leading(order, op.count), last, op.axis)


def grouped_scatter(op: ops.Scatter, x: Value, indices: Value, updates: Value) -> Value:
    """A stable sort brings each row's updates together, and keeps their order."""
    batch, row = x.shape[: op.batch], x.shape[op.batch + 1 :]
    count = math.prod(indices.shape[op.batch :])
    indices, updates = indices.reshape(*batch, count), updates.reshape(*batch, count, *row)
    if count > 1:
        order = sorted_order(ops.ArgSort(op.batch, False, count), indices)
        indices, updates = (ops.Gather(op.batch)(each, order) for each in (indices, updates))
    return ops.Scatter(op.kind, op.batch, is_grouped=True)(x, indices, updates)


def running_total(op: ops.Cumulative, x: Value) -> Value:
    """Threads take pieces of a long line, and each piece is then joined to all before it."""
    last, length = x.type.rank - 1, x.shape[op.axis]
    is_exact = op.kind != "prod" or x.dtype not in FLOATS  # a piece's product may overflow alone
    if length <= 4 * _PIECE or x.type.size >= _MANY_LINES * length or not is_exact:
        return op(x)
    wide = with_axis_moved(x, op.axis, last).cast(compute_dtype(x.dtype))
    identity, rank = op.initial(wide.dtype), last + 2
    own = ops.Cumulative(last + 1, op.reverse, op.kind)(_in_pieces(wide, _PIECE, identity))
    start = (0,) * (rank - 1) + (0 if op.reverse else _PIECE - 1,)
    ends = ops.Slice(start, (1,) * rank, (*own.shape[:-1], 1))(own).reshape(*own.shape[:-1])
    outer = ops.Cumulative(last, op.reverse, op.kind)
    before = outer.previous(running_total(outer, ends), identity)
    total = op.combiner(before.broadcast(range(rank - 1), own.shape), own)
    return with_axis_moved(_joined(total, length), last, op.axis).cast(x.dtype)
