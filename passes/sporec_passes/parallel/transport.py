"""Turns collectives into calls of the runtime's transport.

Each call takes a token from the one before, so that no pass changes their order. A bucket starts as
soon as it and those after it are computed, and is awaited only when nothing else is left to do.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Literal, Node, Value, ops
from sporec_dialects.bodies import types_of
from sporec_dialects.errors import line_of
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import Inlinable, Region
from sporec_dialects.tensors import I32
from sporec_passes.rewriting import all_bodies
from sporec_runtime.plan import TRANSPORT


def with_transport_calls(function: Function) -> Function:
    found = [
        (body, node.op)
        for body in all_bodies(function)
        for node in body.nodes()
        if isinstance(node.op, ops.Collective | ops.Rank)
    ]
    if not found:
        return function
    may_diverge = any(body is not function and op != ops.Rank() for body, op in found)
    numbers: dict[Node, int] = {}

    def built(body: Function) -> Function:
        return _Calls(body, numbers, may_diverge).built()

    return built(function.map_bodies(built))


def _bucket(node: Node) -> int:
    return node.op.bucket if isinstance(node.op, ops.Collective) else 0


class _Calls:
    def __init__(self, body: Function, numbers: dict[Node, int], may_diverge: bool) -> None:
        self._body, self._numbers, self._may_diverge = body, numbers, may_diverge
        self._new = {argument: argument for argument in body.arguments}
        self._token = ops.Constant(Literal.splat(0, I32))()
        self._started: dict[Value, list[Node]] = {}  # by each result of a bucket under way

    def built(self) -> Function:
        # An op's phase counts the buckets that it waits for, one after another.
        phases: dict[Value, int] = dict.fromkeys(self._body.arguments, 0)
        ready = dict.fromkeys(self._body.arguments, (0, -1))  # when a value could be computed
        buckets: dict[object, list[Node]] = {}
        events: list[tuple[tuple[int, int], int, list[Node]]] = []
        for node in self._body.nodes():
            phase = max((phases[x] for x in node.operands), default=0)
            earliest = max((ready[x] for x in node.operands), default=(0, -1))
            if _bucket(node):
                key = phase, replace(node.op, axis=0) if "axis" in vars(node.op) else node.op  # type: ignore[type-var]
                buckets.setdefault((key, node.result.dtype), []).append(node)
                phase, earliest = phase + 1, (phase + 1, -1)
            else:
                events.append(((phase, node.serial), 0, [node]))
                earliest = earliest if isinstance(node.op, Inlinable) else (phase, node.serial)
            phases.update(dict.fromkeys(node.results, phase))
            ready.update(dict.fromkeys(node.results, earliest))
        # The last bucket starts first on every rank, in whatever order each computes its gradients.
        due = (0, -1)
        for each in sorted(buckets.values(), key=lambda b: (phases[b[0].result], -_bucket(b[0]))):
            due = max(due, *(ready[node.operands[0]] for node in each))
            events.append((due, 1, each))
        for _, is_bucket, nodes in sorted(events, key=lambda event: event[:2]):
            if is_bucket:
                self._start(nodes)
            else:
                self._values(nodes[0].results)
        return replace(self._body, results=self._values(self._body.results))

    def _values(self, values: Sequence[Value]) -> list[Value]:
        """Builds what is still lacking of them."""
        for node in nodes_behind(values, self._new.__contains__):
            if node.results[0] in self._new:
                continue
            operands = [self._new[x] for x in node.operands]
            if bucket := self._started.get(node.results[0]):
                self._finish(bucket, self._call(bucket, "wait", []))
            elif isinstance(node.op, ops.Collective):
                self._finish([node], self._call([node], "run", operands))
            elif isinstance(node.op, ops.Rank):
                with node.location:
                    call = ops.HostCall(TRANSPORT, '{"step": "rank"}', (node.result.type,))
                    self._finish([node], call.results())
            else:
                self._new.update(zip(node.results, node.copy(operands), strict=True))
        return [self._new[value] for value in values]

    def _start(self, bucket: list[Node]) -> None:
        self._call(bucket, "start", self._values([node.operands[0] for node in bucket]))
        self._started.update((node.result, bucket) for node in bucket)

    def _finish(self, nodes: Sequence[Node], results: Sequence[Value]) -> None:
        self._new.update(zip((node.result for node in nodes), results, strict=True))

    def _call(self, nodes: Sequence[Node], step: str, operands: Sequence[Value]) -> Sequence[Value]:
        first = nodes[0]
        fields = {
            "step": step,
            "number": self._numbers.setdefault(first, len(self._numbers)),
            "is_confirmed": self._may_diverge,
            "op": first.op.name.removeprefix("ms."),
            "tensors": [str(node.operands[0].type) for node in nodes],
            **vars(first.op),
            "where": line_of(first.location),
        }
        if "axis" in fields:
            fields["axis"] = [vars(node.op)["axis"] for node in nodes]
        made = types_of(node.result for node in nodes if step != "start")
        with first.location:
            call = ops.HostCall(TRANSPORT, json.dumps(fields), (self._token.type, *made))
            self._token, *results = call.results(self._token, *operands)
        return results


def identity_of(function: Function) -> str:
    """Equal on ranks that run the same program. What they print may differ."""
    digest = hashlib.sha256()
    for body in all_bodies(function):
        nodes = body.nodes()
        numbers = body.numbered(nodes)
        for node in nodes:
            op = node.op.name if isinstance(node.op, Region | ops.HostCall) else node.op
            operands = [(numbers[x], x.shape) for x in node.operands]
            digest.update(repr((op, operands)).encode())
    return digest.hexdigest()
