"""PyNative execution: ops wait on the tape until a value is needed, and then run as one graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sporec import _backends, _devices
from sporec._cache import RecentCache
from sporec._devices import Device
from sporec._graph import Slice, graphs_in
from sporec._parallel import context as parallel
from sporec._scopes import NeedsValues
from sporec._state import serials, state
from sporec._terms import Stored, Term
from sporec_dialects import Op, ops
from sporec_dialects.exclusion import interrupts_held
from sporec_dialects.tensors import FLOATS, Array
from sporec_passes import patterns
from sporec_runtime import Program

if TYPE_CHECKING:
    from sporec.common.tensor import Tensor

_MAX_PENDING = 10_000  # more than a large model's training step records


class _Loaded(NamedTuple):
    program: Program | _backends.Interpreted
    may_never_end: bool


_programs: RecentCache[object, _Loaded] = RecentCache(256)


def defer(tensor: Tensor, term: Term) -> None:
    """Gives it the term, which the next flush computes if the tensor is still in use by then."""
    reference = weakref.ref(tensor)
    tensor._term = term  # Ctrl-C comes only after a call, and so not between these two lines
    state.pending.append(reference)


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
            term.keep(_evaluated(Slice([term]), _devices.chosen())[0])
    else:
        flush(tensor)
        term = tensor._term
    return term


def _folded(tape: Slice) -> Term:
    """A value that tracing or a check of arguments needs, which the host works out."""
    return Term.of(_evaluated(tape, None)[0])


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
    alive = _alive(state.pending)
    state.computed += map(weakref.ref, alive)
    state.pending = []
    terms = [tensor._term for tensor in alive if not (tensor._view or tensor._term.scope)]
    terms = [term for term in dict.fromkeys([*terms, wanted]) if term.array is None]
    for term, array in zip(terms, _evaluated(Slice(terms), _devices.chosen()), strict=True):
        term.keep(array)


def flush(*wanted: Tensor) -> None:
    """Computes every pending tensor that is in use, and every pending parameter update."""
    waiting, assigned = _alive(state.computed + state.pending), state.assigned
    try:
        try:
            state.computed, state.pending, state.assigned = [], [], {}
            _compute([*waiting, *wanted], assigned)
        except BaseException:
            # The tensors stay uncomputed, and will need these arrays if they are asked for again.
            for term in Slice([x._term for x in (*waiting, *wanted, *assigned)]).arguments:
                term.share()
            raise
    except MemoryError:
        if parallel.is_distributed or not (assigned or {*map(id, waiting)} - {*map(id, wanted)}):
            raise
    else:
        return
    # Only what needs too much memory itself is to fail.
    try:
        _compute([], assigned)
    except MemoryError:
        _give_up(assigned)
        raise
    _compute(wanted, {})


def _compute(wanted: Sequence[Tensor], assigned: dict[Tensor, Term]) -> None:
    """`assigned` has the last computed value of each parameter that awaits an update."""
    holders: dict[Term, list[Tensor]] = {}
    for tensor in dict.fromkeys([*wanted, *assigned]):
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
    target = _devices.chosen()
    program, may_never_end = _loaded(tape, updates, target)

    def finish() -> None:
        try:
            arrays = _run(program, tape, updates, target)
        except IndexError:
            # A parameter whose update may hold the bad index must stay usable.
            _give_up({x: old for x, old in assigned.items() if _needs(x, _checks_indices)})
            raise
        except KeyboardInterrupt:
            if not may_never_end or any(_needs(x, _backends.is_while) for x in assigned):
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

    # Once an update has overwritten its array, the tape that leads to it cannot run again.
    if updates and not may_never_end:
        with interrupts_held(second_passes=True):
            finish()
    else:
        for at in updates.values():
            tape.arguments[at].share()
        finish()


def _give_up(assigned: Mapping[Tensor, Term]) -> None:
    """The parameters keep their last computed values."""
    for parameter, old in assigned.items():
        parameter._term, old.version = old, next(serials)


def _needs(tensor: Tensor, is_wanted: Callable[[object], bool]) -> bool:
    return any(_contains(step.op, is_wanted) for step in Slice([tensor._term]).steps)


def _contains(op: object, is_wanted: Callable[[object], bool]) -> bool:
    inner = (each for graph in graphs_in(op) for each, _ in graph.ops)
    return is_wanted(op) or any(_contains(each, is_wanted) for each in inner)


def _checks_indices(op: object) -> bool:
    return isinstance(op, ops.InRange)


def _loaded(tape: Slice, updates: Mapping[int, int], target: Device) -> _Loaded:
    def load() -> _Loaded:
        if not target and _backends.is_small(graph):
            return _Loaded(_backends.Interpreted(graph), False)
        program = _backends.load(_backends.compile_graph(graph, target=target).plan)
        return _Loaded(program, _contains(graph, _backends.is_while))

    updated = set(updates.values())
    weights = [at for at, term in enumerate(tape.arguments) if term.is_weight or at in updated]
    graph = tape.graph(dict.fromkeys(weights, "weight"), updates)
    return _programs.get((graph, patterns.version(), target), load)


def _run(
    program: Program | _backends.Interpreted,
    tape: Slice,
    updates: Mapping[int, int],
    target: Device,
) -> list[Stored]:
    """The tape's results. Those in `updates` take over the array of that argument."""
    terms, updated = tape.arguments, set(updates.values())
    device = _devices.memory_of(target)
    arguments: list[Stored] = [x.on(device) for x in terms] if device else [x.data for x in terms]
    for at in updated:
        arguments[at] = terms[at].writable(device)
    key = tuple([x.version for at, x in enumerate(terms) if x.is_weight and at not in updated])
    fresh = iter(program.run(arguments, key))
    return [
        arguments[updates[i]] if i in updates else next(fresh) for i in range(len(tape.results))
    ]


def _evaluated(tape: Slice, target: Device) -> list[Stored]:
    return _run(_loaded(tape, {}, target).program, tape, {}, target)
