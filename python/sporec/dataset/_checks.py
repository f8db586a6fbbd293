"""Checks of the arguments of datasets and transforms."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

Names = str | Sequence[str]


def at_least(least: int, value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"'{name}' must be an int, got {value!r}")
    if value < least:
        raise ValueError(f"'{name}' must be at least {least}, got {value}")
    return operator.index(value)


def within(low: float, high: float, value: float, name: str) -> float:
    if not low <= value <= high:
        raise ValueError(f"'{name}' must be in [{low}, {high}], got {value}")
    return value


def interval(
    ends: Sequence[float], name: str, least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    if len(ends) != 2 or not least <= ends[0] <= ends[1] <= most:
        raise ValueError(f"'{name}' must be (low, high) within [{least}, {most}], got {ends}")
    return ends[0], ends[1]


def function(value: Any, name: str) -> Any:
    if not callable(value):
        raise TypeError(f"'{name}' must be callable, got {value!r}")
    return value


def runs_once(items: Any) -> bool:
    """As a generator does. A user's iterator may start again in its `__iter__`."""
    return isinstance(items, Iterator) and type(items).__module__ in ("builtins", "itertools")


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def column_names(value: Names | None) -> list[str]:
    names = [] if value is None else listed(value)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"the names of columns must be strings, got {value!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"the names of columns must differ, got {names}")
    return names
