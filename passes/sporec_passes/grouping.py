"""Groups stored values into kernels.

Each joins the kernel that makes its last input, if it reads that one element by element.

A value's level says how often it changes: `SETUP` with the weights, `RUN` with each run, and one
more for each loop with whose steps it changes. The values of a kernel share their level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sporec_dialects import Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import AlongAxis, Elementwise, InPlace, Reduction
from sporec_passes.kernel import placement
from sporec_passes.storing import Alias, is_buffer, is_task

SETUP, RUN = 0, 1

_LARGEST = 128  # ops in a kernel, to bound compile time
_TINY = 16  # elements of a value that is computed early, so that it holds up no kernel
_SIBLINGS = 4  # reductions that share one pass


class Units:
    """Keeps apart the ops that different parts of a device run. By default, one runs all."""

    def boundaries(self, nodes: Sequence[Node]) -> set[Value]:
        """The values that must be stored."""
        return set()

    def may_join(self, value: Value, leader: Value) -> bool:
        """Whether the value may be computed in the kernel of an earlier one."""
        return True


@dataclass(eq=False)
class Group:
    """A kernel, or a task on its own."""

    order: tuple[int, ...]
    level: int
    values: list[Value] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)


def _inputs(value: Value, stored: set[Value]) -> tuple[list[Node], dict[Value, bool]]:
    """The nodes that compute a stored value, and whether it reads each input at its own index."""
    assert value.node
    nodes = [*nodes_behind(value.operands, stored.__contains__), value.node]
    aligned, placing = {value: True}, placement(value, stored.__contains__)[:-1]
    for node in reversed(nodes):
        keeps_index = isinstance(node.op, Elementwise) or node.results[0] in placing
        keeps_index = keeps_index and aligned[node.results[0]]
        for at, operand in enumerate(node.operands):
            is_fill = at and isinstance(node.op, ops.Padding)
            aligned[operand] = aligned.get(operand, True) and keeps_index and not is_fill
    return nodes, {x: same for x, same in aligned.items() if x in stored and x is not value}


def grouped(
    nodes: list[Node],
    stored: set[Value],
    levels: dict[Value, int],
    level: int,
    pinned: set[Value],
    updated: Mapping[Value, Value],
    units: Units,
) -> list[Group]:
    """The groups of a body of that `level`, in order.

    `levels` starts with those of the arguments. The `pinned` values are made each time that the
    body runs, and the `updated` ones replace arguments.
    """
    groups: list[Group] = []
    group_of: dict[Value, Group] = {}
    readers: dict[Value, list[Group]] = {}
    tables = (n.operands[: len(n.results)] for n in nodes if isinstance(n.op, InPlace))
    written_together = {table: each for each in tables for table in each}

    def kernel_for(value: Value, inputs: dict[Value, bool], serial: int) -> Group:
        own_level = (
            level if value in pinned else max(map(levels.__getitem__, inputs), default=SETUP)
        )
        # Overwriting an argument waits for those who read the old value.
        before = [group_of[x] for x in inputs if x in group_of]
        before += readers.get(updated[value], []) if value in updated else []
        before = [group for group in before if group.level == own_level]  # the others run earlier
        last = max(before, key=lambda group: group.order, default=None)
        group = last if last and _can_follow(value, inputs, last) else None
        group = group or _sibling(value, inputs, readers, last)
        if not (group or last) and isinstance(value.op, Elementwise):
            partners = (group_of[x] for x in written_together.get(value, ()) if x in group_of)
            group = next((x for x in partners if isinstance(x.values[0].op, Elementwise)), None)
        fits = group and group.level == own_level and len(group.nodes) <= _LARGEST
        if group and fits and units.may_join(value, group.values[0]):
            return group
        is_early = value in updated or value.type.size <= _TINY
        order = (*(last.order[:1] if last else (-1,)), serial) if is_early else (serial,)
        return Group(order, own_level)

    for serial, node in enumerate(nodes):
        value = node.results[0]
        if value not in stored:
            continue
        if is_buffer(value):
            levels[value] = SETUP
            continue
        if is_task(node.op):
            own, inputs = [node], dict.fromkeys(node.operands, False)
            group = Group(
                (serial,), levels[node.operands[0]] if isinstance(node.op, Alias) else level
            )
        else:
            own, inputs = _inputs(value, stored)
            is_alone = isinstance(node.op, InPlace)
            group = Group((serial,), level) if is_alone else kernel_for(value, inputs, serial)
        if not group.values:
            groups.append(group)
        group.values += node.results
        group.nodes.update(own)
        for result in node.results:
            group_of[result], levels[result] = group, group.level
        for x in inputs:
            readers.setdefault(x, []).append(group)
    return sorted(groups, key=lambda group: (group.level, group.order))


def _can_follow(value: Value, inputs: dict[Value, bool], group: Group) -> bool:
    """Whether the value can be computed from the group's own elements, as its epilogue."""
    leader = group.values[0].op
    if is_task(leader) or isinstance(leader, ops.Materialize | InPlace | AlongAxis):
        return False
    # Within the kernel, a placement would not stop at one of the group's own values.
    if not set(placement(value)[1:-1]).isdisjoint(group.values):
        return False
    shared = [x for x in inputs if x in group.values]
    return bool(shared) and all(inputs[x] and not isinstance(x.op, ops.Materialize) for x in shared)


def _sibling(
    value: Value, inputs: dict[Value, bool], readers: dict[Value, list[Group]], last: Group | None
) -> Group | None:
    """An earlier kernel that makes the same pass over one of the value's large inputs."""
    if not isinstance(value.op, Reduction | Elementwise):
        return None
    box = value.operands[0].type
    for x in inputs:
        for group in readers.get(x, [])[-_SIBLINGS:] if 2 * x.type.size > box.size else []:
            first = group.values[0]
            if isinstance(value.op, Reduction):
                is_alike = first.op == value.op and first.operands[0].type == box
                is_alike &= sum(isinstance(v.op, Reduction) for v in group.values) < _SIBLINGS
            else:
                is_alike = isinstance(first.op, Elementwise) and first.shape == value.shape
            if is_alike and (not last or last.order < group.order):
                return group
    return None
