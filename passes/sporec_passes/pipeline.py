"""The passes by name, and the pipeline that they make.

A module records the stage that it has reached. A pass first runs the earlier ones that it needs,
and does nothing to a module that is past it, so the text of any stage can be replayed.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sporec_dialects import Function, IRError, new_context, read_function, write_function
from sporec_dialects.mlir import func, ir
from sporec_passes.autodiff import autodiff, with_gradients
from sporec_passes.fuse import fuse
from sporec_passes.layout import decompose, sink_rearrangements
from sporec_passes.memory import assign_buffers, make_plan
from sporec_passes.simplify import merge_duplicates, simplify
from sporec_passes.target import Target, set_target, target_of
from sporec_passes.targets import cpu
from sporec_runtime.plan import Plan

_STAGE = "ms.stage"


def _stage(module: ir.Module) -> str:
    attributes = module.operation.attributes
    return str(attributes[_STAGE]).strip('"') if _STAGE in attributes else "ms"


def _set_stage(module: ir.Module, stage: str) -> None:
    module.operation.attributes[_STAGE] = ir.StringAttr.get(stage)


def _functions(module: ir.Module, private: bool) -> list[func.FuncOp]:
    """Programs are public, and their kernels private."""
    found = [op for op in module.body.operations if isinstance(op, func.FuncOp)]
    return [op for op in found if ("sym_visibility" in op.attributes) == private]


def _rewrite(module: ir.Module, transform: Callable[[Function], Function]) -> None:
    for old in _functions(module, private=False):
        with old.location, ir.InsertionPoint(old):
            write_function(transform(read_function(old)))
        old.erase()


def _differentiated(function: Function) -> Function:
    for node in function.nodes():
        if node.op.name == "func.call":
            raise IRError(node.location, "calls are not supported before kernels are formed")
    return autodiff(function)


def _autodiff(module: ir.Module, wrt: str = "") -> None:
    def transform(function: Function) -> Function:
        known = [str(position) for position in range(len(function.arguments))]
        if unknown := [position for position in wrt.split(",") if wrt and position not in known]:
            raise IRError(ir.Location.current, f"'{function.name}' has no argument {unknown[0]!r}")
        positions = [int(position) for position in wrt.split(",") if wrt]
        return _differentiated(with_gradients(function, positions) if wrt else function)

    if _stage(module) == "ms":
        _rewrite(module, transform)
    elif wrt:
        raise IRError(module.operation.location, "cannot differentiate once kernels are formed")


def _simplify(module: ir.Module) -> None:
    if _stage(module) == "ms":
        _rewrite(module, lambda function: simplify(_differentiated(function)))


def _fuse(module: ir.Module) -> None:
    def transform(function: Function) -> Function:
        function = simplify(decompose(simplify(_differentiated(function))))
        function = simplify(sink_rearrangements(cpu.pack_matmuls(function, target)))
        function, kernels = fuse(merge_duplicates(cpu.split_reductions(function)))
        for kernel in kernels:
            write_function(kernel).attributes["sym_visibility"] = ir.StringAttr.get("private")
        return assign_buffers(function, {kernel.name: kernel for kernel in kernels})

    if _stage(module) == "ms":
        target = target_of(module)
        _rewrite(module, transform)
        _set_stage(module, "fused")


def _to_cpu(module: ir.Module) -> None:
    _fuse(module)
    if _stage(module) == "fused":
        # The calls keep their tensor types, so each kernel stays behind as a declaration.
        for old in _functions(module, private=True):
            with old.location, ir.InsertionPoint(old):
                if not old.is_external:
                    cpu.lower_kernel(read_function(old), target_of(module))
                    func.FuncOp(old.name.value, old.type, visibility="private")
                    old.erase()
        _set_stage(module, "cpu")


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
            "Expand ms.grad into the ops of the backward pass",
            _autodiff,
            {"wrt": "also return the gradients of the results' sum for these arguments, as 0,2"},
        ),
        Pass("ms-simplify", "Fold ops and constants; drop repeated and unused ops", _simplify),
        Pass("ms-fuse", "Choose layouts, group ops into kernels and plan memory", _fuse),
        Pass("ms-to-cpu", "Lower kernels to tiled, vectorised loops", _to_cpu),
    )
}
_STAGES = {"ms": None, "simplified": _simplify, "fused": _fuse, "cpu": _to_cpu}


def assembly(module: ir.Module) -> str:
    if _stage(module) != "cpu":
        raise IRError(module.operation.location, "assembly needs --ms-to-cpu first")
    return cpu.assembly(module, target_of(module))


@dataclass(frozen=True)
class Compiled:
    """Keeps only the first stage, as bytecode: the others are replayed when asked for."""

    plan: Plan
    _bytecode: bytes
    stages = tuple(_STAGES)

    def _replay(self, stage: str, show: Callable[..., str]) -> str:
        if stage not in _STAGES:
            raise ValueError(f"no stage {stage!r}: the stages are {', '.join(_STAGES)}")
        with new_context():
            module = ir.Module.parse(self._bytecode)
            if run := _STAGES[stage]:
                run(module)
            return show(module)

    def ir(self, stage: str) -> str:
        return self._replay(
            stage, lambda m: str(m.operation.get_asm(enable_debug_info=True, use_local_scope=True))
        )

    def assembly(self) -> str:
        return self._replay("cpu", assembly)


def compile_module(module: ir.Module, target: Target) -> Compiled:
    """Compiles the function `main`, lowering the module in place."""
    set_target(module, target)
    module.operation.verify()
    source = io.BytesIO()
    module.operation.write_bytecode(source)
    _to_cpu(module)
    main = read_function(ir.SymbolTable(module.operation)["main"])
    return Compiled(make_plan(main, cpu.assemble(module, target), target), source.getvalue())
