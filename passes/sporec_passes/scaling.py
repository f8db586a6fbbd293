"""Folds a scale of a matmul's columns into its constant weights, as for BatchNorm in inference."""

from collections import Counter
from typing import NamedTuple

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.index import Variable
from sporec_dialects.op import View
from sporec_dialects.tensors import F32, F64
from sporec_passes.kernel import indices_of
from sporec_passes.rewriting import all_bodies, rewritten, uses_in
from sporec_passes.steadiness import steady_values


class _Affine(NamedTuple):
    """`op(lhs, rhs) + shift`, where the shift has only the batch and the columns."""

    op: ops.MatMul
    lhs: Value
    rhs: Value
    shift: Value | None = None
    is_scaled: bool = False


def fold_scales(function: Function) -> Function:
    steady, uses = steady_values(function, in_loops=False), Counter[Value]()
    for body in all_bodies(function):
        uses.update(uses_in(body))
    found: dict[Value, _Affine] = {}

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.MatMul) and node.operands[1] in steady:
            if node.result.dtype in (F32, F64) and node.result.type.size:
                found[node.result] = _Affine(op, operands[0], operands[1])
        elif isinstance(op, ops.Add | ops.Sub | ops.Mul):
            at = int(not isinstance(op, ops.Sub) and node.operands[0] not in found)
            x, other = node.operands[at], node.operands[1 - at]
            is_foldable = x in found and uses[x] == 1 and other in steady
            if is_foldable and (row := _one_row(found[x], operands[1 - at])):
                found[node.result] = affine = _applied(found[x], op, row)
                if affine.is_scaled:
                    y = affine.op(affine.lhs, affine.rhs)
                    return y + _spread(affine.shift, affine.op, y) if affine.shift else y
        return op(*operands)

    return rewritten(function, rule, only_with=ops.MatMul) if function.parameters else function


def _one_row(affine: _Affine, x: Value) -> Value | None:
    """The batch and columns of x, if its views show that all its rows are equal."""
    batch, rows, _, columns = affine.op.shapes(affine.lhs.shape, affine.rhs.shape)
    axes = list(map(Variable, x.shape))
    base, index = x, indices_of(axes)
    while isinstance(view := base.op, View):
        base, index = base.operands[0], view.source(index, base.operands[0].type)
    read = (
        () if base.literal and base.literal.is_splat else {v for i in index for v in i.variables()}
    )
    if any(axis in read for axis in axes[len(batch) : len(batch + rows)]):
        return None
    first = ops.Slice((0,) * len(axes), (1,) * len(axes), batch + (1,) * len(rows) + columns)
    return first(x).reshape(*batch, *columns)


def _applied(affine: _Affine, op: ops.Add | ops.Sub | ops.Mul, row: Value) -> _Affine:
    if not isinstance(op, ops.Mul):
        return affine._replace(shift=op(affine.shift or row.like(-0.0), row))
    rhs = affine.rhs * _spread(row, affine.op, affine.rhs)
    return affine._replace(rhs=rhs, shift=affine.shift and affine.shift * row, is_scaled=True)


def _spread(row: Value, op: ops.MatMul, like: Value) -> Value:
    """Repeats it between the batch and the columns."""
    rank = like.type.rank
    return row.broadcast(
        [*range(op.batch), *range(rank - row.type.rank + op.batch, rank)], like.shape
    )
