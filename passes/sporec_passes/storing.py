"""Picks the values to store. All others are computed where they are read."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Op, Value, ops
from sporec_dialects.bodies import split
from sporec_dialects.graph import nodes_behind
from sporec_dialects.notation import Kind
from sporec_dialects.op import Elementwise, Inlinable, InPlace, Rearrangement, Region, View
from sporec_dialects.tensors import Ints
from sporec_passes.kernel import placement
from sporec_passes.overwriting import Survey

_CHEAP = 8  # instructions that cost less than storing and loading an element
_HUGE, _CHEAP_IF_HUGE = 1 << 25, 64  # bytes of an outer product, and the same for its elements
_DEEPEST = 48  # ops in a chain, to bound compile time
_TANGLES = 3  # ops in a chain that multiply the size of index expressions
_SMALL = 1024  # bytes that take no time to copy


class Alias(Op):
    """Its operand's buffer under another shape. It becomes a reshape outside any kernel."""

    shape: Ints


def is_task(op: Op | None) -> bool:
    """Whether the op stands between kernels, and so takes and gives buffers."""
    return isinstance(op, Region | ops.HostCall | Alias)


def is_buffer(value: Value) -> bool:
    return not value.node or bool(value.literal and not value.literal.is_splat)


def unaliased(value: Value) -> Value:
    return value.operands[0] if isinstance(value.op, Alias) else value


def _is_small_constant(value: Value) -> bool:
    """One that a task reads from the plan, though kernels may inline it."""
    return value.literal is not None and value.type.nbytes <= _SMALL


def _materialized(value: Value) -> Value:
    location = value.node.location if value.node else None
    return Node(ops.Materialize(), [value], [value.type], location).result


def _is_virtual(value: Value) -> bool:
    """Whether the value only moves elements, or makes them up."""
    is_source = isinstance(value.op, Inlinable) and not value.operands and not is_buffer(value)
    return is_source or isinstance(value.op, View)


def _storable(value: Value) -> Value:
    if value.node and isinstance(value.op, ops.Reshape) and not _is_virtual(value.operands[0]):
        return Node(Alias(value.shape), value.operands, [value.type], value.node.location).result
    return _materialized(value) if _is_virtual(value) else value


def with_storable_operands(function: Function) -> Function:
    """Puts a value that can have a buffer wherever an op needs one."""
    shared = functools.cache(_storable)

    def storable(value: Value) -> Value:
        if _is_small_constant(value):
            return value
        return _storable(value) if value.literal else shared(value)  # filling beats copying

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, InPlace):
            taken: set[Value] = set()
            for at, given in enumerate(operands):
                is_written = at < len(node.results)
                operands[at] = x = _storable(given) if is_written else given
                if unaliased(x) in taken:
                    operands[at] = _materialized(given)
                elif is_written:
                    taken |= {given, unaliased(x)}
        elif is_task(node.op):
            operands = list(map(storable, operands))
        return node.copy(operands)

    is_needed = any(is_task(node.op) or isinstance(node.op, InPlace) for node in function.nodes())
    return function.rebuild(rule) if is_needed else function


def with_storable_results(body: Function) -> Function:
    results = [value if _is_small_constant(value) else _storable(value) for value in body.results]
    return replace(body, results=results)


def with_own_results(function: Function) -> Function:
    """Has a kernel write each result, unless it is left where it is, or made by something else."""
    results: list[Value] = []
    seen = set()
    for position, value in enumerate(function.results):
        base = value.operands[0] if isinstance(value.op, ops.Reshape) else value
        old = (
            function.arguments[function.updates[position]] if position in function.updates else None
        )
        if is_task(base.op) or isinstance(base.op, InPlace):
            value = _storable(value)
        elif value is not old and (value in seen or not value.operands or _is_virtual(value)):
            value = _materialized(value)
        results.append(value)
        seen.add(value)
    return replace(function, results=results)


def overwritten_values(nodes: list[Node], survey: Survey) -> set[Value]:
    """Those whose buffers an op would like to take over."""
    return {unaliased(node.operands[x]) for node in nodes for x in survey.ties(node).values()}


def unviewed(value: Value) -> Value:
    while isinstance(value.op, View):
        value = value.operands[0]
    return value


def tangles(node: Node) -> bool:
    """Whether the op reads one operand in two places, or has to divide its index."""
    if isinstance(node.op, ops.Reshape):
        dimensions = node.op.notation(node.operands[0].type).result
        return any(len(d) > 1 or any(f.kind is Kind.UNSPLITTABLE for f in d) for d in dimensions)
    return isinstance(node.op, ops.Concat) and len(set(node.operands)) < len(node.operands)


def _repeats(node: Node) -> bool:
    """Whether the op is a view that shows some element more than once."""
    return isinstance(node.op, View) and node.op.notation(node.operands[0].type).rereads(0)


def stored_values(
    function: Function, nodes: list[Node], overwritten: set[Value], boundaries: set[Value]
) -> set[Value]:
    in_turn, beforehand = _old_rows(function, nodes)
    stored = _required(function, nodes) | (_excerpts(nodes, overwritten) - in_turn) | beforehand
    stored |= boundaries
    _add_costly(nodes, stored)
    for node in nodes:
        if isinstance(node.op, InPlace):  # its kernel must not read what it has written
            olds, others = split(node.operands, len(node.results))
            written = set(map(unaliased, olds))
            for operand in others:
                readers = nodes_behind([operand], stored.__contains__)
                if any(written & {*n.operands} and n.result not in in_turn for n in readers):
                    stored.add(operand)
    return stored


