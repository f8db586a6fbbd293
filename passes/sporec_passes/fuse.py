"""Groups ops into kernels.

First it picks the values to store; all others are computed where they are read. Then each stored
value joins the kernel that makes its last input, if it reads that one element by element.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.notation import Kind
from sporec_dialects.op import Elementwise, Inlinable, Rearrangement, Reduction, View
from sporec_dialects.ops.calls import Symbol
from sporec_passes.layout import unarranged

_CHEAP = 8  # instructions that cost less than storing and loading an element
_DEEPEST, _LARGEST = 48, 128  # ops in a chain and in a kernel, to bound compile time
_TANGLES = 3  # ops in a chain that multiply the size of index expressions
_TINY = 16  # elements of a value that is computed early, so that it holds up no kernel
_SIBLINGS = 4  # reductions that share one pass


@dataclass(eq=False)
class _Group:
    order: tuple[int, ...]
    weights_only: bool
    values: list[Value] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)


def fuse(function: Function) -> tuple[Function, list[Function]]:
    """The function as launches, and its distinct kernels."""
    function = _with_own_results(function)
    nodes = function.nodes()
    stored = _stored(function, nodes)
    return _outline(function, _grouped(function, nodes, stored), stored)


def _with_own_results(function: Function) -> Function:
    """Gives each result a buffer of its own."""
    results: dict[Value, None] = {}
    for value in function.results:
        if value in results or not value.operands or isinstance(value.op, View):
            location = value.node.location if value.node else None
            value = Node(ops.Materialize(), [value], [value.type], location).result
        results[value] = None
    return replace(function, results=list(results))


def _unviewed(value: Value) -> Value:
    while isinstance(value.op, View):
        value = value.operands[0]
    return value


def _is_buffer(value: Value) -> bool:
    return not value.node or bool(value.literal and not value.literal.is_splat)


def _tangles(node: Node) -> bool:
    """Whether the op reads one operand in two places, or has to divide its index."""
    if isinstance(node.op, ops.Reshape):
        dimensions = node.op.notation(node.operands[0].type).result
        return any(len(d) > 1 or any(f.kind is Kind.UNSPLITTABLE for f in d) for d in dimensions)
    return isinstance(node.op, ops.Concat) and len(set(node.operands)) < len(node.operands)


def _stored(function: Function, nodes: list[Node]) -> set[Value]:
    stored = {*function.arguments, *function.results}
    for node in nodes:
        if not isinstance(node.op, Inlinable) or _is_buffer(node.result):
            stored.add(node.result)
        if isinstance(node.op, ops.MatMul):
            stored.update(base for base in map(_unviewed, node.operands) if base.operands)

    # A cheap value, which reads one tensor of its own size at most, is computed again at each use.
    uses = Counter(operand for node in nodes for operand in set(node.operands))
    recipes: dict[Value, tuple[int, frozenset[Value]]] = {}
    cheap, depth, tangles = set(), Counter[Value](), Counter[Value]()
    for node in nodes:
        value = node.result
        if value in stored or not isinstance(node.op, Inlinable):
            continue
        parts = [recipes.get(x, (0, frozenset({x}))) for x in set(node.operands)]
        cost = node.op.cost + sum(part[0] for part in parts)
        reads = frozenset(x for part in parts for x in part[1] if 4 * x.type.size > value.type.size)
        depth[value] = 1 + max((depth[x] for x in node.operands), default=0)
        tangles[value] = _tangles(node) + max((tangles[x] for x in node.operands), default=0)
        if depth[value] > _DEEPEST or tangles[value] >= _TANGLES:
            stored.add(value)
            depth[value] = tangles[value] = 0
        elif isinstance(node.op, View) or (cost <= _CHEAP and len(reads) <= 1):
            cheap.add(value)
            recipes[value] = cost, reads
        elif uses[value] == 1:
            recipes[value] = cost, reads

    readers: dict[Value, set[object]] = {}  # each distinct way in which a kernel reads the value
    repeated = set()
    for node in reversed(nodes):
        value = node.result
        computes = node.operands and not isinstance(node.op, View)
        if computes and (
            value in repeated or (len(readers.get(value, ())) > 1 and value not in cheap)
        ):
            stored.add(value)
        ways: set[object] = {value} if value in stored else readers[value]
        if isinstance(node.op, Elementwise):
            again = [False] * len(node.operands)
        else:
            ways = {(way, node) for way in list(ways)[:2]}
            notation = node.op.notation(*(operand.type for operand in node.operands))
            inherited = value in repeated and value not in stored
            is_view = isinstance(node.op, View)
            again = [is_view and (inherited or notation.rereads(0))] * len(node.operands)
        for operand, is_repeated in zip(node.operands, again, strict=True):
            readers.setdefault(operand, set()).update(ways)
            if is_repeated:
                repeated.add(operand)
    return stored


def _inputs(value: Value, stored: set[Value]) -> tuple[list[Node], dict[Value, bool]]:
    """The nodes that compute a stored value, and whether it reads each input at its own index."""
    assert value.node
    nodes = [*nodes_behind(value.operands, stored.__contains__), value.node]
    aligned = {value: True}
    for node in reversed(nodes):
        operands = list(node.operands)
        keeps_index = isinstance(node.op, Elementwise) and aligned[node.result]
        for operand in operands:
            aligned[operand] = aligned.get(operand, True) and keeps_index
    return nodes, {x: same for x, same in aligned.items() if x in stored and x is not value}


def _grouped(function: Function, nodes: list[Node], stored: set[Value]) -> list[_Group]:
    updated = {function.results[r]: function.arguments[a] for r, a in function.updates.items()}
    weights = {function.arguments[i] for i in function.parameters} - {*updated.values()}
    results = set(function.results)
    groups: list[_Group] = []
    group_of: dict[Value, _Group] = {}
    readers: dict[Value, list[_Group]] = {}
    for serial, node in enumerate(nodes):
        value = node.result
        if value not in stored:
            continue
        if _is_buffer(value):
            weights.add(value)
            continue
        own, inputs = _inputs(value, stored)
        weights_only = weights.issuperset(inputs) and value not in results
        # Overwriting a parameter waits for those who read the old value.
        before = [group_of[x] for x in inputs if x in group_of]
        before += readers.get(updated[value], []) if value in updated else []
        last = max(before, key=lambda group: group.order, default=None)
        group = _sibling(value, inputs, readers, last)
        if not group and last and _can_follow(value, inputs, last, stored):
            group = last
        if not group or group.weights_only != weights_only or len(group.nodes) > _LARGEST:
            is_early = value in updated or value.type.size <= _TINY
            order = (*(last.order[:1] if last else (-1,)), serial) if is_early else (serial,)
            group = _Group(order, weights_only)
            groups.append(group)
        group.values.append(value)
        group.nodes.update(own)
        group_of[value] = group
        if weights_only:
            weights.add(value)
        for x in inputs:
            readers.setdefault(x, []).append(group)
    return sorted(groups, key=lambda group: group.order)


def _can_follow(value: Value, inputs: dict[Value, bool], group: _Group, stored: set[Value]) -> bool:
    """Whether the value can be computed from the group's own elements, as its epilogue."""
    if isinstance(group.values[0].op, ops.Materialize):
        return False
    if isinstance(value.op, ops.Materialize):
        base = value.operands[0]
        while isinstance(base.op, Rearrangement) and base not in stored:
            base = base.operands[0]
        return (
            base in group.values
            and base is unarranged(base)
            and not isinstance(base.op, ops.Materialize)
        )
    shared = [x for x in inputs if x in group.values]
    return bool(shared) and all(inputs[x] and not isinstance(x.op, ops.Materialize) for x in shared)


