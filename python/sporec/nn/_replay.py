"""Lets PyNative record a whole call of one of our own layers as a single step."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from sporec._state import state

_F = TypeVar("_F", bound=Callable[..., Any])


def replayed(construct: _F) -> _F:
    """Skips the layer's Python, unless a subclass or a child may bring in the user's."""

    @functools.wraps(construct)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if state.is_tracing or self._cells or not type(self).__module__.startswith("sporec."):
            return construct(self, *args, **kwargs)
        return self._graphs.replay(MethodType(construct, self), args, kwargs)

    return call  # type: ignore[return-value]
