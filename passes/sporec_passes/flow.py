"""Which operands each result of an op depends on, seen through its bodies."""

from collections.abc import Iterable, Sequence

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.graph import nodes_behind
from sporec_dialects.regions import Caller
from sporec_dialects.rules import Sources
from sporec_dialects.tensors import FLOATS, INTEGERS, NUMBERS

_FOLLOWERS = dict.fromkeys(FLOATS, FLOATS) | dict.fromkeys(INTEGERS, NUMBERS)


def nodes_between(starts: Iterable[Value], ends: Iterable[Value]) -> list[Node]:
    """The nodes behind the ends, short of those too early to depend on a start."""
    first = min((start.node.serial if start.node else -1 for start in starts), default=-1)
    return nodes_behind(ends, lambda value: value.node is not None and value.node.serial < first)


class Flow:
    """Each body is read once, so the fixed points of nested loops do not multiply."""

    def __init__(self) -> None:
        self._known: dict[Op, Sources] = {}

    def sources(self, node: Node) -> Sources:
        op = node.op
        if not isinstance(op, Caller):
            return [range(len(node.operands))] * len(node.results)
        if op not in self._known:
            self._known[op] = op.sources(self._of_body)
        return self._known[op]

    def _of_body(self, body: Function) -> Sources:
        found = {argument: {position} for position, argument in enumerate(body.arguments)}
        for node in body.nodes():
            for result, sources in zip(node.results, self.sources(node), strict=True):
                found[result] = set().union(*(found[node.operands[at]] for at in sources))
        return [found[result] for result in body.results]

    def reached(self, nodes: Sequence[Node], starts: Iterable[Value]) -> set[Value]:
        """The starts, and the nodes' results that depend on them."""
        found = set(starts)
        for node in nodes:
            if not found.isdisjoint(node.operands):
                for result, sources in zip(node.results, self.sources(node), strict=True):
                    if any(node.operands[at] in found for at in sources):
                        found.add(result)
        return found

    def needed(self, nodes: Sequence[Node], ends: Iterable[Value]) -> set[Value]:
        """The ends, and what they depend on through the nodes."""
        found = set(ends)
        for node in reversed(nodes):
            found.update(node.operands[at] for at in self.feeding(node, found))
        return found

    def feeding(self, node: Node, values: set[Value] | dict[Value, Value]) -> set[int]:
        """The operands that the node's results among `values` depend on."""
        pairs = zip(node.results, self.sources(node), strict=True)
        return {at for result, sources in pairs if result in values for at in sources}


class DerivativeFlow(Flow):
    """Counts only the paths along which a derivative passes.

    It passes from an integer to any number, but from a float only to a float. So integers get
    derivatives only where a variable is one.
    """

    def sources(self, node: Node) -> Sources:
        moves = {
            at: _FOLLOWERS.get(x.dtype, ())
            for at, x in enumerate(node.operands)
            if node.op.varies_with(at)
        }
        return [
            [at for at in sources if result.dtype in moves.get(at, ())]
            for result, sources in zip(node.results, super().sources(node), strict=True)
        ]