def _sibling(
    value: Value, inputs: dict[Value, bool], readers: dict[Value, list[_Group]], last: _Group | None
) -> _Group | None:
    """An earlier reduction over the same box of the same tensor."""
    if not isinstance(value.op, Reduction):
        return None
    operand = value.operands[0].type
    for x in inputs:
        for group in readers.get(x, [])[-_SIBLINGS:] if 2 * x.type.size > operand.size else []:
            first = group.values[0]
            is_alike = first.op == value.op and first.operands[0].type == operand
            has_room = sum(isinstance(v.op, Reduction) for v in group.values) < _SIBLINGS
            if is_alike and has_room and (not last or last.order < group.order):
                return group
    return None


def _outline(
    function: Function, groups: list[_Group], stored: set[Value]
) -> tuple[Function, list[Function]]:
    bodies = {group: sorted(group.nodes, key=lambda node: node.serial) for group in groups}
    inputs = {
        group: [*dict.fromkeys(x for n in body for x in n.operands if x.node not in group.nodes)]
        for group, body in bodies.items()
    }
    needed = {*function.results, *(x for values in inputs.values() for x in values)}
    new = {value: value for value in stored if _is_buffer(value)}
    kernels: dict[object, Function] = {}
    for group, body in bodies.items():
        outputs = [value for value in group.values if value in needed]
        number = {v: i for i, v in enumerate([*inputs[group], *(node.result for node in body)])}
        key = (
            tuple(x.type for x in inputs[group]),
            tuple((node.op, *map(number.get, node.operands)) for node in body),
            tuple(map(number.get, outputs)),
        )
        if key not in kernels:
            copies = {x: Value(x.type) for x in inputs[group]}
            arguments = list(copies.values())
            for node in body:
                (copies[node.result],) = node.copy([copies[x] for x in node.operands])
            name = f"{function.name}_kernel{len(kernels)}"
            kernels[key] = Function(name, arguments, [copies[value] for value in outputs])
        types = tuple(value.type for value in outputs)
        launch = ops.Launch(Symbol(kernels[key].name), types, setup=group.weights_only)
        first = group.values[0].node
        assert first
        node = Node(launch, [new[x] for x in inputs[group]], types, first.location)
        new.update(zip(outputs, node.results, strict=True))
    return replace(function, results=[new[v] for v in function.results]), list(kernels.values())
