"""Where an outside value is kept, and how to read it again without running Python."""

import operator
from collections.abc import Callable, Hashable
from types import CellType, MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from sporec._capture.kinds import ATOMS, MISSING


class Place(NamedTuple):
    owner: Any
    key: Hashable
    name: str
    read: Callable[..., Any]
    arguments: tuple[Any, ...]

    @property
    def identity(self) -> tuple[int, Hashable]:
        return id(self.owner), self.key

    def value(self) -> Any:
        try:
            return self.read(*self.arguments)
        except (IndexError, ValueError):  # past a list's end, or an empty cell
            return MISSING

    def gives(self, value: Any) -> bool:
        """Whether a read returns that very object, with no error on the way."""
        try:
            return self.read(*self.arguments) is value
        except (IndexError, ValueError):
            return False


def entry(mapping: dict[Any, Any], key: Hashable, name: str) -> Place:
    return Place(mapping, key, name, dict.get, (mapping, key, MISSING))


def element(sequence: Any, index: int, name: str) -> Place:
    read = list.__getitem__ if type(sequence) is not list and isinstance(sequence, list) else None
    return Place(sequence, index, name, read or operator.getitem, (sequence, index))


def class_entry(cls: type, key: str, name: str) -> Place:
    return Place(cls, key, name, MappingProxyType.get, (cls.__dict__, key, MISSING))


def slot(obj: object, key: str, name: str) -> Place:
    """An attribute that is not kept in a dictionary."""
    return Place(obj, (getattr, key), name, getattr, (obj, key, MISSING))


def variable(cell: CellType, name: str) -> Place:
    return slot(cell, "cell_contents", name)


def summary(obj: object, read: Callable[[Any], Any], name: str) -> Place:
    """A fact about the whole object, such as its length."""
    return Place(obj, read, name, read, (obj,))


def array_contents(array: Any) -> tuple[Any, ...]:
    array = np.asarray(array)
    data = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
    return array.shape, str(array.dtype), data


def is_same(old: Any, new: Any) -> bool:
    """Whether no program could tell the two apart, other than by `is`."""
    if old is new:
        return True
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(is_same, old, new))
    if type(old) in (float, complex):
        return repr(old) == repr(new)  # tells the zeros apart, and no NaNs
    if isinstance(old, np.generic):
        return old.dtype == new.dtype and old.tobytes() == new.tobytes()
    return type(old) in ATOMS and old == new


def shown(value: object) -> str:
    """A short description that runs none of the value's own code."""
    if value is MISSING:
        return "nothing"
    if type(value) in ATOMS or isinstance(value, np.generic):
        text = repr(value)
    elif type(value) is tuple:
        text = f"({', '.join(map(shown, value[:12]))}{',' * (len(value) == 1)})"
    else:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= 40 else text[:37] + "..."
