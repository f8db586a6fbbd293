"""Reshapes matmuls and reductions, before fusion, into the forms that the CPU runs well."""

import math

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import DType, compute_dtype
from sporec_passes.layout import rewritten
from sporec_passes.target import Target

_NARROW = 4  # columns, below which a register tile would be mostly empty
_CHUNK_ELEMENTS, _FEWEST_ROWS = 16384, 32


def panel_width(columns: int, dtype: DType, target: Target) -> int:
    """The columns of a register tile: as many vectors as leave room for six rows."""
    lanes = target.lanes(dtype)
    vectors = -(-columns // lanes)
    panels = -(-vectors // (target.registers // 8))
    return lanes * -(-vectors // panels)


def pack_matmuls(function: Function, target: Target) -> Function:
    def rule(node: Node, operands: list[Value]) -> Value:
        if not isinstance(node.op, ops.MatMul):
            return node.op(*operands)
        lhs, rhs = operands
        batch, rows, depth, columns = node.op.shapes(lhs.shape, rhs.shape)
        if not lhs.type.size:
            return node.result.like(0)
        count = math.prod(columns)
        rhs = rhs.reshape(*batch, *depth, count)
        if count < _NARROW or math.prod(depth) == 1:
            return _as_reduction(node.op, lhs, rhs).reshape(*node.result.shape)
        # The matmul reads its right operand through views of panels: [*batch, panel, *depth, lane].
        width = panel_width(count, lhs.dtype, target)
        panels, outer = -(-count // width), len(batch) + len(depth)
        padded = pad(rhs, (0,) * (outer + 1), (0,) * outer + (panels * width - count,))
        split = padded.reshape(*batch, *depth, panels, width)
        order = ops.Transpose((*range(len(batch)), outer, *range(len(batch), outer), outer + 1))
        packed = ops.Materialize()(order(split))
        whole = order.inverse(split.type)(packed).reshape(*padded.shape)
        rhs = ops.Slice((0,) * (outer + 1), (1,) * (outer + 1), rhs.shape)(whole)
        return node.op(lhs, rhs).reshape(*batch, *rows, *columns)

    return rewritten(function, rule)


def _as_reduction(op: ops.MatMul, lhs: Value, rhs: Value) -> Value:
    """A product and a sum, with the batch last: in a depthwise convolution it is the channels."""
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    b, m, k = len(batch), len(rows), len(depth)
    shape, wide = depth + rows + batch + columns, compute_dtype(lhs.dtype)
    left = lhs.transpose(*range(b + m, b + m + k), *range(b, b + m), *range(b))
    right = rhs.transpose(*range(b, b + k), *range(b), b + k)
    left = left.broadcast(range(k + m + b), shape).cast(wide)
    right = right.broadcast([*range(k), *range(k + m, len(shape))], shape).cast(wide)
    total = (left * right).sum(range(k)).cast(lhs.dtype)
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
        rows = next((n for n in range(ideal, 2 * ideal) if count % n == 0), ideal)
        chunks, none = -(-count // rows), (0,) * len(kept)
        flat = x.cast(compute_dtype(x.dtype)).reshape(count, *kept)
        flat = pad(
            flat, (0, *none), (chunks * rows - count, *none), op.combiner.identity(flat.dtype)
        )
        partial = ops.Reduce(op.kind, (1,))(flat.reshape(chunks, rows, *kept))
        return ops.Reduce(op.kind, (0,))(partial).cast(x.dtype)

    return rewritten(function, rule)
