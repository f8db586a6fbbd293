"""Compiles a module to a plan, as the passes would, and replays their stages when asked."""

import contextlib
import gc
import io
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from sporec_dialects import Function, new_context, read_function
from sporec_dialects.exclusion import compiler_lock, interrupts_held
from sporec_dialects.mlir import ir
from sporec_dialects.op import REGISTRY
from sporec_dialects.tensors import Array
from sporec_passes import cache, patterns
from sporec_passes.advancing import (
    advance,
    applied_rules,
    assembly,
    quantized,
    reduce,
    rewritten_for,
    simplified,
)
from sporec_passes.backends import backend_of
from sporec_passes.modules import functions, stage_of
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.report import Report
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import settings_of
from sporec_passes.parallel.transport import identity_of
from sporec_passes.pipeline import STAGES
from sporec_passes.quant.deploying import deployed
from sporec_passes.quant.lower import has_only_float_products
from sporec_passes.remarks import Remark
from sporec_passes.rewriting import all_nodes
from sporec_passes.sparse.reduce import reduce_sparse_gradients
from sporec_passes.target import AnyTarget, set_target, target_of
from sporec_passes.work import Work, work_of
from sporec_runtime.plan import ASCEND, Plan, is_gpu

_T = TypeVar("_T")


@dataclass(frozen=True)
class Compiled:
    """Keeps only the first stage, as bytecode: the others are replayed when asked for."""

    plan: Plan
    _bytecode: bytes
    _rules: tuple[patterns.Rule, ...] = ()  # those in force at the time
    report: Report | None = None  # of a function that devices share
    identity: str = ""  # of the program that they all run
    has_rows: bool = False
    has_fake_quant: bool = False
    has_only_float_products: bool = False  # and at least one

    @property
    def stages(self) -> tuple[str, ...]:
        has = {"searched": self.report, "partitioned": self.report, "reduced": self.has_rows}
        on_gpu, on_ascend = is_gpu(self.plan.architecture), self.plan.architecture == ASCEND
        has |= {"quantized": self.has_fake_quant, "cpu": not (on_gpu or on_ascend), "gpu": on_gpu}
        has |= dict.fromkeys(("selected", "formatted", "tasks", "ascend"), on_ascend)
        return tuple(name for name in STAGES if has.get(name, True))

    def _module(self) -> ir.Module:
        if self.plan.architecture == ASCEND:
            from sporec_dialects import ascend  # which few programs need

            ascend.load()
        return ir.Module.parse(self._bytecode)

    def _replay(self, stage: str, show: Callable[[ir.Module], _T]) -> _T:
        if stage not in self.stages:
            raise ValueError(f"no stage {stage!r}: the stages are {', '.join(self.stages)}")
        with _alone(), warnings.catch_warnings(action="ignore"):  # they were given once
            module = self._module()
            if run := STAGES[stage]:
                run(module, self._rules)
            return show(module)

    def ir(self, stage: str) -> str:
        return self._replay(
            stage, lambda m: str(m.operation.get_asm(enable_debug_info=True, use_local_scope=True))
        )

    def assembly(self) -> str:
        return self._replay(self.stages[-1], assembly)

    def remarks(self) -> list[str]:
        with _alone(), warnings.catch_warnings(record=True, action="always") as given:
            reduce(self._module(), self._rules)
        return [f"{x.filename}:{x.lineno}: {x.message}" for x in given if x.category is Remark]

    def deployed(self, weights: Mapping[int, Array]) -> tuple[Plan, dict[int, Array]]:
        """A plan that takes its weights as they are once lowered, and those weights."""

        def compiled(module: ir.Module) -> tuple[Plan, dict[int, Array]]:
            main = ir.SymbolTable(module.operation)["main"]
            with main.location:
                function, values = deployed(read_function(main), weights)
                return _plan(function, target_of(module))[0], values

        return self._replay("quantized", compiled)

    def work(self) -> list[Work]:
        """What each of the plan's kernels does."""
        return self._replay(
            "fused", lambda m: [work_of(read_function(f)) for f in functions(m, private=True)]
        )


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    with interrupts_held(), compiler_lock, new_context(), ir.Location.unknown():
        yield


def compile_module(module: ir.Module, target: AnyTarget) -> Compiled:
    """Compiles the function `main`, as the passes would, but writes no stage that it can skip."""
    with compiler_lock:
        was_collecting = gc.isenabled()
        try:
            gc.disable()  # it walks a large graph so often that its time outgrows the passes'
            return _compiled(module, target)
        finally:
            if was_collecting:
                gc.enable()


def _compiled(module: ir.Module, target: AnyTarget) -> Compiled:
    set_target(module, target)
    source, rules = io.BytesIO(), patterns.rules()
    module.operation.write_bytecode(source)
    bytecode = source.getvalue()
    if rules or not all(map(cache.covers, REGISTRY.values())):
        return replace(_planned(module, rules, target), _bytecode=bytecode, _rules=rules)
    # The cache holds machine code anyway, and so is trusted as a pickle must be.
    with cache.turn(bytecode):
        data = cache.cached(bytecode, lambda: pickle.dumps(_planned(module, rules, target)))
    compiled: Compiled = pickle.loads(data)
    return replace(compiled, _bytecode=bytecode)


def _plan(main: Function, target: AnyTarget, is_partitioned: bool = False) -> tuple[Plan, bool]:
    """Of a function with no fake-quant left. Also whether it keeps gradients as rows."""
    target = target.needed_for(all_nodes(main))
    reduced, _ = reduce_sparse_gradients(main, is_partitioned)
    backend = backend_of(target)
    return backend.plan(*backend.launches(rewritten_for(backend, reduced))), reduced is not main


def _planned(module: ir.Module, rules: Sequence[patterns.Rule], target: AnyTarget) -> Compiled:
    with interrupts_held():  # no exception can pass through MLIR, which calls our verifiers
        module.operation.verify()
    if stage_of(module) != "ms" or applied_rules(module):
        advance(module, rules)
        return Compiled(backend_of(target).plan_of(module), b"")
    operation = ir.SymbolTable(module.operation)["main"]
    with operation.location:
        main, report, identity = patterns.apply_patterns(read_function(operation), rules), None, ""
        if settings := settings_of(module):
            graph, report = search(main, settings)
            identity = identity_of(main := partition(graph, settings))
        else:
            main = simplified(main)
        lowered = quantized(module, main)
        plan, has_rows = _plan(lowered, target, is_partitioned=bool(report))
    flags = has_rows, lowered is not main, has_only_float_products(lowered)
    return Compiled(plan, b"", (), report, identity, *flags)
