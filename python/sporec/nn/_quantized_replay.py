"""Lets PyNative record a quantized layer and its observers as a single step."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from sporec._state import state
from sporec.nn.cell import Cell

_F = TypeVar("_F", bound=Callable[..., Any])


def _is_all_ours(cell: Cell) -> bool:
    return type(cell).__module__.startswith("sporec.") and all(
        not child._hooks and _is_all_ours(child) for child in cell._cells.values()
    )


def replayed_whole(construct: _F) -> _F:
    """Like `replayed`, but children are skipped too, unless they bring in the user's Python."""

    @functools.wraps(construct)
    def call(self: Cell, *args: Any, **kwargs: Any) -> Any:
        if state.is_tracing or not _is_all_ours(self):
            return construct(self, *args, **kwargs)
        return self._graphs.replay(MethodType(construct, self), args, kwargs)

    return call  # type: ignore[return-value]
