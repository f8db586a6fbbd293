"""A graph's way into the compiler, or, if it is small and eager, to the ops' numpy meanings."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sporec_passes
import sporec_runtime
from sporec import _host, context
from sporec._devices import Device, host_target
from sporec._graph import Graph, Nested, graphs_in
from sporec._interrupts import unwound_if_interrupted
from sporec._sites import Site
from sporec_dialects import Function, IRError, Node, Op, Value, new_context, ops, write_function
from sporec_dialects.errors import ON_HOST, NoKernelError, NoRoomError
from sporec_dialects.exclusion import compiler_lock
from sporec_dialects.interpreter import Interpreter
from sporec_dialects.mesh import Layout
from sporec_dialects.mlir import ir
from sporec_dialects.op import View
from sporec_passes import patterns
from sporec_passes.autodiff import autodiff
from sporec_passes.parallel.settings import Settings, set_settings
from sporec_runtime.plan import Plan

SMALL = 1024  # elements, up to which numpy takes less time than recording the op did

_saved = itertools.count()


class DeviceMemoryError(MemoryError, RuntimeError):
    """MindSpore raises the latter."""


_ERRORS = {NoKernelError: TypeError, NoRoomError: DeviceMemoryError}


class Shared(NamedTuple):
    """How devices are to share a graph: the layouts that are settled, by position."""

    settings: Settings
    arguments: dict[int, Layout]
    results: dict[int, Layout]


@unwound_if_interrupted
def compile_graph(
    graph: Graph,
    shared: Shared | None = None,
    integer: bool = False,
    target: Device = None,
) -> sporec_passes.Compiled:
    """Compiles for that device, or else for this machine's CPU."""
    with compiler_lock, new_context(), ir.Location.unknown():
        module = ir.Module.create()
        function = function_of(graph)
        if shared:
            set_settings(module, shared.settings)
            function.argument_layouts, function.result_layouts = shared.arguments, shared.results
        if integer:
            sporec_passes.set_integer(module)
        with ir.InsertionPoint(module.body):
            write_function(function)
        try:
            compiled = sporec_passes.compile_module(module, target or host_target())
        except IRError as error:
            raise _ERRORS.get(type(error), RuntimeError)(str(error)) from None
    if context.get_context("save_graphs"):
        _save_stages(compiled, Path(context.get_context("save_graphs_path")))
    return compiled


def _save_stages(compiled: sporec_passes.Compiled, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    number = next(_saved)
    for at, stage in enumerate(compiled.stages):
        (folder / f"{number:04}_{at}_{stage}.mlir").write_text(compiled.ir(stage))


def load(plan: Plan, identity: str = "") -> sporec_runtime.Program:
    return sporec_runtime.Program(plan, _host.FUNCTIONS, identity, device_results=True)


def communicates(op: object) -> bool:
    inner = (each for graph in graphs_in(op) for each, _ in graph.ops)
    return isinstance(op, ops.Collective) or any(map(communicates, inner))


def is_while(op: object) -> bool:
    return isinstance(op, Nested) and op.kind is ops.While


def is_small(graph: Graph) -> bool:
    """Whether compiling would gain nothing: the graph only copies, or has only small tensors."""
    is_copy = all(isinstance(op, View) for op, _ in graph.ops)
    return is_copy or (_has_little_work(graph) and not communicates(graph))


def _has_little_work(graph: Graph) -> bool:
    if any(type_.size > SMALL for types in (graph.arguments, *graph.types) for type_ in types):
        return False
    is_endless = any(is_while(op) for op, _ in graph.ops)
    return not is_endless and all(_has_little_work(x) for op, _ in graph.ops for x in graphs_in(op))


class Interpreted:
    """Runs a graph as a `Program` would: updates overwrite their arguments."""

    def __init__(self, graph: Graph) -> None:
        self._updates = graph.updates
        with compiler_lock, ir.Context(load_on_create_dialects=[]), ir.Location.unknown():
            try:
                self._interpreter = Interpreter(
                    autodiff(patterns.apply_patterns(function_of(graph)))
                )
            except IRError as error:
                raise RuntimeError(str(error)) from None

    def run(self, arguments: Sequence[Any], weights_key: object = None) -> list[Any]:
        results = self._interpreter.run(arguments, _host.call)
        for result, argument in self._updates.items():
            arguments[argument][...] = results[result]
        return [array for at, array in enumerate(results) if at not in self._updates]


def function_of(graph: Graph) -> Function:
    arguments = [Value(type_) for type_ in graph.arguments]
    results = _inlined(graph, arguments)
    return Function("main", arguments, results, dict(graph.parameters), dict(graph.updates))


def _inlined(graph: Graph, arguments: list[Value]) -> list[Value]:
    values = arguments.copy()
    for (op, numbers), types, site in zip(graph.ops, graph.types, graph.sites, strict=True):
        operands = [values[number] for number in numbers]
        if isinstance(op, Graph):
            values += _inlined(op, operands)
        else:
            values += Node(_op(op), operands, types, _location(site)).results
    return [values[number] for number in graph.results]


def _op(op: Any) -> Op:
    return op.kind(*map(function_of, op.bodies), *op.fields) if isinstance(op, Nested) else op


def _location(site: Site) -> ir.Location:
    line = ir.Location.file(site.file, site.line, 1)
    return ir.Location.name(site.op, ir.Location.name(ON_HOST, line) if site.on_host else line)
