"""How `mint` names what it defines, and what it borrows from `ops`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sporec import ops
from sporec._public import public
from sporec.ops._keywords import with_synonyms

_P = ParamSpec("_P")
_R = TypeVar("_R")


def op(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A function that gives a view of its input, or writes to it, goes without this."""
    return public(function.__name__)(function)


def borrowed(names: str, **renamed: str) -> dict[str, Callable[..., Any]]:
    """Functions of `ops` that also take the keywords `input`, `dim` and `keepdim`."""
    sources = {name: name for name in names.split()} | renamed
    return {name: _with_input(with_synonyms(getattr(ops, own))) for name, own in sources.items()}


def _with_input(function: Callable[..., Any]) -> Callable[..., Any]:
    if "input" in inspect.signature(function).parameters:
        return function

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        first = [kwargs.pop("input")] if "input" in kwargs else []
        return function(*first, *args, **kwargs)

    return renaming


def defined_in(namespace: dict[str, Any]) -> list[str]:
    """The `__all__` of a module that exports what it defines."""
    return [
        name
        for name, value in namespace.items()
        if name[0] != "_" and getattr(value, "__module__", None) == namespace["__name__"]
    ]
