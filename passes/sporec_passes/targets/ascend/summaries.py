"""What a task says of its kernel: a title, and the work that an estimate counts."""

import math

from sporec_dialects import Function, Node, Op
from sporec_dialects.ascend.cube import Cube
from sporec_dialects.ascend.formats import TransData
from sporec_dialects.op import Elementwise, Inlinable, InPlace, Reduction, View
from sporec_dialects.ops import Gather, Materialize, Reshape, Slice
from sporec_passes.work import work_of
from sporec_runtime.ascend import hardware

_NAMED = 4  # ops in a title


def _name(op: Op) -> str:
    if isinstance(op, Cube):
        return op.title
    name = "".join(map(str.title, op.name.partition(".")[2].split("_")))
    return name + vars(op).get("kind", "").title() if name == "Reduce" else name


def title_of(nodes: list[Node]) -> str:
    """As in "Conv2D_Add_Relu". What only moves elements is named if it is all there is."""
    leaders = [x for x in nodes if not isinstance(x.op, Inlinable | Materialize)]
    others = [x for x in nodes if x.operands and not isinstance(x.op, View | Materialize)]
    moves = [x for x in nodes if not isinstance(x.op, Materialize)]
    names = [*dict.fromkeys(_name(node.op) for node in [*leaders, *others] or moves)]
    return "_".join(names[:_NAMED]) or "Identity"


def cycles_of(nodes: list[Node]) -> tuple[int, int]:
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


def skipped_bytes(kernel: Function) -> int:
    """Of a table that it only looks rows up in or writes rows of, or of what it only slices."""
    whole = sum(x.nbytes for x in kernel.argument_types + kernel.result_types)
    if isinstance(kernel.results[0].op, InPlace):
        return max(whole - work_of(kernel).bytes, 0)
    read = dict.fromkeys(kernel.arguments, 0)
    for node in kernel.nodes():
        is_part = isinstance(node.op, Gather | Slice)
        for at, x in enumerate(() if isinstance(node.op, Reshape) else node.operands):
            while isinstance(x.op, Reshape):
                (x,) = x.operands
            if x in read:
                read[x] += (node.result if is_part and not at else x).type.nbytes
    return sum(max(x.type.nbytes - size, 0) for x, size in read.items() if size)
