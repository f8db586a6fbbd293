"""The kernels of a task list, to which its passes may add small ones of their own."""

from collections.abc import Callable, Iterable

from sporec_dialects import Function, Value
from sporec_dialects.ascend.tasks import AI_CORE, Buffer, Kernel, Task
from sporec_dialects.mlir import ir
from sporec_dialects.ops.calls import Symbol
from sporec_passes.targets.ascend.summaries import cycles_of, skipped_bytes, title_of
from sporec_passes.targets.ascend.units import is_atomic, unit_of


class Catalogue:
    def __init__(self, kernels: Iterable[Function]) -> None:
        self.kernels = {kernel.name: kernel for kernel in kernels}
        self._made: dict[object, Kernel] = {}

    def op_for(self, name: str, location: ir.Location, title: str = "") -> Kernel:
        nodes = self.kernels[name].nodes()
        unit = unit_of(nodes, location)
        cycles = cycles_of(nodes) if unit == AI_CORE else (0, 0)
        accumulates = is_atomic(node.op for node in nodes)
        work = *cycles, skipped_bytes(self.kernels[name])
        return Kernel(Symbol(name), unit, title or title_of(nodes), accumulates, *work)

    def task(self, title: str, rule: Callable[[Value], Value], x: Buffer, y: Buffer) -> Task:
        """Computes y from x, on the device."""
        if (title, x.type) not in self._made:
            name, argument = f"helper{len(self.kernels)}", Value(x.type)
            self.kernels[name] = Function(name, [argument], [rule(argument)])
            self._made[title, x.type] = self.op_for(name, ir.Location.unknown(), title)
        return Task(self._made[title, x.type], [x], [y])
