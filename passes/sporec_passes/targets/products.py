"""Forms that every target gives its matmuls before fusion."""

import math
from collections.abc import Callable
from dataclasses import replace

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.ops.matmul import swapped
from sporec_dialects.tensors import compute_dtype
from sporec_passes.layout import viewed_axis
from sporec_passes.rewriting import all_nodes, rewritten
from sporec_passes.storing import tangles

_FEW_ROWS, _MANY_SUMS = 4, 32

Product = Callable[[Node, ops.MatMul, Value, Value], Value]


def with_products(function: Function, steady: set[Value], product: Product) -> Function:
    """`product` gives the target's form of each matmul, from its node and its new operands."""
    regrouped = _regrouped(function) - steady

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.Windows) and isinstance(operands[0].op, ops.Padding | ops.Afresh):
            return op(_stored_with_border(operands[0]))
        if node.results[0] in regrouped:
            return ops.Materialize()(op(*operands))
        if not isinstance(op, ops.MatMul):
            return op(*operands)
        return product(node, op, *operands) if operands[0].type.size else node.result.like(0)

    return rewritten(function, rule, only_with=ops.MatMul | ops.Windows)


def _regrouped(function: Function) -> set[Value]:
    """Operands that join the axes of a transposed product, as of attention's heads.

    Its kernel can store them so at no cost, and the next then needs no division to read them.
    """
    found = set()
    for node in all_nodes(function):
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


def by_parts(op: ops.MatMul, lhs: Value, rhs: Value, fewest: int, most: int) -> Value | None:
    """Cuts the depth into equal parts, if it can, and adds their products."""
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    whole = next((at for at in range(op.depth) if math.prod(depth[: at + 1]) > most), 0)
    outer = math.prod(depth[:whole])
    inner = (
        next((c for c in range(most // outer, 0, -1) if depth[whole] % c == 0), 1) if depth else 1
    )
    if outer * inner < fewest:
        return None
    parts = (*depth[:whole], inner, depth[whole] // inner, *depth[whole + 1 :])
    lhs, rhs = lhs.reshape(*batch, *rows, *parts), rhs.reshape(*batch, *parts, *columns)
    axes = range(op.batch, op.batch + whole + 1)
    for axis in axes:
        lhs = with_axis_moved(lhs, axis + len(rows), axis)
    return replace(op, batch=axes.stop, depth=op.depth - whole)(lhs, rhs).sum(axes)


def as_reduction(op: ops.MatMul, lhs: Value, rhs: Value, is_steady: bool) -> Value:
    """A product and a sum, with the batch last: in a depthwise convolution it is the channels."""
    batch, rows, depth, columns = op.shapes(lhs.shape, rhs.shape)
    b, m, k = len(batch), len(rows), len(depth)
    shape, dtype = depth + rows + batch + columns, op.infer(lhs.type, rhs.type).dtype
    left = lhs.transpose(*range(b + m, b + m + k), *range(b, b + m), *range(b))
    right = rhs.transpose(*range(b, b + k), *range(b), b + k)
    is_along_batch = math.prod(batch) > 1 and viewed_axis(lhs) < b
    if is_along_batch and math.prod(rows) >= _FEW_ROWS and (is_steady or viewed_axis(rhs) >= b):
        right = ops.Materialize()(right)
    left = left.broadcast(range(k + m + b), shape)
    right = right.broadcast([*range(k), *range(k + m, len(shape))], shape)
    times = ops.IntegerMul() if isinstance(op, ops.IntegerMatMul) else ops.Mul()
    if times == ops.Mul():
        left, right = (x.cast(compute_dtype(dtype)) for x in (left, right))
    if viewed_axis(lhs) >= b + m and math.prod(shape[k:]) >= _MANY_SUMS:
        # Each sum reads one run of memory, so chunks would gain nothing.
        terms = times(swapped(left, 0, k), swapped(right, 0, k))
        total = terms.sum(range(len(shape) - k, len(shape))).cast(dtype)
    else:
        total = times(left, right).sum(range(k)).cast(dtype)
    return total.transpose(*range(m, m + b), *range(m), m + b)
