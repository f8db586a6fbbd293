"""The Python functions that compiled code can call."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from sporec._state import state
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import Array
from sporec_runtime import host

_numbers = itertools.count()
_callbacks: weakref.WeakValueDictionary[str, "Callback"] = weakref.WeakValueDictionary()


class Callback:
    """A Python function from arrays to arrays. Its owner keeps it alive, as graphs only name it."""

    def __init__(self, function: Callable[..., Sequence[Array]], name: str) -> None:
        self.function = function
        self._key = f"{name} {next(_numbers)}"
        _callbacks[self._key] = self

    def op(self, types: Sequence[TensorType]) -> ops.HostCall:
        return ops.HostCall("python", self._key, tuple(types))


def _call_back(payload: str, arrays: list[Array]) -> Sequence[Array]:
    """The function may use tensors itself, and must not meet what its caller was recording."""
    outer = dict(vars(state))
    type(state).__init__(state)
    try:
        return _callbacks[payload].function(*arrays)
    finally:
        inner = dict(vars(state))
        vars(state).update(outer)
        state.pending += inner["pending"]
        state.assigned |= inner["assigned"]


FUNCTIONS: dict[str, Any] = {"python": _call_back}
"""Beside the runtime's own, or in their place."""


def call(name: str, payload: str, arrays: list[Array]) -> Sequence[Array]:
    return host.function_named(name, FUNCTIONS)(payload, arrays)