def _old_rows(function: Function, nodes: list[Node]) -> tuple[set[Value], set[Value]]:
    """Those of which each element serves only to put that same element anew.

    The first are of the very tables that take the new rows, and are read as those are written.
    The second are of other tables, which a pass over all rows may have overwritten by then.
    """
    puts: dict[Value, Node | None] = dict.fromkeys(function.results)  # None: it has other uses
    own, others = set[Value](), set[Value]()
    for node in reversed(nodes) if any(isinstance(n.op, ops.PutRows) for n in nodes) else ():
        put = puts.get(node.results[0])
        if put and node.op == ops.Gather() and node.operands[1] is put.operands[-1]:
            (own if node.operands[0] in put.operands else others).add(node.result)
        is_in_step = isinstance(node.op, Elementwise | ops.Reshape)
        served = [put if is_in_step else None] * len(node.operands)
        if isinstance(node.op, ops.PutRows):
            served[len(node.results) : -1] = [node] * len(node.results)
        for operand, user in zip(node.operands, served, strict=True):
            puts[operand] = user if puts.get(operand, user) is user else None
    return own, others


def _required(function: Function, nodes: list[Node]) -> set[Value]:
    stored = {*function.arguments, *(x for x in function.results if not _is_small_constant(x))}
    for node in nodes:
        if not isinstance(node.op, Inlinable) or is_buffer(node.result):
            stored.update(node.results)
        reread = map(unviewed, node.operands[node.op.rereads])
        stored.update(base for base in reread if base.operands)
        if isinstance(node.op, InPlace):
            stored.update(node.operands[: len(node.results)])
        elif is_task(node.op):
            stored.update(x for x in node.operands if not _is_small_constant(x))
    return stored | _narrowed(nodes)


def _narrowed(nodes: list[Node]) -> set[Value]:
    """The results that are smaller than their operands, unless they are stored in another shape."""
    found = {node.result for node in nodes if node.op.narrows}
    uses = Counter(x for node in nodes for x in node.operands) if found else {}
    for node in nodes if found else ():
        found -= {*itertools.takewhile(lambda x: uses[x] == 1, placement(node.results[0])[1:])}
    return found


def _is_small_part(node: Node, whole: Value) -> bool:
    if isinstance(node.op, ops.Gather):  # which is slow to repeat, too
        return node.result.type.size < whole.type.size
    return 4 * node.result.type.size <= whole.type.size


def _excerpts(nodes: list[Node], overwritten: set[Value]) -> set[Value]:
    """Small parts of what is overwritten. Read late, each could force a copy of the whole."""
    wholes = {value for value in overwritten if value.type.nbytes > _SMALL}
    excerpts = set()
    for node in nodes if wholes else ():
        for operand in node.operands if isinstance(node.op, Inlinable) else ():
            if operand in wholes and isinstance(node.op, Rearrangement):
                wholes.add(node.result)
            elif operand in wholes and _is_small_part(node, operand):
                excerpts.add(node.result)
    return excerpts


def _add_costly(nodes: list[Node], stored: set[Value]) -> None:
    """Adds the values that would be computed too often, or would make a kernel too deep."""
    # A cheap value, which reads one tensor of its own size at most, is computed again at each use.
    uses = Counter(operand for node in nodes for operand in set(node.operands))
    recipes: dict[Value, tuple[int, frozenset[Value]]] = {}
    cheap, depth, knots = set(), Counter[Value](), Counter[Value]()
    for node in nodes:
        if not isinstance(node.op, Inlinable) or (value := node.result) in stored:
            continue
        inlined = {} if _repeats(node) else recipes  # what a view repeats is stored, below
        parts = [inlined.get(x, (0, frozenset({x}))) for x in set(node.operands)]
        cost = node.op.cost + sum(part[0] for part in parts)
        reads = frozenset(x for part in parts for x in part[1] if 4 * x.type.size > value.type.size)
        depth[value] = 1 + max((depth[x] for x in node.operands), default=0)
        knots[value] = tangles(node) + max((knots[x] for x in node.operands), default=0)
        budget = _CHEAP_IF_HUGE if not reads and value.type.nbytes > _HUGE else _CHEAP
        if depth[value] > _DEEPEST or knots[value] >= _TANGLES:
            stored.add(value)
            depth[value] = knots[value] = 0
        elif isinstance(node.op, View) or (cost <= budget and len(reads) <= 1):
            cheap.add(value)
            recipes[value] = cost, reads
        elif uses[value] == 1:
            recipes[value] = cost, reads

    readers: dict[Value, set[object]] = {}  # each distinct way in which a kernel reads the value
    repeated: set[Value] = set()
    for node in reversed(nodes):
        if is_task(node.op):
            continue
        value = node.results[0]
        computes = node.operands and not isinstance(node.op, View)
        if computes and (
            value in repeated or (len(readers.get(value, ())) > 1 and value not in cheap)
        ):
            stored.add(value)
        ways: set[object] = {value} if value in stored else readers.get(value, set())
        if not isinstance(node.op, Elementwise):
            ways = {(way, node) for way in list(ways)[:2]}
        is_inherited = isinstance(node.op, View) and value in repeated and value not in stored
        if is_inherited or _repeats(node):
            repeated.update(node.operands)
        for operand in node.operands:
            readers.setdefault(operand, set()).update(ways)
