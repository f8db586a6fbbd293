"""Warnings about a compiled function that is slower than its author thinks. Each comes once."""

import inspect
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._scopes import NeedsValues
from sporec._sites import Site, current_site

_TOLERATED = 3  # new traces for one reason

_given: defaultdict[str, dict[Any, Any]] = defaultdict(dict)  # by file, as Python keeps them


def warn(message: str) -> None:
    site = current_site("")
    warnings.warn_explicit(message, UserWarning, site.file, site.line)


def warn_once(message: str, site: Site | None = None) -> None:
    """For what every step of eager training would repeat."""
    site = site or current_site("")
    warnings.warn_explicit(message, UserWarning, site.file, site.line, registry=_given[site.file])


class Advice:
    def __init__(self, is_silent: bool = False) -> None:
        self.expects_new_shapes = False
        self._is_silent = is_silent
        self._arguments: dict[str, Any] = {}  # of the last new signature
        self._reasons: Counter[str] = Counter()
        self._given: set[str] = set()

    def runs_eagerly(self, function: Callable[..., Any], reason: NeedsValues) -> None:
        self._warn(function, "runs eagerly, not as one graph:", str(reason))

    def frozen(self, function: Callable[..., Any], source: str) -> None:
        detail = f"{source}, which runs only when it is traced. Pass the value in as an argument"
        self._warn(function, "calls", detail)

    def retraced(self, function: Callable[..., Any], change: str) -> None:
        subject = change.partition(" changed")[0]
        self._reasons[subject] += 1
        if self._reasons[subject] > _TOLERATED:
            self._warn(function, "is recompiled again and again:", change)

    def new_signature(
        self, function: Callable[..., Any], structure: _trees.Structure, types: Sequence[object]
    ) -> None:
        """Names the first argument that differs from the last time."""
        if self._is_silent:
            return
        before, self._arguments = self._arguments, _by_name(function, structure, types)
        for name, value in self._arguments.items():
            is_expected = self.expects_new_shapes and _are_tensors(value)
            if name in before and not is_expected and _differ(before[name], value):
                change = f"changed from {_short(before[name])} to {_short(value)}"
                self.retraced(function, f"the argument {name!r} {change}")
                return

    def _warn(self, function: Callable[..., Any], kind: str, detail: str) -> None:
        if not self._is_silent and kind not in self._given:
            self._given.add(kind)
            name = getattr(function, "__qualname__", type(function).__name__)
            is_wrapper = "<locals>" in name and function.__module__.startswith(f"{__package__}.")
            warn(f"{'A transformed function' if is_wrapper else name} {kind} {detail}")


class _Input(str):
    """An input's type, in a message."""

    __repr__ = str.__str__


def _by_name(
    function: Callable[..., Any], structure: _trees.Structure, types: Sequence[object]
) -> dict[str, Any]:
    args, kwargs = _trees.unflatten(structure, map(_Input, types))
    try:
        return dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):  # the call itself will say what is wrong
        return {}


def _are_tensors(value: object) -> bool:
    tensors, structure = _trees.flatten(value, lambda x: isinstance(x, _Input))
    return bool(tensors) and not list(_trees.constants(structure))


def _differ(a: object, b: object) -> bool:
    first, second = (_trees.flatten(x, lambda y: isinstance(y, _Input)) for x in (a, b))
    return first != second


def _short(value: object) -> str:
    text = repr(value).partition("\n")[0]
    return text if len(text) <= 60 else f"{text[:57]}..."
