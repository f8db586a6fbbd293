"""A module's functions, and the stage that it has reached."""

from collections.abc import Callable

from sporec_dialects import Function, read_function, write_function
from sporec_dialects.mlir import func, ir

_STAGE = "ms.stage"


def stage_of(module: ir.Module) -> str:
    attributes = module.operation.attributes
    return str(attributes[_STAGE]).strip('"') if _STAGE in attributes else "ms"


def set_stage(module: ir.Module, stage: str) -> None:
    if stage != stage_of(module):
        module.operation.attributes[_STAGE] = ir.StringAttr.get(stage)


def functions(module: ir.Module, private: bool) -> list[func.FuncOp]:
    """Programs are public, and their kernels private."""
    found = [op for op in module.body.operations if isinstance(op, func.FuncOp)]
    return [op for op in found if ("sym_visibility" in op.attributes) == private]


def rewrite(module: ir.Module, transform: Callable[[Function], Function]) -> None:
    for old in functions(module, private=False):
        with old.location, ir.InsertionPoint(old):
            write_function(transform(read_function(old)))
        old.erase()


def write_kernel(kernel: Function) -> None:
    write_function(kernel).attributes["sym_visibility"] = ir.StringAttr.get("private")
