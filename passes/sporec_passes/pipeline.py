"""The passes by name, and the pipeline that they make.

A module records the stage that it has reached. A pass first runs the earlier ones that it needs,
and does nothing to a module that is past it, so the text of any stage can be replayed.
"""

import contextlib
import functools
import gc
import io
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from sporec_dialects import Function, IRError, new_context, read_function, write_function
from sporec_dialects.mlir import func, ir
from sporec_dialects.op import REGISTRY
from sporec_dialects.tensors import Array
from sporec_passes import cache, patterns
from sporec_passes.autodiff import autodiff, is_expanded, vmap, with_gradients
from sporec_passes.backends import backend_of
from sporec_passes.cuts import check_stages
from sporec_passes.fuse import fuse
from sporec_passes.known_kernels import compile_kernels
from sporec_passes.layout import all_nodes
from sporec_passes.memory import assign_buffers
from sporec_passes.parallel.options import OPTIONS, with_options
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.report import Report
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import ATTRIBUTE as PARALLEL
from sporec_passes.parallel.settings import Settings, set_settings, settings_of
from sporec_passes.parallel.sites import Sites
from sporec_passes.parallel.transport import identity_of, with_transport_calls
from sporec_passes.quant.deploying import deployed
from sporec_passes.quant.lower import (
    has_fake_quant,
    has_only_float_products,
    in_floats,
    in_integers,
)
from sporec_passes.remarks import Remark, give, place_of
from sporec_passes.scans import economize_scans
from sporec_passes.simplify import merge_duplicates, simplify
from sporec_passes.sparse.reduce import reduce_sparse_gradients, without_row_tensors
from sporec_passes.staging import staged
from sporec_passes.target import (
    AnyTarget,
    cpu_target,
    gpu_target,
    set_target,
    target_of,
)
from sporec_passes.tasks import make_plan
from sporec_passes.vmap import with_examples
from sporec_passes.work import Work, work_of
from sporec_runtime.plan import Plan, is_gpu

_T = TypeVar("_T")
_STAGE, _APPLIED, _RANKS, _INTEGER = "ms.stage", "ms.rules", "ms.ranks", "ms.integer"
_UNFUSED = ("ms", "simplified")


def _stage(module: ir.Module) -> str:
    attributes = module.operation.attributes
    return str(attributes[_STAGE]).strip('"') if _STAGE in attributes else "ms"


def _set_stage(module: ir.Module, stage: str) -> None:
    if stage != _stage(module):
        module.operation.attributes[_STAGE] = ir.StringAttr.get(stage)


def _too_late(module: ir.Module) -> str:
    return "once gradients are rows" if _stage(module) == "reduced" else "once kernels are formed"


def _functions(module: ir.Module, private: bool) -> list[func.FuncOp]:
    """Programs are public, and their kernels private."""
    found = [op for op in module.body.operations if isinstance(op, func.FuncOp)]
    return [op for op in found if ("sym_visibility" in op.attributes) == private]


def _rewrite(module: ir.Module, transform: Callable[[Function], Function]) -> None:
    for old in _functions(module, private=False):
        with old.location, ir.InsertionPoint(old):
            write_function(transform(read_function(old)))
        old.erase()


def _apply_rules(module: ir.Module, rules: Sequence[patterns.Rule]) -> None:
    if _stage(module) in _UNFUSED:
        _rewrite(module, lambda function: patterns.apply_patterns(function, rules))
        names = sorted({*_applied(module), *(rule.name for rule in rules)})
        module.operation.attributes[_APPLIED] = ir.ArrayAttr.get([*map(ir.StringAttr.get, names)])
        _set_stage(module, "ms")


def _applied(module: ir.Module) -> set[str]:
    names = module.operation.attributes.get(_APPLIED)
    return {str(name).strip('"') for name in names} if isinstance(names, ir.ArrayAttr) else set()


