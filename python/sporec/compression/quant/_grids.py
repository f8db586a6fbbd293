"""Which tensors of a network's call are already quantized, so that none is rounded twice.

It follows public ops and not the tape, which PyNative gives up whenever a value is read. So both
modes come to the same answers.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sporec import _trees
from sporec._precision import op_key
from sporec._scopes import Scope
from sporec._state import serials, state
from sporec._terms import Term
from sporec.common.tensor import Tensor, is_tensor

# These give only values of their operand, or zero. So do views.
_SELECTING = {"relu", "maxpool", "maxpool2d", "maxpool3d", "flatten", "reshape", "transpose"}


class _Kept:
    """A tensor's present value. A flush renews only the terms that tensors hold."""

    def __init__(self, x: Tensor) -> None:
        self._value = x._read() if state.scope else Tensor(x)

    @property
    def term(self) -> Term:
        return self._value._read() if isinstance(self._value, Tensor) else self._value


class _Entry(NamedTuple):
    tensor: weakref.ref[Tensor]
    elements: _Kept  # a write makes the entry stale
    scope: Scope | None  # and so does the end of a branch
    observer: Any
    rounded: _Kept | None  # if the tensor itself is not on the grid


class Grids:
    """Listens to the ops of one call."""

    def __init__(self, is_sharing: bool) -> None:
        self._is_sharing, self._start = is_sharing, next(serials)
        self._made = weakref.WeakValueDictionary[int, Tensor]()
        self._entries: dict[int, _Entry] = {}

    def __call__(self, name: str, args: tuple[Any, ...], result: Any) -> None:
        for y in _trees.flatten(result, is_tensor)[0]:
            self._made[id(y)] = y
        if args and is_tensor(x := args[0]) and is_tensor(result):
            is_selected = self.knows(name) or result._term is x._read()
            if is_selected and (entry := self._entry(x)) and not entry.rounded:
                self.note(result, entry.observer)

    def knows(self, name: str) -> bool:
        return op_key(name) in _SELECTING

    def note(self, x: Tensor, observer: Any, rounded: Tensor | None = None) -> None:
        """Notes that x, or else `rounded` in its place, is on the observer's grid."""
        if self._is_sharing:
            kept = None if rounded is None else _Kept(rounded)
            entry = _Entry(weakref.ref(x), _Kept(x._root()), state.scope, observer, kept)
            self._entries[id(x)] = entry

    def share(self, x: Tensor, observer: Any, rounded: Tensor) -> None:
        """Later observers get `rounded` for x. If the network made x, so does every other op."""
        if self._is_sharing and self._has_made(x) and not x._view:
            x._write(rounded._read())
            self.note(x, observer)
        else:
            self.note(x, observer, rounded)

    def _has_made(self, x: Tensor) -> bool:
        """A branch or a loop makes its tensors with no public op."""
        if "_origin" in vars(x) and (scope := (term := x._term).scope):
            return (term.step.serial if term.step else scope.start) > self._start
        return self._made.get(id(x)) is x

    def find(self, x: Tensor) -> tuple[Any, Tensor] | None:
        """The observer that has rounded x, and the result."""
        if not (entry := self._entry(x)):
            return None
        return entry.observer, Tensor._of(entry.rounded.term) if entry.rounded else x

    def _entry(self, x: Tensor) -> _Entry | None:
        entry = self._entries.get(id(x))
        is_current = (
            entry is not None
            and entry.tensor() is x
            and (entry.scope is None or entry.scope.is_open)
            and entry.elements.term is x._root()._read()
        )
        if is_current:
            return entry
        of_base = self._entry(x._view.base) if x._view else None
        return None if of_base and of_base.rounded else of_base


def current_grids() -> Grids:
    """Outside a network's call, nothing is shared."""
    return state.listener if isinstance(state.listener, Grids) else Grids(is_sharing=False)


@contextmanager
def following_grids(is_sharing: bool = True) -> Iterator[Grids]:
    """The outermost of these holds for all within."""
    outer = state.listener
    state.listener = grids = outer if isinstance(outer, Grids) else Grids(is_sharing)
    try:
        yield grids
    finally:
        state.listener = outer
