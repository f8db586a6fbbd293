"""The bases and decorators with which users define operators of their own."""

import functools
from collections.abc import Callable
from typing import Any

from sporec._capture import converted
from sporec.ops._primitive import Primitive

__all__ = ["Primitive", "constexpr"]


def constexpr(
    fn: Callable[..., Any] | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Makes a primitive of a function on Python values, or without `get_instance` its class.

    Like any Python, the function runs when a graph is traced, and not when the graph runs. Nothing
    is reused between traces, so `reuse_result` and `check` have nothing to steer.
    """
    if fn is None:
        return functools.partial(constexpr, get_instance=get_instance, name=name)

    def call(self: Primitive, *args: Any, **kwargs: Any) -> Any:
        return converted(fn)(*args, **kwargs)

    members = {"__call__": call, "__doc__": fn.__doc__, "fn": staticmethod(fn)}
    kind = type(name or fn.__name__, (Primitive,), members)
    return kind() if get_instance else kind


_primexpr = constexpr
