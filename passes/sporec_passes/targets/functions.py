"""Refuses an op that lowers to a math function which its target lacks."""

import functools
from collections.abc import Collection

from sporec_dialects import Function
from sporec_dialects.errors import NoKernelError
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import ir
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import DType
from sporec_passes.rewriting import all_nodes


def check_functions(function: Function, known: Collection[str], target: str) -> None:
    """`known` names ops of upstream's `math` dialect, and functions that kernels may call."""
    for node in all_nodes(function):
        if isinstance(op := node.op, Elementwise):
            for name in _needed(op, tuple([x.dtype for x in node.operands])):
                if name not in known:
                    message = f"'{op.name}' lowers to {name}, which the target {target!r} lacks"
                    raise NoKernelError(node.location, message)


@functools.lru_cache(1024)
def _needed(op: Elementwise, dtypes: tuple[DType, ...]) -> tuple[str, ...]:
    module, names = ir.Module.create(), []

    def note(each: ir.Operation) -> ir.WalkResult:
        if each.name.startswith("math."):
            names.append(each.name)
        elif each.name == "func.call":
            names.append(each.attributes["callee"].value)
        return ir.WalkResult.ADVANCE

    with ir.InsertionPoint(module.body):
        op.lower(*(Lanes.constant(0, op.working_dtype(dtype), 1) for dtype in dtypes))
    module.operation.walk(note)
    return tuple(dict.fromkeys(names))
