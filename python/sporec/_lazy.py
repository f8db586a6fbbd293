"""PyNative execution: ops wait on the tape until a value is needed, and then run as one graph."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sporec import _backends, _devices
from sporec._cache import RecentCache
from sporec._devices import Device
from sporec._graph import Graph, Slice, graphs_in
from sporec._parallel import context as parallel
from sporec._scopes import NeedsValues
from sporec._state import state
from sporec._terms import Stored, Term
from sporec_dialects import Op, ops
from sporec_dialects.tensors import FLOATS, Array
from sporec_passes import patterns
from sporec_runtime import Program

if TYPE_CHECKING:
    from sporec.common.tensor import Tensor

_MAX_PENDING = 10_000  # more than a large model's training step records

_programs: RecentCache[object, Program | _backends.Interpreted] = RecentCache(256)


def defer(tensor: Tensor) -> None:
    """Has the next flush compute this tensor, if it is still in use by then."""
    state.pending.append(weakref.ref(tensor))


def flush_if_long() -> None:
    """Only between ops: a flush may overwrite data behind terms that no tensor holds."""
    if len(state.pending) > _MAX_PENDING and not state.scope:
        flush()


def flush_if_outermost() -> None:
    if not state.scope:
        flush()


def value_of(tensor: Tensor) -> Array:
    """The tensor's elements, which the caller must neither change nor keep."""
    is_own = not (state.scope or tensor._view or tensor._served or tensor._term.scope)
    if is_own and type(array := tensor._term.array) is np.ndarray:
        return array
    return computed(tensor).data


def computed(tensor: Tensor) -> Term:
    """A term with the tensor's elements, wherever they lie."""
    term = tensor._read()
    if term.scope:
        term.scope.check_open()
        user = f"{state.site.op} needs" if state.site else "Python reads"
        raise NeedsValues(f"{user} the value of a {term.type} tensor")
    if state.scope and state.scope.is_tracing:
        tape = Slice([term])
        state.scope.note_value_read(tape.arguments)
        return _folded(tape) if term.array is None else term
    if term.array is not None:
        return term
    if state.scope:
        _compute_in_place(term)
    elif tensor._view or tensor._served:
        flush(tensor._root())
        term = tensor._read()
        if term.array is None:
            term.keep(_run(Slice([term]), {}, _devices.chosen())[0])
    else:
        flush(tensor)
        term = tensor._term
    return term


def _folded(tape: Slice) -> Term:
    """A value that tracing or a check of arguments needs, which the host works out."""
    return Term.of(_run(tape, {}, None)[0])


def run_collectives(tensors: Sequence[Tensor]) -> None:
    """Those behind the tensors run now, and not when each rank happens to need a value."""
    if not parallel.is_distributed or state.is_tracing:
        return
    waiting = [x for x in tensors if x._read().array is None]
    if any(_backends.communicates(step.op) for step in Slice([x._read() for x in waiting]).steps):
        computed(waiting[0])


def known(tensor: Tensor) -> Array | None:
    """The value, outside any trace, if it takes no real work to find, and no wait for a device."""
    term = tensor._read()
    if state.is_tracing or not _is_at_hand(term, 6):
        return None
    return (_folded(Slice([term])) if term.array is None else term).data


def _is_at_hand(term: Term, depth: int) -> bool:
    if term.array is not None or not term.step:
        return term.is_on_host
    step = term.step
    is_plain = isinstance(step.op, Op) and not step.op.has_many_results
    is_light = term.type.size <= _backends.SMALL or term.type.dtype not in FLOATS
    return (
        is_plain
        and is_light
        and depth > 0
        and all(_is_at_hand(x, depth - 1) for x in step.operands)
    )


def _alive(references: Sequence[weakref.ref[Tensor]]) -> list[Tensor]:
    return [tensor for reference in references if (tensor := reference()) is not None]


def _compute_in_place(wanted: Term) -> None:
    """Computes the pending terms, and leaves them their steps, which a gradient has yet to use."""
    references, state.pending = state.pending, []
    alive = _alive(references)
    state.computed += map(weakref.ref, alive)
    terms = [tensor._term for tensor in alive if not (tensor._view or tensor._term.scope)]
    terms = [term for term in dict.fromkeys([*terms, wanted]) if term.array is None]
    for term, array in zip(terms, _run(Slice(terms), {}, _devices.chosen()), strict=True):
        term.keep(array)


def flush(*wanted: Tensor) -> None:
    """Computes every pending tensor that is in use, and every pending parameter update."""
    references, state.computed, state.pending = state.computed + state.pending, [], []
    assigned, state.assigned = state.assigned, {}
    holders: dict[Term, list[Tensor]] = {}
    for tensor in dict.fromkeys([*_alive(references), *wanted, *assigned]):
        term = tensor._term
        if not term.step or tensor._view:
            continue
        if term.array is not None:
            tensor._term = Term.of(term.array, is_weight=assigned.pop(tensor, None) is not None)
            tensor._term.share()
        elif tensor not in assigned:
            holders.setdefault(term, []).append(tensor)
    if not holders and not assigned:
        return

    tape = Slice([*holders, *[parameter._term for parameter in assigned]])
    free = {term: at for at, term in enumerate(tape.arguments)}  # each can take only one update
    updates = {
        result: free.pop(old)
        for result, old in enumerate(assigned.values(), len(holders))
        if old in free
    }
    try:
        arrays = _run(tape, updates, _devices.chosen())
    except IndexError:
        _give_up(assigned)
        raise
    for tensors, array in zip(holders.values(), arrays, strict=False):
        term = Term.of(array)
        if len(tensors) > 1:
            term.share()
        for tensor in tensors:
            tensor._term = term
    for parameter, array in zip(assigned, arrays[len(holders) :], strict=True):
        parameter._term = Term.of(array, is_weight=True)


def _give_up(assigned: Mapping[Tensor, Term]) -> None:
    """A parameter whose update may hold the bad index keeps its last value, and so stays usable."""
    for parameter, old in assigned.items():
        if any(_checks_indices(step.op) for step in Slice([parameter._term]).steps):
            parameter._term = old


def _checks_indices(op: object) -> bool:
    graphs = graphs_in(op)
    return isinstance(op, ops.InRange) or any(_checks_indices(o) for g in graphs for o, _ in g.ops)


def _program(graph: Graph, target: Device) -> Program | _backends.Interpreted:
    if not target and _backends.is_small(graph):
        return _backends.Interpreted(graph)
    return _backends.load(_backends.compile_graph(graph, target=target).plan)


def _run(tape: Slice, updates: Mapping[int, int], target: Device) -> list[Stored]:
    """The tape's results. Those in `updates` take over the array of that argument."""
    terms, updated = tape.arguments, set(updates.values())
    weights = [at for at, term in enumerate(terms) if term.is_weight or at in updated]
    graph = tape.graph(dict.fromkeys(weights, "weight"), updates)
    device = _devices.memory_of(target)
    arguments: list[Stored] = [x.on(device) for x in terms] if device else [x.data for x in terms]
    for at in updated:
        arguments[at] = terms[at].writable(device)
    try:
        program = _programs.get(
            (graph, patterns.version(), target), lambda: _program(graph, target)
        )
        key = tuple([terms[at].version for at in weights if at not in updated])
        fresh = iter(program.run(arguments, key))
    except BaseException:
        # The tensors stay uncomputed, and will need these arrays if they are asked for again.
        for term in terms:
            term.share()
        raise
    return [
        arguments[updates[i]] if i in updates else next(fresh) for i in range(len(tape.results))
    ]
