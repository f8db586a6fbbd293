"""Rewrites a function, before fusion, into the forms that a GPU runs well."""

import math
from dataclasses import replace
from functools import partial

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.ops.matmul import swapped
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import F32
from sporec_passes.layout import (
    arrangements,
    is_one_run,
    minor_axis,
    sink_rearrangements,
    viewed_axis,
)
from sporec_passes.rewriting import decompose, rewritten
from sporec_passes.scaling import fold_scales
from sporec_passes.simplify import simplify
from sporec_passes.staging import Limits
from sporec_passes.steadiness import steady_values
from sporec_passes.storing import unviewed
from sporec_passes.target import GpuTarget
from sporec_passes.targets.chunks import in_chunks
from sporec_passes.targets.gpu.cards import CARDS
from sporec_passes.targets.gpu.ordering import grouped_scatter, running_total, sorted_order
from sporec_passes.targets.gpu.streaming import with_streamed_attention
from sporec_passes.targets.products import as_reduction, by_parts, with_products

_SCHEDULE_BYTES = 32 << 10  # of shared memory, which a chain leaves to its stages' schedules
_NARROW, _TINY = 4, 64  # rows or columns, and their product, below which a tile is mostly empty
_TILE, _SHORTEST_PART = 64, 256  # by which a matmul's blocks are counted, and its depth is cut
_REUSED = 128  # reads of each element, which repay a copy in a better order
_BLOCK_TERMS, _MANY_BLOCKS = 16384, 1024  # of a reduction
_MOST_PARTS = 64  # of a concatenation, since a kernel takes a limited number of buffers


def prepared(function: Function, target: GpuTarget) -> Function:
    if target.matmul_tf32:  # before convolutions are matmuls too
        function = rewritten(function, _with_tf32, only_with=ops.MatMul)
    function = rewritten(function, partial(_convolution, target), only_with=ops.Convolution)
    function = fold_scales(sink_rearrangements(simplify(decompose(function))))
    function = _shaped_products(with_streamed_attention(function), target)
    function = rewritten(function, _shared_out)
    function = simplify(sink_rearrangements(function))
    return rewritten(function, _split_reduction, only_with=ops.Reduce)


def tile_limits(target: GpuTarget) -> Limits:
    scratch = CARDS[target.architecture].shared_bytes - _SCHEDULE_BYTES
    return Limits(16, 128, 16 << 10, ideal_tile=16 << 10, largest_tile=256 << 10, scratch=scratch)


def _with_tf32(node: Node, operands: list[Value]) -> Value:
    if isinstance(node.op, ops.MatMul) and node.result.dtype == F32:
        return replace(node.op, tf32=True)(*operands)
    return node.op(*operands)


def _convolution(target: GpuTarget, node: Node, operands: list[Value]) -> Value:
    """Pads an image of three channels, so that a pixel can be copied in one piece."""
    op = node.op
    if isinstance(op, ops.Conv) and op.groups == 1 and operands[0].shape[-1] == 3:
        (x, w), none = operands[:2], (0,) * node.result.type.rank
        operands[:2] = pad(x, none, (*none[1:], 1)), pad(w, none, (*none[2:], 1, 0))
    if target.conv_tf32 and isinstance(op, ops.Convolution):
        body = decompose(traced(types_of(operands), lambda given: [op(*given)]))
        return rewritten(body, _with_tf32).inline(operands)[0]
    return op(*operands)


def _shaped_products(function: Function, target: GpuTarget) -> Function:
    steady, arranged = steady_values(function), arrangements(function)

    def product(node: Node, op: ops.MatMul, lhs: Value, rhs: Value) -> Value:
        """Turns one whose result would be transposed, as a weight's gradient is."""
        if isinstance(op, ops.InlineMatMul | ops.SoftmaxMatMul):
            return op(lhs, rhs)
        batch, rows, _, columns = map(len, op.shapes(lhs.shape, rhs.shape))
        minor = minor_axis(arranged.get(node.result, node.result), node.result)
        are_steady, right = [x in steady for x in node.operands], swapped(lhs, batch, rows)
        if minor in range(batch, batch + rows) and is_one_run(right, batch + op.depth):
            left = swapped(rhs, batch, op.depth)
            return swapped(_product(op, left, right, are_steady[::-1], target), batch, columns)
        return _product(op, lhs, rhs, are_steady, target)

    return with_products(function, steady, product)


def _product(
    op: ops.MatMul, lhs: Value, rhs: Value, are_steady: list[bool], target: GpuTarget
) -> Value:
    batch, _, depth, _ = shapes = op.shapes(lhs.shape, rhs.shape)
    (b, m, k, n), result = map(math.prod, shapes), op.infer(lhs.type, rhs.type)
    rhs, (is_lhs_steady, is_rhs_steady) = rhs.reshape(*batch, *depth, n), are_steady
    if k == 1 or min(m, n) < _NARROW or m * n < _TINY:
        return as_reduction(op, lhs, rhs, is_rhs_steady).reshape(*result.shape)
    lhs = _in_lines(op, lhs, is_lhs_steady or n >= _REUSED)
    turned = swapped(rhs, op.batch, op.depth)
    rhs = swapped(_in_lines(op, turned, is_rhs_steady or m >= _REUSED), op.batch, 1)
    blocks = b * -(-m // _TILE) * -(-n // _TILE)
    most = min(4 * CARDS[target.architecture].processors // blocks, k // _SHORTEST_PART)
    total = by_parts(replace(op, is_partial=True), lhs, rhs, 3, max(most, 1)) or op(lhs, rhs)
    return total.cast(result.dtype).reshape(*result.shape)


def _in_lines(op: ops.MatMul, x: Value, is_reused: bool) -> Value:
    """Takes [*batch, *free, *depth]. Stores it so, unless its tiles can be copied as it lies."""
    depth = range(x.type.rank - op.depth, x.type.rank)
    fits = {max(depth, key=lambda axis: (x.shape[axis] > 1, axis))}
    if x.dtype.itemsize > 1:
        fits |= {*range(op.batch, depth.start)}
    is_repeated = unviewed(x).type.size < x.type.size
    return x if viewed_axis(x) in fits or is_repeated or not is_reused else ops.Materialize()(x)


def _shared_out(node: Node, operands: list[Value]) -> Value:
    match op := node.op:
        case ops.ArgSort():
            return sorted_order(op, *operands)
        case ops.Scatter():
            return grouped_scatter(op, *operands)
        case ops.Cumulative():
            return running_total(op, *operands)
        case ops.Concat():
            while len(operands) > _MOST_PARTS:
                runs = (operands[at:][:_MOST_PARTS] for at in range(0, len(operands), _MOST_PARTS))
                operands = [ops.Materialize()(op(*run)) for run in runs]
    return op(*operands)


def _split_reduction(node: Node, operands: list[Value]) -> Value:
    """If its points are too few to give every multiprocessor some blocks."""
    if isinstance(op := node.op, ops.Reduce) and (size := operands[0].type.size):
        (x,), points = operands, node.result.type.size
        blocks = points if viewed_axis(x) in op.axes else -(-points // 32)
        if (parts := min(size // _BLOCK_TERMS, _MANY_BLOCKS) // blocks) >= 4:
            return in_chunks(op, x, max(size // points // parts, 1))
    return op(*operands)
