"""Lets `loss = net(x)` and then `GradOperation(...)(net)(x)` count as one call of `net`.

MindSpore keeps the first call for the gradient: in a graph, or if the Cell had `set_grad`. Here the
call is made again from the state that the first one saw, so that it draws the same random numbers,
and what it assigns is then taken back.
"""

import weakref
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from sporec import _trees
from sporec._state import state
from sporec._terms import Term
from sporec.common.generator import Calls, default_generator
from sporec.common.tensor import Tensor, is_tensor


class _Call(NamedTuple):
    inputs: list[weakref.ref[Tensor]]
    # A flush keeps only what a tensor holds, but a trace's tensors must not outlive it.
    before: dict[Tensor, Tensor] | dict[Tensor, Term]


_eager_calls: weakref.WeakKeyDictionary[Any, _Call] = weakref.WeakKeyDictionary()


def _last_calls() -> MutableMapping[Any, _Call]:
    return state.scope.last_calls if state.scope else _eager_calls


def _references(inputs: Any) -> list[weakref.ref[Tensor]]:
    return list(map(weakref.ref, _trees.flatten(inputs, is_tensor)[0]))


def note_eager_call(cell: Any, inputs: Any) -> None:
    """Comes before the call. It may change what is not trained, and hidden weights."""
    members = (x for _, each in cell.cells_and_names() for x in vars(each).values())
    counts = [x._count for x in (getattr(x, "_calls", x) for x in members) if type(x) is Calls]
    changing = [*cell.untrainable_params(), *counts, default_generator._key]
    _eager_calls[cell] = _Call(_references(inputs), {x: Tensor(x) for x in changing})


@contextmanager
def noting_traced_call(cell: Any, inputs: Any) -> Iterator[None]:
    assert state.scope
    scope, old = state.scope, dict(state.scope.written)
    yield
    changed = [x for x, term in scope.written.items() if term is not old.get(x)]
    if changed:
        before = {x: old.get(x) or scope.read_outer(x) for x in changed}
        scope.last_calls[cell] = _Call(_references(inputs), before)


def _restore(snapshot: Any) -> None:
    for tensor, kept in snapshot.items():
        term = kept._read() if isinstance(kept, Tensor) else kept
        if tensor._read() is not term:
            tensor._write(term)


@contextmanager
def repeating(function: Any, inputs: Any) -> Iterator[None]:
    """Around a call that is being differentiated, which may be the noted one again."""
    calls = _last_calls()
    call = calls.pop(function) if any(cell is function for cell in calls) else None
    if not call or [id(x()) for x in call.inputs] != [id(x()) for x in _references(inputs)]:
        yield
        return
    after = {x: x._read() if state.scope else Tensor(x) for x in call.before}
    _restore(call.before)
    try:
        yield
    finally:
        _restore(after)
