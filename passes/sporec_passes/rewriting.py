"""Visits and rebuilds a function together with all the bodies within it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from types import UnionType

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.op import Composite, Region


def all_bodies(function: Function) -> Iterator[Function]:
    yield function
    for node in function.nodes():
        for body in node.op.bodies if isinstance(node.op, Region) else ():
            yield from all_bodies(body)


def all_nodes(function: Function) -> list[Node]:
    return [node for body in all_bodies(function) for node in body.nodes()]


def uses_in(body: Function) -> Counter[Value]:
    """How often each value is an operand or a result."""
    return Counter([*body.results, *(x for node in body.nodes() for x in node.operands)])


def rewritten(
    function: Function,
    rule: Callable[[Node, list[Value]], Value],
    only_with: type[Op] | UnionType = Op,
) -> Function:
    """Rebuilds the function and all bodies within. `rule` sees only ops with one result."""
    if not any(isinstance(n.op, only_with) for n in all_nodes(function)):
        return function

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
