"""Applies the ops' folds, computes small constants, and drops repeated and unused ops."""

from collections.abc import Sequence

from sporec_dialects import Function, Literal, Node, Op, Value, ops
from sporec_dialects.op import Elementwise, View

_LARGEST_FOLDED = 256  # elements


def simplify(function: Function) -> Function:
    return merge_duplicates(function.rebuild(lambda node, operands: _build(node.op, operands)))


def merge_duplicates(function: Function) -> Function:
    seen: dict[object, Sequence[Value]] = {}

    def merge(node: Node, operands: list[Value]) -> Sequence[Value]:
        key = (node.op, *operands) if node.op.pure else node
        if key not in seen:
            seen[key] = node.copy(operands)
        return seen[key]

    return function.rebuild(merge)


def _build(op: Op, operands: list[Value]) -> Value:
    return _constant(op, operands) or _before_broadcast(op, operands) or op(*operands)


def _is_splat(value: Value) -> bool:
    return value.literal is not None and value.literal.is_splat


def _constant(op: Op, operands: list[Value]) -> Value | None:
    literals = [operand.literal for operand in operands if operand.literal]
    if not operands or len(literals) < len(operands):
        return None
    if isinstance(op, ops.Materialize):  # kernels rely on its layout: a matmul reads the padding
        return None
    result = op.infer(*(operand.type for operand in operands))
    if all(map(_is_splat, operands)) and isinstance(op, Elementwise | View):
        scalars = [literal.scalar.reshape(1) for literal in literals]
        scalar = op.run(*scalars) if isinstance(op, Elementwise) else scalars[0]
        return ops.Constant(Literal(result, scalar.tobytes()))()
    if max(result.size, *(operand.type.size for operand in operands)) <= _LARGEST_FOLDED:
        return ops.Constant(Literal.of(op.run(*(literal.array() for literal in literals))))()
    return None


def _before_broadcast(op: Op, operands: list[Value]) -> Value | None:
    """An elementwise op on equal broadcasts is done once, on what they repeat."""
    varying = [operand for operand in operands if not _is_splat(operand)]
    if not isinstance(op, Elementwise) or not varying:
        return None
    broadcast = varying[0].op
    if not isinstance(broadcast, ops.Broadcast) or any(v.op != broadcast for v in varying):
        return None
    shape = varying[0].operands[0].shape
    small = [
        ops.Constant(Literal(x.type._replace(shape=shape), x.literal.data))()
        if x.literal
        else x.operands[0]
        for x in operands
    ]
    return broadcast(op(*small)) if all(x.shape == shape for x in small) else None
