"""What the pipeline asks of a target, with the answers of those whose plan the runtime steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol, cast

from sporec_dialects import Function, IRError, ops, read_function
from sporec_dialects.mlir import func, ir
from sporec_dialects.op import Transform
from sporec_dialects.ops.collectives import Collective
from sporec_passes.cuts import check_stages
from sporec_passes.fuse import fuse
from sporec_passes.known_kernels import Lowering, compile_kernels, package_of
from sporec_passes.memory import assign_buffers
from sporec_passes.modules import functions, set_stage, stage_of
from sporec_passes.simplify import merge_duplicates
from sporec_passes.staging import Limits, staged
from sporec_passes.storing import is_task
from sporec_passes.target import AnyTarget
from sporec_passes.targets.functions import check_functions
from sporec_passes.tasks import make_plan
from sporec_runtime.plan import Plan


class _Package(Lowering, Protocol):
    """The functions of `targets.cpu` and of `targets.gpu`."""

    FUNCTIONS: set[str]

    def prepared(self, function: Function, target: Any) -> Function: ...

    def tile_limits(self, target: Any) -> Limits: ...

    def assembly(self, module: ir.Module, target: Any) -> str: ...


class Backend:
    def __init__(self, target: Any) -> None:
        self.target = target
        self._package = cast(_Package, package_of(target))

    def rewrites(self) -> dict[str, Callable[[Function], Function]]:
        """From a reduced function to the forms that it lowers, each by the stage that it gives."""
        return {"prepared": lambda function: self._package.prepared(function, self.target)}

    def check(self, function: Function) -> None:
        """Refuses a rewritten function whose kernels would need a math function that it lacks."""
        check_functions(function, self._package.FUNCTIONS, self.target.kind)

    def launches(self, function: Function) -> tuple[Function, list[Function]]:
        """A rewritten function as launches with buffers, and its kernels."""
        function, kernels = fuse(merge_duplicates(function))
        function, kernels = staged(function, kernels, self._package.tile_limits(self.target))
        return assign_buffers(function, {kernel.name: kernel for kernel in kernels}), kernels

    def lower(self, module: ir.Module, stage: str) -> None:
        """Takes a module that is fused, or further on, as far as that stage."""
        if stage_of(module) != "fused":
            return
        # The calls keep their tensor types, so each kernel stays behind as a declaration.
        for old in functions(module, private=True):
            with old.location, ir.InsertionPoint(old):
                if not old.is_external:
                    _check_kernel(kernel := read_function(old))
                    self._package.lower_kernel(kernel, self.target)
                    func.FuncOp(old.name.value, old.type, visibility="private")
                    old.erase()
        set_stage(module, stage)

    def plan(self, launches: Function, kernels: list[Function]) -> Plan:
        code = compile_kernels(kernels, self.target)
        # A plan is made from kernels by the names that launches give them.
        named = [replace(each, symbol=k.name) for each, k in zip(code, kernels, strict=True)]
        return replace(make_plan(launches, named, self.target), kernels=tuple(code))

    def plan_of(self, module: ir.Module) -> Plan:
        """Of one that is lowered."""
        main = read_function(ir.SymbolTable(module.operation)["main"])
        return make_plan(main, self._package.assembler(module, self.target)(), self.target)

    def assembly(self, module: ir.Module) -> str:
        return self._package.assembly(module, self.target)


def _check_kernel(kernel: Function) -> None:
    """Refuses what only edited text can hold."""
    if not kernel.results:
        raise IRError(ir.Location.current, f"the kernel '{kernel.name}' needs a result")
    for node in kernel.nodes():
        if is_task(node.op) or isinstance(node.op, ops.Launch | Transform | Collective):
            raise IRError(node.location, f"'{node.op.name}' cannot stand in a kernel")
    check_stages(kernel)


def backend_of(target: AnyTarget) -> Backend:
    """A package may have a class of its own."""
    return cast(Backend, getattr(package_of(target), "OwnBackend", Backend)(target))
