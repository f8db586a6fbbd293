"""Reshapes matmuls and reductions, before fusion, into the forms that the CPU runs well."""

import math

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import compute_dtype
from sporec_passes.layout import (
    all_bodies,
    arrangements,
    is_one_run,
    minor_axis,
    rewritten,
    viewed_axis,
)
from sporec_passes.steadiness import steady_values
from sporec_passes.storing import tangles
from sporec_passes.target import Target
from sporec_passes.targets.cpu.dots import dot_for
from sporec_passes.targets.cpu.tiling import COPY, TRANSPOSE, panel_width, step_cycles, tile_rows

_NARROW = 4  # rows or columns, below which a register tile would be mostly empty
_MANY_ROWS = 384  # for which threads would pack the right operand too often
_GATHER = 8  # cycles to pack an element that takes divisions to find
_DEPTH_PARTS, _SHORTEST_PART = 16, 256
_CHUNK_ELEMENTS, _FEWEST_ROWS = 16384, 32


def pack_matmuls(function: Function, target: Target) -> Function:
    steady, arranged = steady_values(function), arrangements(function)
    regrouped = _regrouped(function) - steady

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.Windows) and isinstance(operands[0].op, ops.Padding | ops.Afresh):
            return op(_stored_with_border(operands[0]))
        if node.results[0] in regrouped:
            return ops.Materialize()(op(*operands))
        if not isinstance(op, ops.MatMul):
            return op(*operands)
        lhs, rhs = operands
        is_lhs_steady, is_rhs_steady = (x in steady for x in node.operands)
        if not lhs.type.size:
            return node.result.like(0)
        batch, rows, _, columns = map(len, op.shapes(lhs.shape, rhs.shape))
        minor = minor_axis(arranged.get(node.result, node.result), node.result)
        left, right = _swapped(rhs, batch, op.depth), _swapped(lhs, batch, rows)
        plain = _cycles(op, lhs, rhs, is_rhs_steady, minor in range(batch, batch + rows), target)
        swapped = _cycles(op, left, right, is_lhs_steady, minor >= batch + rows, target)
        if swapped < plain and not is_rhs_steady and lhs.dtype == rhs.dtype:
            return _swapped(_product(op, left, right, is_lhs_steady, target), batch, columns)
        return _product(op, lhs, rhs, is_rhs_steady, target)

    return rewritten(function, rule, only_with=ops.MatMul | ops.Windows)


def _regrouped(function: Function) -> set[Value]:
    """Operands that join the axes of a transposed product, as of attention's heads.

    Its kernel can store them so at no cost, and the next then needs no division to read them.
    """
    found = set()
    for node in (node for body in all_bodies(function) for node in body.nodes()):
        for x in node.operands if isinstance(node.op, ops.MatMul) else ():
            x = x.operands[0] if isinstance(x.op, ops.Transpose) else x
            if x.node and isinstance(x.op, ops.Reshape) and tangles(x.node):
                (turned,) = x.operands
                if isinstance(turned.op, ops.Transpose) and isinstance(
                    turned.operands[0].op, ops.MatMul
                ):
                    found.add(x)
    return found


def _stored_with_border(x: Value) -> Value:
    """So that the kernel which makes the image may write it into its padding."""
    if isinstance(x.op, ops.Afresh):
        return x.op(_stored_with_border(*x.operands))
    return ops.Materialize()(x) if isinstance(x.op, ops.Padding) else x


