"""PyNative execution: ops wait on the tape until a value is needed, and then run as one graph."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sporec._cache import RecentCache
from sporec._graph import Graph, Slice, compile_graph
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, leak_error
from sporec_dialects.tensors import Array
from sporec_runtime import Program

if TYPE_CHECKING:
    from sporec.common.tensor import Tensor

_MAX_PENDING = 10_000  # more than a large model's training step records

_programs: RecentCache[Graph, Program] = RecentCache(256)


def defer(tensor: Tensor) -> None:
    """Has the next flush compute this tensor, if it is still in use by then."""
    if state.trace is None:
        state.pending.append(weakref.ref(tensor))
        if len(state.pending) > _MAX_PENDING and not state.grad_depth:
            flush()


def value_of(tensor: Tensor) -> Array:
    """The tensor's elements, which the caller must neither change nor keep."""
    term = tensor._read()
    if term.array is not None:
        return term.array
    if term.trace:
        site = current_site("reading a value")
        if term.trace is not state.trace:
            raise leak_error(site)
        raise TypeError(
            f"{site} of a traced {term.type} tensor is not possible: it has none while its "
            "function is being compiled. Choose between values with ops.where, or use "
            "PYNATIVE_MODE without jit"
        )
    if state.is_transforming:
        # The tensor keeps its steps, which the gradient has yet to go through.
        return _run(Slice([term]), {})[0]
    flush(tensor)
    return tensor._term.data


def flush(*wanted: Tensor) -> None:
    """Computes every pending tensor that is in use, and every pending parameter update."""
    references, state.pending = state.pending, []
    assigned, state.assigned = state.assigned, {}
    alive = [tensor for reference in references if (tensor := reference()) is not None]
    holders: dict[Term, list[Tensor]] = {}
    for tensor in dict.fromkeys([*alive, *wanted]):
        if tensor._term.step and tensor not in assigned:
            holders.setdefault(tensor._term, []).append(tensor)
    if not holders and not assigned:
        return

    tape = Slice([*holders, *(parameter._term for parameter in assigned)])
    free = dict(tape.positions)  # an argument can take only one update
    updates = {
        result: free.pop(old)
        for result, old in enumerate(assigned.values(), len(holders))
        if old in free
    }
    arrays = _run(tape, updates)
    for tensors, array in zip(holders.values(), arrays, strict=False):
        term = Term.of(array)
        term.is_shared = len(tensors) > 1
        for tensor in tensors:
            tensor._term = term
    for parameter, array in zip(assigned, arrays[len(holders) :], strict=True):
        parameter._term = Term.of(array, is_weight=True)


def _run(tape: Slice, updates: Mapping[int, int]) -> list[Array]:
    """The tape's results. Those in `updates` take over the array of that argument."""
    terms, updated = tape.arguments, set(updates.values())
    weights = [at for at, term in enumerate(terms) if term.is_weight or at in updated]
    graph = tape.graph({at: f"weight{at}" for at in weights}, updates)
    arguments = [term.data for term in terms]
    for at in updated:
        if terms[at].is_shared:
            arguments[at] = arguments[at].copy()
    try:
        program = _programs.get(graph, lambda: Program(compile_graph(graph, tape.steps).plan))
        key = tuple(terms[at].version for at in weights if at not in updated)
        fresh = iter(program.run(arguments, key))
    except BaseException:
        # The tensors stay uncomputed, and will need these arrays if they are asked for again.
        for term in terms:
            term.is_shared = True
        raise
    return [
        arguments[updates[i]] if i in updates else next(fresh) for i in range(len(tape.results))
    ]