def _apply_new_rules(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    """Rules apply once, before autodiff, however many passes run and wherever a replay starts."""
    rules = patterns.rules() if rules is None else rules
    if not _applied(module).issuperset(rule.name for rule in rules):
        _apply_rules(module, rules)


def _positions(function: Function, option: str) -> list[int]:
    known = [str(position) for position in range(len(function.arguments))]
    given = option.split(",") if option else []
    if unknown := [position for position in given if position not in known]:
        raise IRError(ir.Location.current, f"'{function.name}' has no argument {unknown[0]!r}")
    return [int(position) for position in given]


def _vmap(module: ir.Module, over: str = "", size: str = "") -> None:
    def transform(function: Function) -> Function:
        positions = _positions(function, over)
        return vmap(with_examples(function, positions, int(size)) if over else function)

    if (over or size) and not (over and size.isdecimal()):
        raise IRError(module.operation.location, "needs both options, as in 'over=0,2 size=8'")
    if _stage(module) in _UNFUSED:
        _apply_new_rules(module)
        _rewrite(module, transform)
        _set_stage(module, "ms")
    elif over:
        raise IRError(module.operation.location, f"cannot map {_too_late(module)}")


def _autodiff(module: ir.Module, wrt: str = "") -> None:
    def transform(function: Function) -> Function:
        positions = _positions(function, wrt)
        return autodiff(with_gradients(function, positions) if wrt else function)

    if _stage(module) in _UNFUSED:
        _apply_new_rules(module)
        _rewrite(module, transform)
        _set_stage(module, "ms")
    elif wrt:
        raise IRError(module.operation.location, f"cannot differentiate {_too_late(module)}")


def _shared(
    module: ir.Module,
    options: dict[str, str],
    finish: Callable[[Sites, Settings], Function],
    rules: Sequence[patterns.Rule] | None = None,
) -> None:
    """Searches, which keeps whatever is settled already, and has `finish` make the function."""

    def transform(function: Function) -> Function:
        graph, report = search(function, settings)
        # A search that came before has given the warnings, and the results their layouts.
        for file, line, message in report.warnings if not function.result_layouts else ():
            warnings.warn_explicit(message, UserWarning, file, line)
        if path:
            report.save(path)
        return finish(graph, settings)

    if _stage(module) not in _UNFUSED or _RANKS in module.operation.attributes:
        raise IRError(
            module.operation.location, "cannot share a module that is reduced, fused or partitioned"
        )
    path = options.pop("report", "")
    set_settings(module, settings := with_options(module, options))
    _apply_new_rules(module, rules)
    _rewrite(module, transform)
    _set_stage(module, "ms")


def _search(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, **options: str
) -> None:
    _shared(module, options, lambda graph, _: graph.function, rules)


def _partition(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, **options: str
) -> None:
    _shared(module, options, partition, rules)
    attributes = module.operation.attributes
    attributes[_RANKS] = attributes[PARALLEL]["devices"]
    del attributes[PARALLEL]


def _partition_if_asked(module: ir.Module, rules: Sequence[patterns.Rule] | None) -> None:
    if settings_of(module):
        _partition(module, rules)


def _simplified(function: Function) -> Function:
    return simplify(autodiff(function))


def _simplify(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    if _stage(module) in _UNFUSED:
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        _rewrite(module, _simplified)
        _set_stage(module, "simplified")


def _quantized(module: ir.Module, function: Function, remarks: bool = False) -> Function:
    """Takes a simplified function."""
    if not has_fake_quant(function):
        return function
    if _INTEGER not in module.operation.attributes:
        return in_floats(function)
    function, found = in_integers(function)
    give(found if remarks else ())
    return function


def _lower_fake_quant(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, mode: str = ""
) -> None:
    location, attributes = module.operation.location, module.operation.attributes
    if mode not in ("", "float", "integer"):
        raise IRError(location, f"needs 'float' or 'integer' as the mode, got {mode!r}")
    if _stage(module) not in _UNFUSED:
        if mode == "integer" and _INTEGER not in attributes:
            raise IRError(location, f"cannot lower to integers {_too_late(module)}")
        return
    if mode == "integer" and _INTEGER not in attributes:
        programs = _functions(module, private=False)
        if not any(has_fake_quant(read_function(each)) for each in programs):
            give([(*place_of(location), "all stays float, since there is no fake-quant")])
        set_integer(module)
    elif mode == "float" and _INTEGER in attributes:
        del attributes[_INTEGER]
    _simplify(module, rules)
    _rewrite(module, lambda function: _quantized(module, function, remarks=True))


def set_integer(module: ir.Module) -> None:
    """Has whichever pass lowers its fake-quant do so in integer mode."""
    module.operation.attributes[_INTEGER] = ir.UnitAttr.get()


def _reduced(module: ir.Module, function: Function, remarks: bool = False) -> Function:
    if _stage(module) == "reduced":
        return function
    # A simplified module may have been edited since.
    is_ready = _stage(module) == "simplified" and is_expanded(function)
    function = _quantized(module, function if is_ready else _simplified(function), remarks)
    function, findings = reduce_sparse_gradients(function, _RANKS in module.operation.attributes)
    give([x.spelled() for x in findings] if remarks else ())
    return function


def _reduce(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    if _stage(module) in _UNFUSED:
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        _rewrite(module, lambda function: _reduced(module, function, remarks=True))
        _set_stage(module, "reduced")


def _fused(function: Function, target: AnyTarget) -> tuple[Function, list[Function]]:
    """A reduced function as launches with buffers, and its kernels."""
    function = economize_scans(with_transport_calls(without_row_tensors(function)))
    backend = backend_of(target)
    function, kernels = fuse(merge_duplicates(backend.prepared(function, target)))
    function, kernels = staged(function, kernels, backend.tile_limits(target))
    return assign_buffers(function, {kernel.name: kernel for kernel in kernels}), kernels


def _fuse(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    def transform(function: Function) -> Function:
        function, kernels = _fused(_reduced(module, function), target)
        for kernel in kernels:
            write_function(kernel).attributes["sym_visibility"] = ir.StringAttr.get("private")
        return function

    if _stage(module) in (*_UNFUSED, "reduced"):
        target = target_of(module)
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        _rewrite(module, transform)
        _set_stage(module, "fused")


def _lower(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    _fuse(module, rules)
    target = target_of(module)
    if _stage(module) == "fused":
        # The calls keep their tensor types, so each kernel stays behind as a declaration.
        for old in _functions(module, private=True):
            with old.location, ir.InsertionPoint(old):
                if not old.is_external:
                    check_stages(kernel := read_function(old))
                    backend_of(target).lower_kernel(kernel, target)
                    func.FuncOp(old.name.value, old.type, visibility="private")
                    old.erase()
        _set_stage(module, target.kind)


_TARGETS: dict[str, Callable[..., AnyTarget]] = {"ms-to-cpu": cpu_target, "ms-to-gpu": gpu_target}


def aim(name: str, module: ir.Module, **options: str) -> bool:
    """Sets the target of that pass, if it has one, which the passes before it need too."""
    if name not in _TARGETS:
        return False
    target, own = _TARGETS[name](module, **options), target_of(module)
    if _stage(module) not in (*_UNFUSED, "reduced") and target != own:
        message = f"cannot change the target of kernels that were formed for {own.architecture}"
        raise IRError(module.operation.location, f"{message}; start from an earlier stage")
    set_target(module, target)
    return True


def _lower_by(name: str, module: ir.Module, **options: str) -> None:
    aim(name, module, **options)
    _lower(module)


@dataclass(frozen=True)
class Pass:
    name: str
    summary: str
    run: Callable[..., None]
    options: Mapping[str, str] = field(default_factory=dict)


PASSES = {
    each.name: each
    for each in (
        Pass(
            "ms-autodiff",
            "Expand ms.grad, ms.jvp and ms.vmap into ordinary ops",
            _autodiff,
            {"wrt": "also return the gradients of the results' sum for these arguments, as 0,2"},
        ),
        Pass(
            "ms-vmap",
            "Expand ms.vmap, and the derivatives that it covers",
            _vmap,
            {
                "over": "give these arguments, as 0,2, and all results a first axis of examples",
                "size": "the number of those examples",
            },
        ),
        Pass("ms-simplify", "Fold ops and constants; drop repeated and unused ops", _simplify),
        Pass("ms-search-strategy", "Choose how devices share each op", _search, OPTIONS),
        Pass("ms-partition", "Make the program of one rank, with collectives", _partition, OPTIONS),
        Pass(
            "ms-lower-fake-quant",
            "Turn fake-quant into float ops, or its network into an integer one",
            _lower_fake_quant,
            {"mode": "float or integer; the default is float, unless the module has ms.integer"},
        ),
        Pass("ms-reduce-sparse-grad", "Keep the gradients of lookups as rows", _reduce),
        Pass("ms-fuse", "Choose layouts, group ops into kernels and plan memory", _fuse),
        Pass(
            "ms-to-cpu",
            "Lower kernels to tiled, vectorised loops",
            functools.partial(_lower_by, "ms-to-cpu"),
        ),
        Pass(
            "ms-to-gpu",
            "Lower kernels to blocks of threads, for NVIDIA's cards",
            functools.partial(_lower_by, "ms-to-gpu"),
            {
                "arch": "sm_80, sm_90 or sm_90a; the default is the module's, or sm_80",
                "tf32": "true lets tensor cores multiply f32 with 11 significant bits",
            },
        ),
    )
}
_STAGES: dict[str, Callable[..., None] | None] = {
    "ms": None,
    "searched": _search,
    "partitioned": _partition,
    "simplified": _simplify,
    "quantized": _lower_fake_quant,
    "reduced": _reduce,
    "fused": _fuse,
    "cpu": _lower,
    "gpu": _lower,
}


def passes() -> dict[str, Pass]:
    """The built-in passes, and one for each rewrite rule."""
    return PASSES | {
        rule.name: Pass(rule.name, rule.summary, functools.partial(_apply_rules, rules=[rule]))
        for rule in patterns.rules()
    }


def assembly(module: ir.Module) -> str:
    if _stage(module) != (target := target_of(module)).kind:
        raise IRError(module.operation.location, f"assembly needs --ms-to-{target.kind} first")
    return backend_of(target).assembly(module, target)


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
        on_gpu = is_gpu(self.plan.architecture)
        has |= {"quantized": self.has_fake_quant, "cpu": not on_gpu, "gpu": on_gpu}
        return tuple(name for name in _STAGES if has.get(name, True))

    def _replay(self, stage: str, show: Callable[[ir.Module], _T]) -> _T:
        if stage not in self.stages:
            raise ValueError(f"no stage {stage!r}: the stages are {', '.join(self.stages)}")
        # The warnings were given once.
        with new_context(), ir.Location.unknown(), warnings.catch_warnings(action="ignore"):
            module = ir.Module.parse(self._bytecode)
            if run := _STAGES[stage]:
                run(module, self._rules)
            return show(module)

    def ir(self, stage: str) -> str:
        return self._replay(
            stage, lambda m: str(m.operation.get_asm(enable_debug_info=True, use_local_scope=True))
        )

    def assembly(self) -> str:
        return self._replay(self.stages[-1], assembly)

    def remarks(self) -> list[str]:
        with new_context(), warnings.catch_warnings(record=True, action="always") as given:
            _reduce(ir.Module.parse(self._bytecode), self._rules)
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
            "fused", lambda m: [work_of(read_function(f)) for f in _functions(m, private=True)]
        )


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Python's collector walks a large graph so often that its time outgrows the passes'."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def compile_module(module: ir.Module, target: AnyTarget) -> Compiled:
    """Compiles the function `main`, as the passes would, but writes no stage that it can skip."""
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
    launches, kernels = _fused(reduced, target)
    code = compile_kernels(kernels, target)
    # A plan is made from kernels by the names that launches give them.
    named = [replace(each, symbol=k.name) for each, k in zip(code, kernels, strict=True)]
    return replace(make_plan(launches, named, target), kernels=tuple(code)), reduced is not main


def _planned(module: ir.Module, rules: Sequence[patterns.Rule], target: AnyTarget) -> Compiled:
    module.operation.verify()
    if _stage(module) != "ms" or _applied(module):
        _lower(module, rules)
        main = read_function(ir.SymbolTable(module.operation)["main"])
        kernels = backend_of(target).assembler(module, target)()
        return Compiled(make_plan(main, kernels, target), b"")
    operation = ir.SymbolTable(module.operation)["main"]
    with operation.location:
        main, report, identity = patterns.apply_patterns(read_function(operation), rules), None, ""
        if settings := settings_of(module):
            graph, report = search(main, settings)
            identity = identity_of(main := partition(graph, settings))
        else:
            main = _simplified(main)
        lowered = _quantized(module, main)
        plan, has_rows = _plan(lowered, target, is_partitioned=bool(report))
    flags = has_rows, lowered is not main, has_only_float_products(lowered)
    return Compiled(plan, b"", (), report, identity, *flags)
