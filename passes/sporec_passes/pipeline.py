"""The passes by name, and the pipeline that they make.

A module records the stage that it has reached. A pass first runs the earlier ones that it needs,
and does nothing to a module that is past it, so the text of any stage can be replayed.
"""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from sporec_dialects import Function, IRError, read_function
from sporec_dialects.mlir import ir
from sporec_passes import patterns
from sporec_passes.autodiff import autodiff, is_expanded, vmap, with_gradients
from sporec_passes.backends import Backend, backend_of
from sporec_passes.modules import functions, rewrite, set_stage, stage_of, write_kernel
from sporec_passes.parallel.options import OPTIONS, with_options
from sporec_passes.parallel.partition import partition
from sporec_passes.parallel.search import search
from sporec_passes.parallel.settings import ATTRIBUTE as PARALLEL
from sporec_passes.parallel.settings import Settings, set_settings, settings_of
from sporec_passes.parallel.sites import Sites
from sporec_passes.parallel.transport import with_transport_calls
from sporec_passes.quant.lower import has_fake_quant, in_floats, in_integers
from sporec_passes.remarks import give, place_of
from sporec_passes.scans import economize_scans
from sporec_passes.simplify import simplify
from sporec_passes.sparse.reduce import reduce_sparse_gradients, without_row_tensors
from sporec_passes.target import (
    AnyTarget,
    ascend_target,
    cpu_target,
    gpu_target,
    set_target,
    target_of,
)
from sporec_passes.vmap import with_examples

_APPLIED, _RANKS, _INTEGER = "ms.rules", "ms.ranks", "ms.integer"
_UNFUSED = ("ms", "simplified")


def _too_late(module: ir.Module) -> str:
    return "once gradients are rows" if stage_of(module) == "reduced" else "once kernels are formed"


def _apply_rules(module: ir.Module, rules: Sequence[patterns.Rule]) -> None:
    if stage_of(module) in _UNFUSED:
        rewrite(module, lambda function: patterns.apply_patterns(function, rules))
        names = sorted({*applied_rules(module), *(rule.name for rule in rules)})
        module.operation.attributes[_APPLIED] = ir.ArrayAttr.get([*map(ir.StringAttr.get, names)])
        set_stage(module, "ms")


def applied_rules(module: ir.Module) -> set[str]:
    names = module.operation.attributes.get(_APPLIED)
    return {str(name).strip('"') for name in names} if isinstance(names, ir.ArrayAttr) else set()


