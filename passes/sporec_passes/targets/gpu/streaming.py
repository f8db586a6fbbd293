"""Finds the attention in half precision whose scores nothing else reads."""

from collections import defaultdict

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import Elementwise
from sporec_dialects.ops.attention import softmax
from sporec_dialects.tensors import BF16, F16
from sporec_passes.matching import Pattern
from sporec_passes.rewriting import all_bodies, rewritten

_WIDEST_HEAD, _FEWEST = 128, 16  # of its queries and keys
_SOFTMAX = Pattern(softmax, None)


def with_streamed_attention(function: Function) -> Function:
    scores: dict[Node, Value] = {}
    inlined: set[Node] = set()
    for body in all_bodies(function):
        readers = defaultdict[Value, set[Node | None]](set)
        for node in (nodes := body.nodes()):
            for x in node.operands:
                readers[x].add(node)
        for x in body.results:
            readers[x].add(None)
        for node in nodes:
            if (found := _attention(node)) and _are_private(found[1], node, readers):
                scores[node] = found[0]
                inlined.add(found[1])
    new: dict[Value, Value] = {}

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.MatMul) and node in scores:
            op, operands = ops.SoftmaxMatMul(op.batch, 1), [new[scores[node]], operands[1]]
        elif isinstance(op, ops.MatMul) and node in inlined:
            op = ops.InlineMatMul(op.batch, 1)
        new[node.result] = op(*operands)
        return new[node.result]

    return rewritten(function, rule) if scores else function


def _is_of_half_matrices(node: Node | None) -> bool:
    if (
        not node
        or not isinstance(op := node.op, ops.MatMul)
        or node.result.dtype not in (F16, BF16)
    ):
        return False
    return op.depth == 1 and all(x.type.size and x.type.rank == op.batch + 2 for x in node.operands)


def _attention(node: Node) -> tuple[Value, Node] | None:
    """If it is the second matmul: the scores, and the first."""
    if not _is_of_half_matrices(node) or not isinstance((weights := node.operands[0]).op, ops.Cast):
        return None
    if min(weights.shape[-2:]) < _FEWEST or node.result.shape[-1] > _WIDEST_HEAD:
        return None
    if not (found := _SOFTMAX.match(weights.operands[0])) or found[0].dtype.itemsize != 4:
        return None
    nodes = nodes_behind(found, lambda x: not isinstance(x.op, Elementwise))
    for first in (x.node for each in nodes for x in each.operands):
        if first and _is_of_half_matrices(first) and first.result.dtype == weights.dtype:
            return (found[0], first) if first.operands[0].shape[-1] <= _WIDEST_HEAD else None
    return None


def _are_private(first: Node, last: Node, readers: dict[Value, set[Node | None]]) -> bool:
    """Whether all that is made of the first matmul's result leads to the weights of the last."""
    between = {
        *nodes_behind(last.operands[:1], lambda x: not x.node or x.node.serial < first.serial)
    }
    pending, seen = [first], {first}
    while pending:
        for reader in readers[pending.pop().results[0]] - seen - {last}:
            if reader is None or reader not in between or reader.op.has_many_results:
                return False
            seen.add(reader)
            pending.append(reader)
    return last.operands[1].node not in seen
