"""Lets PyNative record a whole call of one of our own layers as a single step."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from sporec._state import state

_F = TypeVar("_F", bound=Callable[..., Any])


def _is_all_ours(cell: Any) -> bool:
    return type(cell).__module__.startswith("sporec.") and all(
        not child._cell_hooks and _is_all_ours(child) for child in cell._cells.values()
    )


def replayed(construct: _F) -> _F:
    """Skips the layer's Python, unless a subclass or a child may bring in the user's.

    A listener hears such a call as one op. A layer without weights may hand its input's values on,
    so that is skipped only if the listener knows it by name.
    """

    @functools.wraps(construct)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        listener, name = state.listener, type(self).__name__
        must_be_heard = listener and not (self._params or listener.knows(name))
        if state.is_tracing or must_be_heard or not _is_all_ours(self):
            return construct(self, *args, **kwargs)
        state.listener = None
        try:
            result = self._cell_graphs.replay(MethodType(construct, self), args, kwargs)
        finally:
            state.listener = listener
        if listener:
            listener(name, args, result)
        return result

    return call  # type: ignore[return-value]
