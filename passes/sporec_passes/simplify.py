"""Applies the ops' folds, computes small constants, and drops repeated and unused ops."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Literal, Node, Op, Value, ops
from sporec_dialects.op import Elementwise, View
from sporec_dialects.regions import Caller
from sporec_passes.merging import merge
from sporec_passes.prune import prune

_LARGEST_FOLDED = 256  # elements


def simplify(function: Function) -> Function:
    return prune(_simplified(function, function.arguments))


def merge_duplicates(function: Function) -> Function:
    return merge(function.map_bodies(merge))


def _simplified(body: Function, stand_ins: Sequence[Value]) -> Function:
    """The body with other values in place of its arguments, which it still takes."""
    if any(isinstance(node.op, Caller) for node in body.nodes()):
        body = merge(body)  # so that equal captures are one value
    return merge(replace(body, results=body.replay(stand_ins, _build)))


def _build(node: Node, operands: list[Value]) -> Sequence[Value]:
    op = node.op
    if isinstance(op, Caller):
        return _caller(op, operands)
    if op.has_many_results:
        return node.copy(operands)
    return [simplest(op, *operands)]


def simplest(op: Op, *operands: Value) -> Value:
    """The op's result, folded as the pass would fold it."""
    return _constant(op, operands) or _before_broadcast(op, operands) or op(*operands)


def _caller(op: Caller, operands: list[Value]) -> Sequence[Value]:
    """Leaves the operands and results that it makes unused to `prune`."""
    if chosen := op.chosen(*operands):
        return chosen.replay(operands[op.controls :], _build)
    while True:
        op = op.with_bodies(*(_simplified(b, _stand_ins(op, b, operands)) for b in op.bodies))
        if not (hoisted := op.hoisted(*operands)):
            break
        op, operands = hoisted
    pairs = zip(op.shortcuts(*operands), op.results(*operands), strict=True)
    return [known or result for known, result in pairs]


def _stand_ins(op: Caller, body: Function, operands: Sequence[Value]) -> list[Value]:
    """The arguments, but a new constant for a captured one, and the first of equal captures."""
    first, found = op.first_captured, {}
    captured = operands[op.controls + first :]
    for argument, x in zip(body.arguments[first:], captured, strict=True):
        if x not in found:
            # A large constant folds nothing, and would be stored once for each body.
            is_small = _is_splat(x) or x.type.size <= _LARGEST_FOLDED
            found[x] = ops.Constant(x.literal)() if x.literal and is_small else argument
    return [*body.arguments[:first], *(found[x] for x in captured)]


def _is_splat(value: Value) -> bool:
    return value.literal is not None and value.literal.is_splat


def _constant(op: Op, operands: Sequence[Value]) -> Value | None:
    literals = [operand.literal for operand in operands if operand.literal]
    if not operands or len(literals) < len(operands) or not op.may_be_precomputed:
        return None
    result = op.infer(*(operand.type for operand in operands))
    if all(map(_is_splat, operands)) and isinstance(op, Elementwise | View):
        scalars = [literal.scalar.reshape(1) for literal in literals]
        scalar = op.run(*scalars) if isinstance(op, Elementwise) else scalars[0]
        return ops.Constant(Literal(result, scalar.tobytes()))()
    if max(result.size, *(operand.type.size for operand in operands)) <= _LARGEST_FOLDED:
        # A bad index is an error only if the op runs, and it may be in a branch that is not taken.
        with contextlib.suppress(IndexError):
            return ops.Constant(Literal.of(op.run(*(literal.array() for literal in literals))))()
    return None


def _before_broadcast(op: Op, operands: Sequence[Value]) -> Value | None:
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
