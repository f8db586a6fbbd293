"""Finds ops that repeat others."""

from collections.abc import Callable, Hashable, Sequence

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.errors import is_on_host
from sporec_dialects.op import Region


def merge(
    function: Function, applies: Callable[[Op], bool] = lambda op: True, even_impure: bool = False
) -> Function:
    """Keeps the first of equal ops on the same operands. It does not look inside bodies.

    One that the user put on the host equals only others there.
    """
    seen: dict[object, tuple[Node, Sequence[Value]]] = {}

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (node.op.pure or even_impure) or not applies(node.op):
            return node.copy(operands)
        key: Hashable = (_meaning(node.op), *operands)
        if key in seen and is_on_host(seen[key][0].location) != is_on_host(node.location):
            key = (key, "on the other side")
        if key not in seen:
            seen[key] = node, node.copy(operands)
        return seen[key][1]

    return function.rebuild(rule)


def _meaning(op: Op) -> Hashable:
    """Equal for equal ops, even if their bodies are separate copies."""
    if not isinstance(op, Region):
        return op
    return op.name, *(_text(x) if isinstance(x, Function) else x for x in vars(op).values())


def _text(body: Function) -> Hashable:
    nodes = body.nodes()
    number = body.numbered(nodes)
    steps = tuple(
        (_meaning(x.op), is_on_host(x.location), *map(number.get, x.operands)) for x in nodes
    )
    return steps, tuple(map(number.get, body.results))
