"""Finds ops that repeat others."""

from collections.abc import Callable, Hashable, Sequence

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.op import Region


def merge(
    function: Function, applies: Callable[[Op], bool] = lambda op: True, even_impure: bool = False
) -> Function:
    """Keeps the first of equal ops on the same operands. It does not look inside bodies."""
    seen: dict[object, Sequence[Value]] = {}

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (node.op.pure or even_impure) or not applies(node.op):
            return node.copy(operands)
        key = (_meaning(node.op), *operands)
        if key not in seen:
            seen[key] = node.copy(operands)
        return seen[key]

    return function.rebuild(rule)


def _meaning(op: Op) -> Hashable:
    """Equal for equal ops, even if their bodies are separate copies."""
    if not isinstance(op, Region):
        return op
    return op.name, *(_text(x) if isinstance(x, Function) else x for x in vars(op).values())


def _text(body: Function) -> Hashable:
    nodes = body.nodes()
    number = body.numbered(nodes)
    steps = tuple((_meaning(node.op), *map(number.get, node.operands)) for node in nodes)
    return steps, tuple(map(number.get, body.results))
