"""Which ops would like to write over an operand, and an order that lets them."""

import heapq
import itertools
from collections.abc import Mapping

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.carrying import Loop
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import InPlace, Region


def unreshaped(value: Value) -> Value:
    """Once kernels are formed, a reshape is another name for its operand's buffer."""
    while isinstance(value.op, ops.Reshape):
        value = value.operands[0]
    return value


class Survey:
    """Answers questions about ops, and looks into each body once."""

    def __init__(self) -> None:
        self._origins: dict[Function, dict[int, int]] = {}
        self._calls_host: dict[Function, bool] = {}

    def ties(self, node: Node) -> dict[int, int]:
        """The results that are an operand, possibly changed, with that operand's position."""
        op = node.op
        if isinstance(op, InPlace) or (isinstance(op, ops.Launch) and op.in_place):
            return {at: at for at in range(len(node.results))}
        if isinstance(op, Loop):
            return {i: op.controls + i for i in range(op.carried_count)}
        if isinstance(op, ops.If):
            origins = self._origins_in(op.otherwise) | self._origins_in(op.then)
            return {result: 1 + argument for result, argument in origins.items()}
        return {}

    def _origins_in(self, body: Function) -> dict[int, int]:
        """The results that ties lead back to an argument, with its position."""
        if body not in self._origins:
            origin = {argument: position for position, argument in enumerate(body.arguments)}
            for node in body.nodes():
                for result, operand in self.ties(node).items():
                    if (old := unreshaped(node.operands[operand])) in origin:
                        origin[node.results[result]] = origin[old]
            results = enumerate(map(unreshaped, body.results))
            self._origins[body] = {i: origin[value] for i, value in results if value in origin}
        return self._origins[body]

    def calls_host(self, node: Node) -> bool:
        """Whether the op may raise, or have an effect."""
        if not isinstance(node.op, Region):
            return isinstance(node.op, ops.HostCall)
        for body in node.op.bodies:
            if body not in self._calls_host:
                self._calls_host[body] = any(map(self.calls_host, body.nodes()))
        return any(self._calls_host[body] for body in node.op.bodies)


def ordered(function: Function, replaced: Mapping[Value, Value], survey: Survey) -> list[Node]:
    """The nodes in program order, except that one which overwrites a value waits if it can.

    It waits for the value's other readers, which saves a copy. If it makes a value that has
    `replaced` an argument, it also waits for the host calls, since those may raise.
    """
    nodes = function.nodes()
    calls = [node for node in nodes if survey.calls_host(node)]
    before_calls = {*nodes_behind(x for node in calls for x in node.operands), *calls}
    replaced = dict(replaced)
    awaited: dict[Node, set[Value | None]] = {}  # None stands for the host calls
    for node in reversed(nodes):
        tied = {node.results[r]: unreshaped(node.operands[x]) for r, x in survey.ties(node).items()}
        olds: set[Value | None] = set(tied.values())
        for result in node.results:
            if result in replaced:
                olds.add(replaced[result])
                if calls and node not in before_calls:
                    olds.add(None)
                if result in tied:
                    replaced.setdefault(tied[result], replaced[result])
        if olds:
            awaited[node] = olds
    return _Schedule(nodes, calls, awaited).order() if awaited else nodes


class _Schedule:
    def __init__(
        self, nodes: list[Node], calls: list[Node], awaited: dict[Node, set[Value | None]]
    ) -> None:
        self._awaited = awaited
        self._nodes = {node.serial: node for node in nodes}
        self._needs = {node: {x.node for x in node.operands if x.node} for node in nodes}
        for previous, call in itertools.pairwise(calls):  # the first error stays first
            self._needs[call].add(previous)
        self._users: dict[Node, list[Node]] = {node: [] for node in nodes}
        self._reads: dict[Node, set[Value | None]] = {}
        for node in nodes:
            for needed in self._needs[node]:
                self._users[needed].append(node)
            is_reader = not isinstance(node.op, ops.Reshape)
            self._reads[node] = set(map(unreshaped, node.operands)) if is_reader else set()
        for call in calls:
            self._reads[call].add(None)
        self._waiters: dict[Value | None, list[Node]] = {}
        for node, values in awaited.items():
            for value in values:
                self._waiters.setdefault(value, []).append(node)
        self._readers: dict[Value | None, set[Node]] = {value: set() for value in self._waiters}
        for node in nodes:
            for value in filter(self._readers.__contains__, self._reads[node]):
                self._readers[value].add(node)
        self._ready: list[tuple[bool, int, int]] = []  # a heap

    def order(self) -> list[Node]:
        for value in self._waiters:
            self._release(value)
        for node, needs in self._needs.items():
            if not needs:
                self._offer(node)
        done: dict[Node, None] = {}
        while self._ready:
            node = self._nodes[heapq.heappop(self._ready)[-1]]
            if node in done:
                continue
            done[node] = None
            for value in filter(self._readers.__contains__, self._reads[node]):
                self._readers[value].discard(node)
                self._release(value)
            for user in self._users[node]:
                self._needs[user].discard(node)
                if not self._needs[user]:
                    self._offer(user)
        return list(done)

    def _offer(self, node: Node) -> None:
        """If every node that could run is waiting, the one with the least to copy gives up."""
        awaited = self._awaited.get(node, ())
        cost = sum(1 + value.type.nbytes for value in awaited if value)
        heapq.heappush(self._ready, (None in awaited, cost, node.serial))

    def _release(self, value: Value | None) -> None:
        """Ends the wait of those who are the value's last reader, or come after it."""
        readers = self._readers[value]
        for node in self._waiters[value] if len(readers) <= 1 else ():
            awaited = self._awaited[node]
            if value in awaited and readers <= {node}:
                awaited.remove(value)
                if not self._needs[node] and (value is None or not awaited):
                    self._offer(node)