def _swapped(x: Value, batch: int, first: int) -> Value:
    """Moves the `first` axes behind the batch to the end."""
    axes = range(x.type.rank)
    return x.transpose(*axes[:batch], *axes[batch + first :], *axes[batch : batch + first])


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
        return _as_reduction(op, lhs, rhs, is_steady).reshape(*shape)
    is_transformed = isinstance(rhs.op, ops.Mix) and op.depth == 1  # and so stored for this alone
    if is_steady or is_transformed or math.prod(rows) > _MANY_ROWS:
        dot = dot_for(lhs.dtype, rhs.dtype, target)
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
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    m, k, n = map(math.prod, (rows, depth, columns))
    most = min(_DEPTH_PARTS, k // _SHORTEST_PART, k * (m + n) // (8 * m * n))
    whole = next((at for at in range(op.depth) if math.prod(depth[: at + 1]) > most), 0)
    outer = math.prod(depth[:whole])
    inner = (
        next((c for c in range(most // outer, 0, -1) if depth[whole] % c == 0), 1) if depth else 1
    )
    if outer * inner < 4 or lhs.dtype != compute_dtype(lhs.dtype):
        return op(lhs, rhs)
    parts = (*depth[:whole], inner, depth[whole] // inner, *depth[whole + 1 :])
    lhs, rhs = lhs.reshape(*batch, *rows, *parts), rhs.reshape(*batch, *parts, *columns)
    axes = range(op.batch, op.batch + whole + 1)
    for axis in axes:
        lhs = with_axis_moved(lhs, axis + len(rows), axis)
    return type(op)(axes.stop, op.depth - whole)(lhs, rhs).sum(axes)


def _as_reduction(op: ops.MatMul, lhs: Value, rhs: Value, is_steady: bool) -> Value:
    """A product and a sum, with the batch last: in a depthwise convolution it is the channels."""
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    b, m, k = len(batch), len(rows), len(depth)
    shape, dtype = depth + rows + batch + columns, op.infer(lhs.type, rhs.type).dtype
    left = lhs.transpose(*range(b + m, b + m + k), *range(b, b + m), *range(b))
    right = rhs.transpose(*range(b, b + k), *range(b), b + k)
    is_along_batch = math.prod(batch) > 1 and viewed_axis(lhs) < b
    if is_along_batch and math.prod(rows) >= _NARROW and (is_steady or viewed_axis(rhs) >= b):
        right = ops.Materialize()(right)
    left = left.broadcast(range(k + m + b), shape)
    right = right.broadcast([*range(k), *range(k + m, len(shape))], shape)
    times = ops.IntegerMul() if isinstance(op, ops.IntegerMatMul) else ops.Mul()
    if times == ops.Mul():
        left, right = (x.cast(compute_dtype(dtype)) for x in (left, right))
    if viewed_axis(lhs) >= b + m and math.prod(shape[k:]) >= _FEWEST_ROWS:
        # Each sum reads one run of memory, so there is nothing for `split_reductions` to gain.
        terms = times(_swapped(left, 0, k), _swapped(right, 0, k))
        total = terms.sum(range(len(shape) - k, len(shape))).cast(dtype)
    else:
        total = times(left, right).sum(range(k)).cast(dtype)
    return total.transpose(*range(m, m + b), *range(m), m + b)


def split_reductions(function: Function) -> Function:
    """Reduces long leading axes in chunks first: work for every thread, and a smaller error."""

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if not isinstance(op, ops.Reduce) or op.axes != tuple(range(len(op.axes))):
            return op(*operands)
        (x,) = operands
        count, kept = math.prod(op.extents(x.type)), node.result.shape
        ideal = max(_CHUNK_ELEMENTS // math.prod(kept), _FEWEST_ROWS)
        if count < 4 * ideal:
            return op(x)
        wide, sizes = x.cast(compute_dtype(x.dtype)), op.extents(x.type)
        # Chunks that keep to the axes need no division to find their elements.
        at = max(axis for axis in op.axes if math.prod(sizes[axis:]) >= ideal)
        least = -(-ideal // math.prod(sizes[at + 1 :]))
        if part := next((n for n in range(least, 4 * least) if sizes[at] % n == 0), None):
            cut = wide.reshape(*sizes[:at], sizes[at] // part, part, *x.shape[at + 1 :])
            partial = ops.Reduce(op.kind, tuple(range(at + 1, len(sizes) + 1)))(cut)
            return ops.Reduce(op.kind, tuple(range(at + 1)))(partial).cast(x.dtype)
        rows = next((n for n in range(ideal, 2 * ideal) if count % n == 0), ideal)
        chunks, none = -(-count // rows), (0,) * len(kept)
        flat = wide.reshape(count, *kept)
        flat = pad(
            flat, (0, *none), (chunks * rows - count, *none), op.combiner.identity(flat.dtype)
        )
        partial = ops.Reduce(op.kind, (1,))(flat.reshape(chunks, rows, *kept))
        return ops.Reduce(op.kind, (0,))(partial).cast(x.dtype)

    return rewritten(function, rule)
