"""A stretch of the tape as a function, and its way into the compiler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sporec_passes
import sporec_runtime
from sporec._sites import Site
from sporec._terms import Step, Term
from sporec_dialects import Function, Node, Op, TensorType, Value, new_context, write_function
from sporec_dialects.mlir import ir


class Graph(NamedTuple):
    """Equal graphs compile to the same code. Values are numbered: arguments, then ops' results."""

    arguments: tuple[TensorType, ...]
    ops: tuple[tuple[Op, tuple[int, ...]], ...]
    results: tuple[int, ...]
    parameters: tuple[tuple[int, str], ...]
    updates: tuple[tuple[int, int], ...]


class Slice:
    """The steps behind some results. Its arguments are those given, then the data it reaches."""

    def __init__(self, results: Sequence[Term], arguments: Sequence[Term] = ()) -> None:
        found: dict[int, Step] = {}
        unvisited = list(results)
        while unvisited:
            step = unvisited.pop().step
            if step and step.serial not in found:
                found[step.serial] = step
                unvisited += step.operands
        self.steps = [found[serial] for serial in sorted(found)]
        self.results = results
        used = [*arguments, *(term for step in self.steps for term in step.operands), *results]
        self.arguments = list(dict.fromkeys(term for term in used if term.step is None))
        self.positions = {term: position for position, term in enumerate(self.arguments)}

    def graph(self, parameters: Mapping[int, str], updates: Mapping[int, int]) -> Graph:
        first_results, count = {}, len(self.arguments)
        for step in self.steps:
            first_results[step.serial] = count
            count += len(step.types)

        def number(term: Term) -> int:
            if term.step is None:
                return self.positions[term]
            return first_results[term.step.serial] + term.position

        return Graph(
            tuple(term.type for term in self.arguments),
            tuple((step.op, tuple(map(number, step.operands))) for step in self.steps),
            tuple(map(number, self.results)),
            tuple(parameters.items()),
            tuple(updates.items()),
        )


def compile_graph(graph: Graph, steps: Sequence[Step]) -> sporec_passes.Compiled:
    """Compiles for this machine. `steps` give the ops their types and locations."""
    target = sporec_passes.Target.for_cpu(
        sporec_runtime.host_architecture(),
        sporec_runtime.host_features(),
        sporec_runtime.thread_count(),
    )
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            write_function(_function(graph, steps))
        return sporec_passes.compile_module(module, target)


def _function(graph: Graph, steps: Sequence[Step]) -> Function:
    arguments = [Value(type_) for type_ in graph.arguments]
    values = arguments.copy()
    for (op, operands), step in zip(graph.ops, steps, strict=True):
        values += Node(op, [values[i] for i in operands], step.types, _location(step.site)).results
    results = [values[i] for i in graph.results]
    return Function("main", arguments, results, dict(graph.parameters), dict(graph.updates))


def _location(site: Site) -> ir.Location:
    return ir.Location.name(site.op, ir.Location.file(site.file, site.line, 1))
