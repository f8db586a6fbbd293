"""Machine code by the structure of a fused kernel, so that a known one is not lowered again."""

import functools
import struct
from pathlib import Path
from typing import NamedTuple

from sporec_dialects import Function, Node, Op, TensorType, Value
from sporec_dialects.mlir import ir
from sporec_passes import cache
from sporec_passes.target import Target
from sporec_passes.targets import cpu
from sporec_runtime import plan

# Each kernel is an object file of its own, so one symbol serves all, wherever they are launched.
_SYMBOL = "main_kernel"
_KEPT = 8192  # kernels in memory, of a few kilobytes each
_SIZES = struct.Struct("<qq")  # work items, and bytes of scratch


class _Structure(NamedTuple):
    """A function without its name and locations. Values are numbered: arguments, then results."""

    arguments: tuple[TensorType, ...]
    nodes: tuple[tuple[Op, tuple[int, ...], tuple[TensorType, ...]], ...]
    results: tuple[int, ...]
    updates: tuple[tuple[int, int], ...]

    @staticmethod
    def of(function: Function) -> "_Structure":
        nodes = function.nodes()
        number = function.numbered(nodes).__getitem__
        return _Structure(
            tuple(function.argument_types),
            tuple(
                (node.op, tuple(map(number, node.operands)), tuple(x.type for x in node.results))
                for node in nodes
            ),
            tuple(map(number, function.results)),
            tuple(function.updates.items()),
        )

    def function(self) -> Function:
        arguments = list(map(Value, self.arguments))
        values = arguments.copy()
        for op, operands, types in self.nodes:
            values += Node(op, [values[i] for i in operands], types).results
        results = [values[i] for i in self.results]
        return Function(_SYMBOL, arguments, results, updates=dict(self.updates))


def compile_kernels(kernels: list[Function], target: Target) -> list[plan.Kernel]:
    folder = cache.folder()
    compiled = []
    for kernel in kernels:
        last = kernel.results[0].node
        with last.location if last else ir.Location.current:
            compiled.append(_known(_Structure.of(kernel), target, folder))
    return compiled


@functools.lru_cache(_KEPT)
def _known(structure: _Structure, target: Target, folder: Path) -> plan.Kernel:
    def build() -> bytes:
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            cpu.lower_kernel(structure.function(), target)
        (kernel,) = cpu.assemble(module, target)
        return _SIZES.pack(kernel.items, kernel.scratch_bytes) + kernel.code

    # The cache's digest of the compiler does not cover the code of a user's own ops.
    is_ours = all(type(op).__module__.startswith(cache.PACKAGES) for op, _, _ in structure.nodes)
    data = cache.cached(f"{target} {structure}", build) if is_ours else build()
    return plan.Kernel(_SYMBOL, data[_SIZES.size :], *_SIZES.unpack_from(data))
