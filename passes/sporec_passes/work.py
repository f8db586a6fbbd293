"""How much a kernel computes and moves, for profiles."""

import math
from typing import NamedTuple

from sporec_dialects import Function, Node, ops
from sporec_dialects.op import Elementwise, Inlinable, InPlace, Reduction, View


class Work(NamedTuple):
    summary: str
    flops: int  # a multiply-add counts 2, and any other elementwise op 1
    bytes: int  # of its buffers, each counted once


def work_of(kernel: Function) -> Work:
    nodes = kernel.nodes()
    values = [*kernel.arguments, *kernel.results]
    if isinstance(kernel.results[0].op, InPlace):  # it touches few elements of the first and last
        values = values[len(kernel.results) : -len(kernel.results)]
        if isinstance(kernel.results[0].op, ops.PutRows):
            values += 2 * kernel.results[0].operands[len(kernel.results) : -1]
    leader = next((node for node in nodes if not isinstance(node.op, Inlinable)), nodes[-1])
    leader = next((node for node in nodes if isinstance(node.op, ops.MatMul)), leader)
    return Work(
        _summary(leader, nodes), sum(map(_flops, nodes)), sum(x.type.nbytes for x in values)
    )


def _flops(node: Node) -> int:
    op, size = node.op, node.results[0].type.size
    if isinstance(op, ops.MatMul):
        return 2 * size * math.prod(op.shapes(*(x.shape for x in node.operands)).depth)
    if isinstance(op, Reduction):
        return size * math.prod(op.extents(node.operands[0].type))
    return size if isinstance(op, Elementwise) else 0


def _summary(leader: Node, nodes: list[Node]) -> str:
    """As in "matmul 128x768x3072 + add, erf"."""
    sizes = leader.results[0].shape
    if isinstance(leader.op, ops.MatMul):
        batch, *rest = map(math.prod, leader.op.shapes(*(x.shape for x in leader.operands)))
        sizes = (batch, *rest)[batch == 1 :]
    others = dict.fromkeys(
        node.op.name.removeprefix("ms.")
        for node in nodes
        if node is not leader and node.operands and not isinstance(node.op, View)
    )
    title = f"{leader.op.name.removeprefix('ms.')} {'x'.join(map(str, sizes))}".strip()
    return f"{title} + {', '.join(others)}" if others else title
