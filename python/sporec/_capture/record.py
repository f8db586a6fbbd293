"""What one trace has read from, and written to, the objects that are older than it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Hashable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from sporec._capture import kinds, places
from sporec._capture.checks import Checks, Members, members_of
from sporec._capture.places import Place


class _Active(threading.local):
    record: Any = None


active = _Active()


class Record:
    def __init__(self, on_write: Callable[[str], None]) -> None:
        self.on_write = self.on_advance = on_write
        self.checks = Checks()
        self.volatile: list[str] = []
        # The ids of outside objects that have been walked, for their contents or whole.
        self.used: set[int] = set()
        self.exposed: set[int] = set()
        # Functions that a library may call, and those that have been run in rewritten form.
        self.handed_over: set[FunctionType] = set()
        self.rewritten: set[FunctionType] = set()
        self._outside: dict[int, tuple[object, str]] = {}  # holds them, so that ids stay unique
        self._originals: dict[Hashable, Any] = {}
        self._overwritten: set[Hashable] = set()
        self._copies: dict[int, Any] = {}
        self._cleared: set[int] = set()
        self._undo: list[Callable[[], object]] = []

    def mark(self, obj: object, name: str) -> None:
        """Notes that the object is older than the trace."""
        if type(obj) in kinds.ATOMS or obj is kinds.MISSING or id(obj) in self._outside:
            return
        self._outside[id(obj)] = obj, name
        if isinstance(obj, MethodType | BuiltinMethodType):
            self.mark(obj.__self__, f"{name}.__self__")
        for cls in obj.__mro__ if isinstance(obj, type) else [type(obj)]:
            self.mark(cls, cls.__name__)

    def is_outside(self, obj: object) -> bool:
        if id(obj) in self._outside or isinstance(obj, ModuleType):
            return True
        return isinstance(obj, type) and "<locals>" not in obj.__qualname__

    def name_of(self, obj: Any) -> str:
        if id(obj) in self._outside:
            return self._outside[id(obj)][1]
        return obj.__name__ if isinstance(obj, ModuleType | type) else type(obj).__name__

    def read(self, place: Place) -> Any:
        """Guards and gives the value from before the trace, unless the trace has replaced it."""
        if self.is_overwritten(place):
            return kinds.MISSING
        value = self._original(place)
        self.checks.expect(place, value)
        if place.read is not places.array_contents:
            self.mark(value, place.name)
        return value

    def read_members(self, container: Any, name: str) -> None:
        keys = tuple(members_of(self.before(container)))
        if keys and id(container) not in self._cleared:
            self.checks.expect_members(id(container), Members(members_of(container), keys, name))

    def is_overwritten(self, place: Place) -> bool:
        return place.identity in self._overwritten or id(place.owner) in self._cleared

    def before(self, container: Any) -> Any:
        """The container as it was before the trace called its mutators."""
        return self._copies.get(id(container), container)

    def _original(self, place: Place) -> Any:
        if place.identity in self._originals:
            return self._originals[place.identity]
        if id(place.owner) in self._copies and place.read not in (type, getattr):
            arguments = (self.before(place.owner), *place.arguments[1:])
            return place._replace(arguments=arguments).value()
        return place.value()

    def write(self, place: Place, restore: Callable[[Any], object], is_update: bool) -> None:
        """Comes before a write. An update, such as `+=`, leaves the old value relevant."""
        self.on_write(place.name)
        self._originals.setdefault(place.identity, self._original(place))
        if not is_update:
            self._overwritten.add(place.identity)
        self._outside.setdefault(id(place.owner), (place.owner, place.name))
        old = place.value()
        self.on_undo(lambda: place.value() is old or restore(old))

    def mutate(self, container: Any, description: str, clears: bool = False) -> None:
        """Comes before a change that may reach any part of a container."""
        self.on_write(description)
        if id(container) not in self._copies:
            copy = self._copies[id(container)] = _copy(container)
            self.on_undo(lambda: _refill(container, copy))
        if clears:
            self._cleared.add(id(container))

    def note_volatile(self, source: str) -> None:
        if source not in self.volatile:
            self.volatile.append(source)

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        """Takes back the trace's writes to outside objects."""
        while self._undo:
            self._undo.pop()()


def _copy(container: Any) -> Any:
    if isinstance(container, dict):
        return {key: dict.get(container, key) for key in members_of(container)}
    if isinstance(container, kinds.ARRAYS):
        return container.copy()
    return list(container)


def _refill(container: Any, copy: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = copy
        return
    container.clear()
    if isinstance(container, list | deque | bytearray):
        container.extend(copy)
    else:
        container.update(copy)
