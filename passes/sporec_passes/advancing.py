"""Takes a module from stage to stage.

A module records the stage that it has reached. A pass first runs the earlier ones that it needs,
and does nothing to a module that is past it, so the text of any stage can be replayed.
"""

import warnings
from collections.abc import Callable, Sequence

from sporec_dialects import Function, IRError, read_function
from sporec_dialects.mlir import ir
from sporec_passes import patterns
from sporec_passes.autodiff import autodiff, is_expanded, vmap, with_gradients
from sporec_passes.backends import Backend, backend_of
from sporec_passes.modules import functions, rewrite, set_stage, stage_of, write_kernel
from sporec_passes.parallel.options import with_options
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
    target_of,
)
from sporec_passes.vmap import with_examples

_APPLIED, _RANKS, _INTEGER = "ms.rules", "ms.ranks", "ms.integer"
UNFUSED = ("ms", "simplified")


def _too_late(module: ir.Module) -> str:
    return "once gradients are rows" if stage_of(module) == "reduced" else "once kernels are formed"


def apply_rules(module: ir.Module, rules: Sequence[patterns.Rule]) -> None:
    if stage_of(module) in UNFUSED:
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
        apply_rules(module, rules)


def _positions(function: Function, option: str) -> list[int]:
    known = [str(position) for position in range(len(function.arguments))]
    given = option.split(",") if option else []
    if unknown := [position for position in given if position not in known]:
        raise IRError(ir.Location.current, f"'{function.name}' has no argument {unknown[0]!r}")
    return [int(position) for position in given]


def _transform(module: ir.Module, transform: Callable[[Function], Function], asked: str) -> None:
    """`asked` names what the pass's options want, if anything, which a later stage must refuse."""
    if stage_of(module) in UNFUSED:
        _apply_new_rules(module)
        rewrite(module, transform)
        set_stage(module, "ms")
    elif asked:
        raise IRError(module.operation.location, f"cannot {asked} {_too_late(module)}")


def expand_maps(module: ir.Module, over: str = "", size: str = "") -> None:
    def transform(function: Function) -> Function:
        positions = _positions(function, over)
        return vmap(with_examples(function, positions, int(size)) if over else function)

    if (over or size) and not (over and size.isdecimal()):
        raise IRError(module.operation.location, "needs both options, as in 'over=0,2 size=8'")
    _transform(module, transform, over and "map")


def expand_transforms(module: ir.Module, wrt: str = "") -> None:
    def transform(function: Function) -> Function:
        positions = _positions(function, wrt)
        return autodiff(with_gradients(function, positions) if wrt else function)

    _transform(module, transform, wrt and "differentiate")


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

    if stage_of(module) not in UNFUSED or _RANKS in module.operation.attributes:
        raise IRError(
            module.operation.location, "cannot share a module that is reduced, fused or partitioned"
        )
    path = options.pop("report", "")
    set_settings(module, settings := with_options(module, options))
    _apply_new_rules(module, rules)
    rewrite(module, transform)
    set_stage(module, "ms")


def search_strategies(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, **options: str
) -> None:
    _shared(module, options, lambda graph, _: graph.function, rules)


def partition_module(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, **options: str
) -> None:
    _shared(module, options, partition, rules)
    attributes = module.operation.attributes
    attributes[_RANKS] = attributes[PARALLEL]["devices"]
    del attributes[PARALLEL]


def _partition_if_asked(module: ir.Module, rules: Sequence[patterns.Rule] | None) -> None:
    if settings_of(module):
        partition_module(module, rules)


def simplified(function: Function) -> Function:
    return simplify(autodiff(function))


def simplify_module(module: ir.Module, rules: Sequence[patterns.Rule] | None = None) -> None:
    if stage_of(module) in UNFUSED:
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


def lower_fake_quant(
    module: ir.Module, rules: Sequence[patterns.Rule] | None = None, /, mode: str = ""
) -> None:
    location, attributes = module.operation.location, module.operation.attributes
    if mode not in ("", "float", "integer"):
        raise IRError(location, f"needs 'float' or 'integer' as the mode, got {mode!r}")
    if stage_of(module) not in UNFUSED:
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
    simplify_module(module, rules)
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
    if stage_of(module) in UNFUSED:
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

    start = "reduced" if stage_of(module) in UNFUSED else stage_of(module)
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


def assembly(module: ir.Module) -> str:
    if stage_of(module) != (target := target_of(module)).kind:
        raise IRError(module.operation.location, f"assembly needs --ms-to-{target.kind} first")
    return backend_of(target).assembly(module)