def _apply_new_rules(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    """Rules apply once, before autodiff, however many passes run and wherever a replay starts."""
    rules = patterns.rules() if rules is None else rules
    if not applied_rules(module).issuperset(rule.name for rule in rules):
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
    if stage_of(module) in _UNFUSED:
        _apply_new_rules(module)
        rewrite(module, transform)
        set_stage(module, "ms")
    elif over:
        raise IRError(module.operation.location, f"cannot map {_too_late(module)}")


def _autodiff(module: ir.Module, wrt: str = "") -> None:
    def transform(function: Function) -> Function:
        positions = _positions(function, wrt)
        return autodiff(with_gradients(function, positions) if wrt else function)

    if stage_of(module) in _UNFUSED:
        _apply_new_rules(module)
        rewrite(module, transform)
        set_stage(module, "ms")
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

    if stage_of(module) not in _UNFUSED or _RANKS in module.operation.attributes:
        raise IRError(
            module.operation.location, "cannot share a module that is reduced, fused or partitioned"
        )
    path = options.pop("report", "")
    set_settings(module, settings := with_options(module, options))
    _apply_new_rules(module, rules)
    rewrite(module, transform)
    set_stage(module, "ms")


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


def simplified(function: Function) -> Function:
    return simplify(autodiff(function))


def _simplify(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    if stage_of(module) in _UNFUSED:
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        rewrite(module, simplified)
        set_stage(module, "simplified")


def quantized(module: ir.Module, function: Function, remarks: bool = False) -> Function:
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
    if stage_of(module) not in _UNFUSED:
        if mode == "integer" and _INTEGER not in attributes:
            raise IRError(location, f"cannot lower to integers {_too_late(module)}")
        return
    if mode == "integer" and _INTEGER not in attributes:
        programs = functions(module, private=False)
        if not any(has_fake_quant(read_function(each)) for each in programs):
            give([(*place_of(location), "all stays float, since there is no fake-quant")])
        set_integer(module)
    elif mode == "float" and _INTEGER in attributes:
        del attributes[_INTEGER]
    _simplify(module, rules)
    rewrite(module, lambda function: quantized(module, function, remarks=True))


def set_integer(module: ir.Module) -> None:
    """Has whichever pass lowers its fake-quant do so in integer mode."""
    module.operation.attributes[_INTEGER] = ir.UnitAttr.get()


def _reduced(module: ir.Module, function: Function, remarks: bool = False) -> Function:
    if stage_of(module) == "reduced":
        return function
    # A simplified module may have been edited since.
    is_ready = stage_of(module) == "simplified" and is_expanded(function)
    function = quantized(module, function if is_ready else simplified(function), remarks)
    function, findings = reduce_sparse_gradients(function, _RANKS in module.operation.attributes)
    give([x.spelled() for x in findings] if remarks else ())
    return function


def reduce(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    if stage_of(module) in _UNFUSED:
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        rewrite(module, lambda function: _reduced(module, function, remarks=True))
        set_stage(module, "reduced")


def rewritten_for(
    backend: Backend, function: Function, stage: str = "reduced", until: str = ""
) -> Function:
    """Takes a function at that stage, and does the target's rewrites up to another, or all."""
    rewrites = backend.rewrites()
    stages = ["reduced", *rewrites]
    if stage == "reduced":
        function = economize_scans(with_transport_calls(without_row_tensors(function)))
    for name in stages[stages.index(stage) + 1 : stages.index(until or stages[-1]) + 1]:
        function = rewrites[name](function)
    backend.check(function)
    return function


def _prepare(module: ir.Module, rules: Sequence[patterns.Rule] | None, stage: str) -> None:
    """Up to one of the target's rewrites, or to the stage "fused"."""

    def transform(function: Function) -> Function:
        function = _reduced(module, function) if start == "reduced" else function
        if stage != "fused":
            return rewritten_for(backend, function, start, stage)
        function, kernels = backend.launches(rewritten_for(backend, function, start))
        for kernel in kernels:
            write_kernel(kernel)
        return function

    start = "reduced" if stage_of(module) in _UNFUSED else stage_of(module)
    stages = ["reduced", *(backend := backend_of(target_of(module))).rewrites(), "fused"]
    if start in stages[: stages.index(stage)]:
        _partition_if_asked(module, rules)
        _apply_new_rules(module, rules)
        rewrite(module, transform)
        set_stage(module, stage)


def advance(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, stage: str = ""
) -> None:
    """To one of the target's stages, by default its last."""
    backend = backend_of(target := target_of(module))
    is_early = stage in ("fused", *backend.rewrites())
    _prepare(module, rules, stage if is_early else "fused")
    if not is_early:
        backend.lower(module, stage or target.kind)


_fuse = functools.partial(advance, stage="fused")
_FOR_ASCEND = {
    "select": ("selected", "Choose each op's unit and dtype; add Cast and TransData"),
    "formats": ("formatted", "Cancel TransData and Cast between the cube's ops"),
    "tasks": ("tasks", "Fuse, and make a task of each kernel, copy and call"),
    "float-status": ("float-status", "Clear the overflow flag, and read it"),
    "hccl": ("hccl", "Make HCCL tasks, with tensors of their own"),
    "host-copies": ("host-copies", "Copy what passes between the host and the device"),
    "atomic-clean": ("atomic-clean", "Zero what kernels add to, and what collectives send"),
    "labels": ("labels", "Flatten branches and loops into labels"),
    "loop-sink": ("loop-sink", "With sink=true, have the device loop over batches"),
    "streams": ("streams", "Deal tasks out to streams, and order those with events"),
    "memory": ("memory", "Give each buffer an offset"),
}
_ASCEND_OPTIONS = {
    "sink": "true sinks the loop over batches",
    "memory": "the device's bytes; the default is the module's, or 30 GiB",
}
_TARGETS: dict[str, Callable[..., AnyTarget]] = {
    "ms-to-cpu": cpu_target,
    "ms-to-gpu": gpu_target,
    **dict.fromkeys(["ms-to-ascend", *(f"ms-ascend-{x}" for x in _FOR_ASCEND)], ascend_target),
}


def aim(name: str, module: ir.Module, **options: str) -> bool:
    """Sets the target of that pass, if it has one, which the passes before it need too."""
    if name not in _TARGETS:
        return False
    target, own = _TARGETS[name](module, **options), target_of(module)
    if stage_of(module) not in (*_UNFUSED, "reduced") and target != own:
        message = f"cannot change the target of kernels that were formed for {own.architecture}"
        raise IRError(module.operation.location, f"{message}; start from an earlier stage")
    set_target(module, target)
    return True


def _lowering(name: str, summary: str, options: Mapping[str, str], stage: str = "") -> "Pass":
    def run(module: ir.Module, **given: str) -> None:
        aim(name, module, **given)
        advance(module, None, stage)

    return Pass(name, summary, run, options)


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
        Pass("ms-reduce-sparse-grad", "Keep the gradients of lookups as rows", reduce),
        Pass("ms-fuse", "Choose layouts, group ops into kernels and plan memory", _fuse),
        _lowering("ms-to-cpu", "Lower kernels to tiled, vectorised loops", {}),
        _lowering(
            "ms-to-gpu",
            "Lower kernels to blocks of threads, for NVIDIA's cards",
            {
                "arch": "sm_80, sm_90 or sm_90a; the default is the module's, or sm_80",
                "tf32": "true lets tensor cores multiply f32 with 11 significant bits",
            },
        ),
        _lowering("ms-to-ascend", "Make a verified task list, and tiled kernels", _ASCEND_OPTIONS),
        *(
            _lowering(f"ms-ascend-{name}", summary, _ASCEND_OPTIONS, stage)
            for name, (stage, summary) in _FOR_ASCEND.items()
        ),
    )
}
STAGES: dict[str, Callable[..., None] | None] = {
    "ms": None,
    "searched": _search,
    "partitioned": _partition,
    "simplified": _simplify,
    "quantized": _lower_fake_quant,
    "reduced": reduce,
    **{name: functools.partial(advance, stage=name) for name in ("selected", "formatted")},
    **{name: functools.partial(advance, stage=name) for name in ("fused", "tasks")},
    **dict.fromkeys(("cpu", "gpu", "ascend"), advance),
}


def passes() -> dict[str, Pass]:
    """The built-in passes, and one for each rewrite rule."""
    return PASSES | {
        rule.name: Pass(rule.name, rule.summary, functools.partial(_apply_rules, rules=[rule]))
        for rule in patterns.rules()
    }


def assembly(module: ir.Module) -> str:
    if stage_of(module) != (target := target_of(module)).kind:
        raise IRError(module.operation.location, f"assembly needs --ms-to-{target.kind} first")
    return backend_of(target).assembly(module)
