"""What a statement can change in Python: its variables, and the new objects that they reach."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, KeysView, Sequence
from enum import Enum
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from sporec._capture import Guards
from sporec._capture.kinds import PREFIX
from sporec._scopes import NeedsValues
from sporec.common.tensor import Tensor


class Missing(Enum):
    UNBOUND = "a variable with no value"
    UNUSED = "a value that nothing on this path can read"


class Place(NamedTuple):
    name: str
    holder: Any  # a cell, or an object whose whole contents are the place's value
    is_local: bool = False  # a variable of the function itself, which a return ends

    def get(self) -> Any:
        match self.holder:
            case CellType():
                try:
                    return self.holder.cell_contents
                except ValueError:
                    return Missing.UNBOUND
            case list() | deque():
                return list(self.holder)
            case dict():
                return dict(self.holder)
            case set():
                return frozenset(self.holder)
            case np.ndarray():
                return self.holder.tobytes()
        return {name: getattr(self.holder, name) for name in _attributes(self.holder)}

    def set(self, value: Any) -> None:
        if not isinstance(self.holder, CellType) and is_same(self.get(), value):
            return
        match holder := self.holder:
            case CellType():
                holder.cell_contents = value
                if value is Missing.UNBOUND:
                    del holder.cell_contents
            case list() | deque():
                holder.clear()
                holder.extend(value)
            case dict() | set():
                holder.clear()
                holder.update(value)
            case np.ndarray():
                raise NeedsValues(f"a condition on a tensor decides a write to {self.name}")
            case _:
                for name in _attributes(holder) - value.keys():
                    object.__delattr__(holder, name)
                for name, item in value.items():
                    object.__setattr__(holder, name, item)


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and is_same([*a.values()], [*b.values()])
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(operator.is_, a, b))
    return isinstance(a, bytes | frozenset) and a == b


def _attributes(holder: object) -> KeysView[str]:
    slots = [name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ())]
    names = [name for name in slots if not name.startswith("__") and hasattr(holder, name)]
    return dict.fromkeys([*getattr(holder, "__dict__", ()), *names]).keys()


def places_of(functions: Iterable[Callable[..., Any]], shared: Sequence[str] | None) -> list[Place]:
    """The places behind some closures. Their variables are local, but for the `shared` ones.

    Objects from outside the trace are left out: a write to one is refused when it happens.
    """
    guards, seen = Guards.current(), set()
    places: list[Place] = []
    pending: deque[tuple[str, Any, bool]] = deque(
        (name, cell, shared is not None and name not in shared)
        for function in functions
        for name, cell in _cells(function)
    )
    while pending:
        name, holder, is_local = pending.popleft()
        if id(holder) in seen or isinstance(holder, _INERT):
            continue
        seen.add(id(holder))
        if not isinstance(holder, CellType) and guards and guards.is_outside(holder):
            continue
        if isinstance(holder, Iterator):
            raise NeedsValues(f"a condition on a tensor decides how far {name} is advanced")
        inner: Iterable[tuple[str, Any]]
        if isinstance(holder, FunctionType):
            defaults = [*(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values()]
            inner = [*_cells(holder), *((name, default) for default in defaults)]
        elif isinstance(holder, partial):
            inner = [(name, part) for part in (holder.func, holder.args, holder.keywords)]
        elif isinstance(holder, tuple):
            inner = [(name, item) for item in holder]
        elif isinstance(holder, MethodType | BuiltinMethodType):
            inner = [(name, holder.__self__)]
        else:
            places.append(place := Place(name, holder, is_local))
            value = place.get()
            if isinstance(holder, CellType):
                inner = [(name, value)]
            else:
                items = value.values() if isinstance(value, dict) else value
                inner = [(name, item) for item in items] if isinstance(value, list | dict) else []
        pending += [(label, item, False) for label, item in inner]
    return places


_INERT = (Tensor, type, ModuleType, Enum, str, bytes, int, float, range, type(None), np.generic)


def _cells(function: Any) -> list[tuple[str, CellType]]:
    pairs = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return [(name, cell) for name, cell in pairs if not name.startswith(PREFIX)]
