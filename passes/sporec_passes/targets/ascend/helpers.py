"""The kernels of a task list, to which its passes may add small ones of their own."""

import math
from collections.abc import Callable, Iterable

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.ascend.cube import Cube
from sporec_dialects.ascend.formats import TransData
from sporec_dialects.ascend.tasks import AI_CORE, Buffer, Kernel, Task
from sporec_dialects.mlir import ir
from sporec_dialects.op import Elementwise, Inlinable, Reduction, View
from sporec_dialects.ops import Materialize
from sporec_dialects.ops.calls import Symbol
from sporec_passes.targets.ascend.units import is_atomic, unit_of
from sporec_runtime.ascend import hardware

_NAMED = 4  # ops in a title


class Helpers:
    def __init__(self, kernels: Iterable[Function]) -> None:
        self.kernels = {kernel.name: kernel for kernel in kernels}
        self._made: dict[object, Kernel] = {}

    def op_for(self, name: str, location: ir.Location, title: str = "") -> Kernel:
        nodes = self.kernels[name].nodes()
        unit = unit_of(nodes, location)
        cycles = _cycles(nodes) if unit == AI_CORE else (0, 0)
        accumulates = is_atomic(node.op for node in nodes)
        return Kernel(Symbol(name), unit, title or _title(nodes), accumulates, *cycles)

    def task(self, title: str, rule: Callable[[Value], Value], x: Buffer, y: Buffer) -> Task:
        """Computes y from x, on the device."""
        if (title, x.type) not in self._made:
            name, argument = f"helper{len(self.kernels)}", Value(x.type)
            self.kernels[name] = Function(name, [argument], [rule(argument)])
            self._made[title, x.type] = self.op_for(name, ir.Location.unknown(), title)
        return Task(self._made[title, x.type], [x], [y])


def _name(op: Op) -> str:
    if isinstance(op, Cube):
        return op.title
    name = "".join(map(str.title, op.name.partition(".")[2].split("_")))
    return name + vars(op).get("kind", "").title() if name == "Reduce" else name


def _title(nodes: list[Node]) -> str:
    """As in "Conv2D_Add_Relu". What only moves elements is named if it is all there is."""
    leaders = [x for x in nodes if not isinstance(x.op, Inlinable | Materialize)]
    others = [x for x in nodes if x.operands and not isinstance(x.op, View | Materialize)]
    moves = [x for x in nodes if not isinstance(x.op, Materialize)]
    names = [*dict.fromkeys(_name(node.op) for node in [*leaders, *others] or moves)]
    return "_".join(names[:_NAMED]) or "Identity"


def _cycles(nodes: list[Node]) -> tuple[int, int]:
    """Of one core's cube, and of its vector unit."""
    macs = vector_bytes = 0
    for node in nodes:
        if isinstance(op := node.op, Cube):
            a, b = node.operands
            macs += (
                node.result.type.size
                * math.prod(op.extents(a.shape, b.shape))
                * a.dtype.itemsize
                // 2
            )
        elif isinstance(op, Elementwise | Reduction | TransData):
            vector_bytes += max(x.type.nbytes for x in (*node.operands, node.result))
    return -(-macs // hardware.CUBE_MACS), -(-vector_bytes // hardware.VECTOR_BYTES)
