"""Rewrites a function, before fusion, into the forms that the CPU runs well."""

import math

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.ops.matmul import swapped
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import compute_dtype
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
from sporec_passes.target import Target
from sporec_passes.targets.chunks import in_chunks
from sporec_passes.targets.cpu.dots import dot_for
from sporec_passes.targets.cpu.integers import with_native_integers
from sporec_passes.targets.cpu.tiling import COPY, TRANSPOSE, panel_width, step_cycles, tile_rows
from sporec_passes.targets.products import as_reduction, by_parts, with_products
from sporec_passes.winograd import winograd

_NARROW = 4  # rows or columns, below which a register tile would be mostly empty
_MANY_ROWS = 384  # for which threads would pack the right operand too often
_GATHER = 8  # cycles to pack an element that takes divisions to find
_DEPTH_PARTS, _SHORTEST_PART = 16, 256
_CHUNK_ELEMENTS, _FEWEST_ROWS = 16384, 32


def prepared(function: Function, target: Target) -> Function:
    function = with_native_integers(function, target)
    function = simplify(decompose(winograd(function) if target.winograd else function))
    function = _pack_matmuls(fold_scales(sink_rearrangements(function)), target)
    return _split_reductions(simplify(sink_rearrangements(function)))


def tile_limits(target: Target) -> Limits:
    """The counts ignore the threads, so that results do not depend on them."""
    cache = target.l2_bytes
    return Limits(12, 24, smallest_chain=cache // 2, ideal_tile=cache // 2, largest_tile=8 * cache)


def _pack_matmuls(function: Function, target: Target) -> Function:
    steady, arranged = steady_values(function), arrangements(function)

    def product(node: Node, op: ops.MatMul, lhs: Value, rhs: Value) -> Value:
        is_lhs_steady, is_rhs_steady = (x in steady for x in node.operands)
        batch, rows, _, columns = map(len, op.shapes(lhs.shape, rhs.shape))
        minor = minor_axis(arranged.get(node.result, node.result), node.result)
        left, right = swapped(rhs, batch, op.depth), swapped(lhs, batch, rows)
        plain = _cycles(op, lhs, rhs, is_rhs_steady, minor in range(batch, batch + rows), target)
        turned = _cycles(op, left, right, is_lhs_steady, minor >= batch + rows, target)
        if turned < plain and not is_rhs_steady and lhs.dtype == rhs.dtype:
            return swapped(_product(op, left, right, is_lhs_steady, target), batch, columns)
        return _product(op, lhs, rhs, is_rhs_steady, target)

    return with_products(function, steady, product)


def _cycles(
    op: ops.MatMul, lhs: Value, rhs: Value, is_steady: bool, is_transposed: bool, target: Target
) -> float:
    """For one matrix of the batch, given whether its result is then transposed."""
    shapes = op.shapes(lhs.shape, rhs.shape)
    _, rows, depth, columns = map(math.prod, shapes)
    turning = rows * columns * TRANSPOSE * is_transposed
    if _is_narrow(op, lhs, rhs):
        return rows * depth * (columns / target.lanes(lhs.dtype) + 0.1) + turning
    width = panel_width(columns, lhs.dtype, target)
    height = min(tile_rows(width, lhs.dtype, target), rows)
    step = step_cycles(height, width // target.lanes(lhs.dtype)) * rows / height
    cycles = depth * -(-columns // width) * step + turning
    if viewed_axis(lhs) < len(shapes.batch + shapes.rows):
        cycles += rows * depth * COPY
    if not is_steady:
        first = op.batch + op.depth
        packing = COPY if viewed_axis(rhs) >= first else TRANSPOSE
        cycles += depth * columns * (packing if is_one_run(rhs, first) else _GATHER)
    return cycles


def _is_narrow(op: ops.MatMul, lhs: Value, rhs: Value) -> bool:
    """Whether a tile would be mostly empty, and another axis can fill the vectors of a sum."""
    batch, _, depth, columns = op.shapes(lhs.shape, rhs.shape)
    count, nearest = math.prod(columns), viewed_axis(lhs)
    is_long = lhs.type.rank > 0 and lhs.shape[nearest] >= (8 if nearest < len(batch) else 32)
    return count == 1 or math.prod(depth) == 1 or (count < _NARROW and is_long)


def _product(op: ops.MatMul, lhs: Value, rhs: Value, is_steady: bool, target: Target) -> Value:
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    count, shape = math.prod(columns), batch + rows + columns
    rhs = rhs.reshape(*batch, *depth, count)
    if _is_narrow(op, lhs, rhs):
        return as_reduction(op, lhs, rhs, is_steady).reshape(*shape)
    is_transformed = isinstance(rhs.op, ops.Mix) and op.depth == 1  # and so stored for this alone
    if is_steady or is_transformed or math.prod(rows) > _MANY_ROWS:
        dot = dot_for(lhs.dtype, rhs.dtype, op.infer(lhs.type, rhs.type).dtype, target)
        return op(lhs, _in_panels(rhs, op.batch, dot.products if dot else 1, target)).reshape(
            *shape
        )
    return _by_parts(op, lhs, rhs).reshape(*shape)


def _in_panels(rhs: Value, batch: int, word: int, target: Target) -> Value:
    """The same elements, as views of [*batch, panel, *depth, lane], with a `word` in each lane."""
    *leading, count = rhs.shape
    width, outer = panel_width(count, rhs.dtype, target), len(leading)
    panels = -(-count // width)
    padded = pad(rhs, (0,) * (outer + 1), (0,) * outer + (panels * width - count,))
    if word > 1 and leading[-1] % word == 0:
        split = padded.reshape(*leading[:-1], leading[-1] // word, word, panels, width)
        order = ops.Transpose((*range(batch), outer + 1, *range(batch, outer), outer + 2, outer))
    else:
        split = padded.reshape(*leading, panels, width)
        order = ops.Transpose((*range(batch), outer, *range(batch, outer), outer + 1))
    packed = ops.Materialize()(order(split))
    whole = order.inverse(split.type)(packed).reshape(*padded.shape)
    return ops.Slice((0,) * (outer + 1), (1,) * (outer + 1), rhs.shape)(whole)


def _by_parts(op: ops.MatMul, lhs: Value, rhs: Value) -> Value:
    """Cuts a long depth into parts if the result is small, so that threads share the reading."""
    _, m, k, n = map(math.prod, op.shapes(lhs.shape, rhs.shape))
    most = min(_DEPTH_PARTS, k // _SHORTEST_PART, k * (m + n) // (8 * m * n))
    is_wide = lhs.dtype == compute_dtype(lhs.dtype)
    return (by_parts(op, lhs, rhs, 4, most) if is_wide else None) or op(lhs, rhs)


def _split_reductions(function: Function) -> Function:
    """Only leading axes: any other reduction has work for every thread as it is."""

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if not isinstance(op, ops.Reduce) or op.axes != tuple(range(len(op.axes))):
            return op(*operands)
        (x,), ideal = operands, max(_CHUNK_ELEMENTS // node.result.type.size, _FEWEST_ROWS)
        return op(x) if math.prod(op.extents(x.type)) < 4 * ideal else in_chunks(op, x, ideal)

    return rewritten(function, rule)
