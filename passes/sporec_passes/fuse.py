"""Turns a function into launches of kernels, with branches, loops and host calls between them.

A body is fused on its own, but its launches are built on the values outside it. Those of a lower
level than the body then simply stay outside, when it is closed again: that is all the hoisting.
A branch may never be taken, so nothing but setup leaves it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.carrying import Loop
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.op import InPlace
from sporec_dialects.ops.calls import Symbol
from sporec_dialects.regions import Caller
from sporec_passes import storing
from sporec_passes.grouping import RUN, SETUP, Group, Units, grouped
from sporec_passes.overwriting import Survey


class _Levels(NamedTuple):
    own: int
    """That of the body."""
    lowest: int
    """That of the innermost branch around it. Only setup may run less often."""


def fuse(function: Function, units: Units | None = None) -> tuple[Function, list[Function]]:
    """The function as launches, and its distinct kernels."""
    fuser = _Fuser(function.name, units or Units())
    weights = function.parameters.keys() - function.updates.values()
    for position, argument in enumerate(function.arguments):
        fuser.levels[argument] = SETUP if position in weights else RUN
    prepared = storing.with_own_results(storing.with_storable_operands(function))
    results = fuser.body(prepared, function.arguments, _Levels(RUN, RUN), function.updates, set())
    return replace(function, results=results), list(fuser.kernels.values())


class _Fuser:
    def __init__(self, name: str, units: Units) -> None:
        self._name, self._units = name, units
        self._survey = Survey()
        self._setup: dict[object, Sequence[Value]] = {}
        self.kernels: dict[object, Function] = {}
        self.levels: dict[Value, int] = {}  # of the new values, but for constants

    def body(
        self,
        function: Function,
        operands: Sequence[Value],
        level: _Levels,
        updates: Mapping[int, int],
        own: set[Node],
    ) -> list[Value]:
        """The results, as launches on `operands`. Adds the nodes that it makes to `own`."""
        nodes = function.nodes()
        overwritten = storing.overwritten_values(nodes, self._survey)
        stored = storing.stored_values(function, nodes, overwritten, self._units.boundaries(nodes))
        new = dict(zip(function.arguments, operands, strict=True))
        levels = {old: self.levels.get(value, SETUP) for old, value in new.items()}
        levels |= {x: level.lowest for x, at in levels.items() if SETUP < at < level.lowest}
        results = list(map(storing.unaliased, function.results))
        updated = {results[r]: function.arguments[a] for r, a in updates.items()}
        pinned = {*results, *overwritten}
        groups = grouped(nodes, stored, levels, level.own, pinned, updated, self._units)

        members = {group: sorted(group.nodes, key=lambda node: node.serial) for group in groups}
        inputs = {group: _inputs(group, body) for group, body in members.items()}
        needed = {*function.results, *(x for values in inputs.values() for x in values)}
        for group, body in members.items():
            given = [new.get(x, x) for x in inputs[group]]  # constants stay as they are
            if storing.is_task(body[-1].op):
                outputs, made = group.values, self._task(body[-1], given, level, own)
            else:
                outputs = [x for x in group.values if x in needed or isinstance(x.op, InPlace)]
                made = self._launch(group, self._kernel(inputs[group], body, outputs), given)
            new.update(zip(outputs, made, strict=True))
            self.levels.update(dict.fromkeys(made, group.level))
            own.update(value.node for value in made if value.node)
        return [new.get(value, value) for value in function.results]

    def _kernel(self, inputs: list[Value], body: list[Node], outputs: list[Value]) -> Function:
        number = {
            v: i for i, v in enumerate([*inputs, *(y for node in body for y in node.results)])
        }
        key = (
            tuple(x.type for x in inputs),
            tuple((node.op, *map(number.get, node.operands)) for node in body),
            tuple(map(number.get, outputs)),
        )
        if key not in self.kernels:
            name = f"{self._name}_kernel{len(self.kernels)}"
            self.kernels[key] = closed(name, inputs, body, outputs)
        return self.kernels[key]

    def _launch(self, group: Group, kernel: Function, operands: list[Value]) -> Sequence[Value]:
        first, types = group.values[0].node, tuple(kernel.result_types)
        assert first
        is_setup, in_place = group.level == SETUP, isinstance(first.op, InPlace)
        launch = ops.Launch(Symbol(kernel.name), types, setup=is_setup, in_place=in_place)
        results = Node(launch, operands, types, first.location).results
        # Two bodies may pack the same weight.
        return self._setup.setdefault((kernel, *operands), results) if is_setup else results

    def _task(
        self, node: Node, operands: list[Value], level: _Levels, own: set[Node]
    ) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Caller):
            op, operands = self._region(op, operands, level, own)
        elif isinstance(op, storing.Alias):
            op = ops.Reshape(op.shape)
        return Node(op, operands, [value.type for value in node.results], node.location).results

    def _region(
        self, op: Caller, operands: list[Value], level: _Levels, outer: set[Node]
    ) -> tuple[Caller, list[Value]]:
        """The op with fused bodies, and its new operands. What it hoists joins `outer`."""
        end = op.controls + op.first_captured
        variables = [Value(type_) for type_ in op.bodies[0].argument_types[: op.first_captured]]
        if isinstance(op, Loop):
            level = level._replace(own=level.own + 1)
        else:
            level = level._replace(lowest=level.own)
        self.levels.update(dict.fromkeys(variables, level.own))
        updates = {position: position for position in range(op.carried_count)}
        opened = []
        for body in op.bodies:
            made: set[Node] = set()
            body = storing.with_storable_results(storing.with_storable_operands(body))
            results = self.body(body, [*variables, *operands[end:]], level, updates, made)
            inside = {node for node in made if self.levels[node.results[0]] >= level.own}
            outer.update(made - inside)
            opened.append((body.name, _nodes_within(inside, results), results))

        read = {x: None for _, nodes, results in opened for x in _free_values(nodes, results)}
        arguments = list(dict.fromkeys(variables) | read)
        bodies = [closed(name, arguments, nodes, results) for name, nodes, results in opened]
        return op.with_bodies(*bodies), [*operands[:end], *arguments[len(variables) :]]


def _inputs(group: Group, body: list[Node]) -> list[Value]:
    last = body[-1]
    if storing.is_task(last.op):
        return list(last.operands)
    first = last.operands[: len(last.results)] if isinstance(last.op, InPlace) else ()
    read = (x for node in body for x in node.operands if x.node not in group.nodes)
    return list(dict.fromkeys([*first, *read]))


def _nodes_within(inside: set[Node], results: Sequence[Value]) -> list[Node]:
    return nodes_behind(results, lambda value: value.node not in inside)


def _free_values(nodes: list[Node], results: Sequence[Value]) -> list[Value]:
    inside = set(nodes)
    read = [*(x for node in nodes for x in node.operands), *results]
    return [value for value in read if value.node not in inside]
