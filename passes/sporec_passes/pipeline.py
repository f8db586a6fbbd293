"""The passes by name, with their options, and the stages that they give."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sporec_dialects import IRError
from sporec_dialects.mlir import ir
from sporec_passes import patterns
from sporec_passes.advancing import (
    UNFUSED,
    advance,
    apply_rules,
    expand_maps,
    expand_transforms,
    lower_fake_quant,
    partition_module,
    reduce,
    search_strategies,
    simplify_module,
)
from sporec_passes.modules import stage_of
from sporec_passes.parallel.options import OPTIONS
from sporec_passes.target import (
    AnyTarget,
    ascend_target,
    cpu_target,
    gpu_target,
    set_target,
    target_of,
)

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
    if stage_of(module) not in (*UNFUSED, "reduced") and target != own:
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
            expand_transforms,
            {"wrt": "also return the gradients of the results' sum for these arguments, as 0,2"},
        ),
        Pass(
            "ms-vmap",
            "Expand ms.vmap, and the derivatives that it covers",
            expand_maps,
            {
                "over": "give these arguments, as 0,2, and all results a first axis of examples",
                "size": "the number of those examples",
            },
        ),
        Pass(
            "ms-simplify", "Fold ops and constants; drop repeated and unused ops", simplify_module
        ),
        Pass("ms-search-strategy", "Choose how devices share each op", search_strategies, OPTIONS),
        Pass(
            "ms-partition",
            "Make the program of one rank, with collectives",
            partition_module,
            OPTIONS,
        ),
        Pass(
            "ms-lower-fake-quant",
            "Turn fake-quant into float ops, or its network into an integer one",
            lower_fake_quant,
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
    "searched": search_strategies,
    "partitioned": partition_module,
    "simplified": simplify_module,
    "quantized": lower_fake_quant,
    "reduced": reduce,
    **{name: functools.partial(advance, stage=name) for name in ("selected", "formatted")},
    **{name: functools.partial(advance, stage=name) for name in ("fused", "tasks")},
    **dict.fromkeys(("cpu", "gpu", "ascend"), advance),
}


def passes() -> dict[str, Pass]:
    """The built-in passes, and one for each rewrite rule."""
    return PASSES | {
        rule.name: Pass(rule.name, rule.summary, functools.partial(apply_rules, rules=[rule]))
        for rule in patterns.rules()
    }
