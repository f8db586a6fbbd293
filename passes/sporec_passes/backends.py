"""What the pipeline asks of a target. Each package in `targets` has these functions."""

import importlib
from collections.abc import Callable
from typing import Any, Protocol, cast

from sporec_dialects import Function
from sporec_dialects.mlir import ir
from sporec_passes.staging import Limits
from sporec_passes.target import AnyTarget
from sporec_runtime.plan import Kernel


class Backend(Protocol):
    def prepared(self, function: Function, target: Any) -> Function:
        """Takes a reduced function. Gives one with no composites, in the forms that it lowers."""

    def tile_limits(self, target: Any) -> Limits: ...

    def lower_kernel(self, function: Function, target: Any) -> None:
        """Builds it at the current insertion point."""

    def assembler(self, module: ir.Module, target: Any) -> Callable[[], list[Kernel]]:
        """Does MLIR's part. What it returns does LLVM's, which may run in another thread."""

    def assembly(self, module: ir.Module, target: Any) -> str: ...


def backend_of(target: AnyTarget) -> Backend:
    return cast(Backend, importlib.import_module(f"sporec_passes.targets.{target.kind}"))
