"""Takes values from the ops that compute them together with their tangents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Value


def superseded(function: Function, twins: Mapping[Node, Sequence[Value]]) -> Function:
    """Replaces a node's results with their twins, wherever those are computed anyway.

    A twin is made later than its node, so the nodes are sorted again. If a tangent was made from
    the very value that it belongs to, there is no such order, and both ops stay.
    """
    nodes = function.nodes() if twins else []
    live = set(nodes)
    same = {
        old: new
        for node in nodes
        if node in twins and twins[node][0].node in live
        for old, new in zip(node.results, twins[node], strict=True)
    }
    if not same:
        return function

    def latest(value: Value) -> Value:
        while value in same:
            value = same[value]
        return value

    def makers(values: Sequence[Value]) -> Iterator[Node]:
        return (maker for value in values if (maker := latest(value).node))

    new = {argument: argument for argument in function.arguments}
    started: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [
        (None, makers([n.results[0] for n in nodes]))
    ]
    while stack:
        node, inputs = stack[-1]
        if waiting := next((each for each in inputs if each.results[0] not in new), None):
            if waiting in started:
                return function
            started.add(waiting)
            stack.append((waiting, makers(waiting.operands)))
            continue
        stack.pop()
        if node:
            copies = node.copy([new[latest(x)] for x in node.operands])
            new.update(zip(node.results, copies, strict=True))
    return replace(function, results=[new[latest(result)] for result in function.results])
