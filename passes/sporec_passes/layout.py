"""Keeps tensors in the layout that they were computed in."""

import functools
import itertools
import math

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.index import Index, Variable, flatten
from sporec_dialects.op import Elementwise, Rearrangement, View
from sporec_dialects.tensors import Ints, TensorType
from sporec_passes.rewriting import all_bodies, rewritten, uses_in


def unarranged(value: Value) -> Value:
    """What the value is a reshape or transpose of."""
    while isinstance(value.op, Rearrangement):
        value = value.operands[0]
    return value


def recency(value: Value) -> int:
    """How late its elements are computed; -1 if they are given, or only repeated."""
    node = unarranged(value).node
    if not node or not node.operands:
        return -1
    if isinstance(node.op, ops.Dequantize):  # it is done where it is read
        return recency(node.operands[0])
    is_repeated = len(node.operands) == 1 and value.type.size > node.operands[0].type.size
    return -1 if is_repeated else node.serial


def arrangements(function: Function) -> dict[Value, Value]:
    """For each value that is only rearranged, the form in which it is then used."""
    found: dict[Value, Value] = {}
    for body in all_bodies(function):
        uses = uses_in(body)
        for node in reversed(body.nodes()):
            if isinstance(node.op, Rearrangement) and uses[node.operands[0]] == 1:
                found[node.operands[0]] = found.get(node.result, node.result)
    return found


def _strides(x: Value, base: Value | None = None) -> Ints:
    """How far a step along each of the views' axes moves in what they show."""
    shape, views = x.shape, []
    while x is not base and isinstance(view := x.op, View):
        x = x.operands[0]
        views.append((view, x.type))
    return _strides_through(shape, tuple(views))


@functools.lru_cache(1024)
def _strides_through(shape: Ints, views: tuple[tuple[View, TensorType], ...]) -> Ints:
    axes = list(map(Variable, shape))
    index = tuple(map(Index.of, axes))
    for view, operand in views:
        index, shape = view.source(index, operand), operand.shape
    offset, origin = flatten(index, shape), dict.fromkeys(axes, Index())
    start = offset.substitute(origin).constant
    return tuple(offset.substitute(origin | {axis: Index(1)}).constant - start for axis in axes)


def viewed_axis(x: Value) -> int:
    """The axis along which a view's elements lie closest."""
    strides = [abs(stride) or math.inf for stride in _strides(x)]
    return min(reversed(range(len(strides))), key=strides.__getitem__, default=0)


def is_one_run(x: Value, first: int) -> bool:
    """Whether a view's axes from that one on step through memory as one axis would."""
    axes = [(s, n) for s, n in zip(_strides(x)[first:], x.shape[first:], strict=True) if n > 1]
    return all(far == near * size for (far, _), (near, size) in itertools.pairwise(axes))


def minor_axis(x: Value, base: Value) -> int:
    """The axis of `base` along which the last long axis of its rearrangement x runs."""
    stride = next(filter(None, reversed(_strides(x, base))), 0)
    axes = reversed(range(base.type.rank))
    return next((at for at in axes if math.prod(base.shape[at:]) > stride), 0)


def _updating(function: Function) -> set[Value]:
    """The values that serve only, and element by element, to update arguments."""
    found = {function.results[at] for at in function.updates}
    others = set(function.results) - found
    for node in reversed(function.nodes()) if found else ():
        is_updating = isinstance(node.op, Elementwise) and node.result in found
        if is_updating and node.result not in others:
            found.update(node.operands)
        else:
            others.update(node.operands)
    return found - others


def sink_rearrangements(function: Function) -> Function:
    """Moves reshapes and transposes past elementwise ops, to where they meet their inverses.

    An update keeps its argument's order, so that only the gradient is read across.
    """
    updating = _updating(function)

    def rule(node: Node, operands: list[Value]) -> Value:
        if not isinstance(node.op, Elementwise):
            return node.op(*operands)
        leader = max(operands, key=recency)  # the kernel that this op would join
        if node.result in updating and viewed_axis(leader) != viewed_axis(node.result):
            return node.op(*operands)
        moved = []
        while recency(leader) >= 0 and isinstance(leader.op, Rearrangement):
            view, leader = leader.op, leader.operands[0]
            operands = [view.inverse(leader.type)(operand) for operand in operands]
            moved.append(view)
        result = node.op(*operands)
        for view in reversed(moved):
            result = view(result)
        return result

    return rewritten(function, rule)
