"""Breaks composites up, and keeps tensors in the layout that they were computed in."""

from collections.abc import Callable, Sequence

from sporec_dialects import Function, Node, Value
from sporec_dialects.op import Composite, Elementwise, Rearrangement, Region


def rewritten(function: Function, rule: Callable[[Node, list[Value]], Value]) -> Function:
    """Rebuilds the function and all bodies within. `rule` sees only ops with one result."""

    def visit(node: Node, operands: list[Value]) -> Value | Sequence[Value]:
        op = node.op
        if isinstance(op, Region):
            op = op.with_bodies(*(body.rebuild(visit) for body in op.bodies))
        return op.results(*operands) if op.has_many_results else rule(node, operands)

    return function.rebuild(visit)


def decompose(function: Function) -> Function:
    def rule(node: Node, operands: list[Value]) -> Value:
        if not node.result.type.size:
            return node.result.like(0)
        op = node.op
        return op.decompose(*operands) if isinstance(op, Composite) else op(*operands)

    return rewritten(function, rule)


def unarranged(value: Value) -> Value:
    """What the value is a reshape or transpose of."""
    while isinstance(value.op, Rearrangement):
        value = value.operands[0]
    return value


def sink_rearrangements(function: Function) -> Function:
    """Moves reshapes and transposes past elementwise ops, to where they meet their inverses."""

    def recency(value: Value) -> int:
        node = unarranged(value).node
        if not node or not node.operands:
            return -1
        is_repeated = len(node.operands) == 1 and value.type.size > node.operands[0].type.size
        return -1 if is_repeated else node.serial

    def rule(node: Node, operands: list[Value]) -> Value:
        if not isinstance(node.op, Elementwise):
            return node.op(*operands)
        leader = max(operands, key=recency)  # the kernel that this op would join
        moved = []
        while recency(leader) >= 0 and isinstance(leader.op, Rearrangement):
            view, leader = leader.op, leader.operands[0]
            operands = [view.inverse(leader.type)(operand) for operand in operands]
            moved.append(view)
        result = node.op(*operands)
        for view in reversed(moved):
            result = view(result)
        return result

    return rewritten(function, rule)
