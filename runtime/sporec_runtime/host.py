"""The Python functions that compiled code calls, and those that every program may call.

In "print" and "raise", the first operand is given back as the only result. The payload is JSON
whose "parts" are strings, or stand for the next of the other operands: null for its text, and
`{"format": spec}` for its one element in that format. With the "style" "scientific", arrays are
written as MindSpore's `Print` writes them. A "where" becomes a note on the raised error.
"""

import builtins
import json
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from sporec_runtime._arrays import conforming
from sporec_runtime.plan import TRANSPORT, Call

if TYPE_CHECKING:
    from sporec_runtime._transport import Transport

HostFunction = Callable[[str, list[np.ndarray]], Sequence[np.ndarray]]
"""Takes a call's payload and copies of its operands, and returns its results."""


def text_of(fields: Mapping[str, Any], arrays: list[np.ndarray]) -> str:
    """The message of a payload's fields, with the arrays in their places."""
    places = sum(not isinstance(part, str) for part in fields["parts"])
    if places != len(arrays):
        raise ValueError(f"a message has places for {places} tensors, not {len(arrays)}")
    remaining = iter(arrays)

    def written(part: str | dict[str, str] | None) -> str:
        if part is None:
            return (_scientific if fields.get("style") == "scientific" else str)(next(remaining))
        return part if isinstance(part, str) else format(next(remaining).item(), part["format"])

    return "".join(map(written, fields["parts"]))


def _scientific(array: np.ndarray) -> str:
    if not array.ndim:
        return str(array)
    if array.dtype.kind in "biu":
        return np.array2string(array, separator=", ")
    spec = " .4e" if array.itemsize == 2 else " .8e"
    formatter: Any = {"all": lambda x: format(float(x), spec)}
    return np.array2string(array, 120, separator=", ", formatter=formatter)


def _print(payload: str, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
    print(text_of(json.loads(payload), arrays[1:]), end="")
    return arrays[:1]


class BoundsError(RuntimeError, IndexError):
    """An index lies outside its axis. MindSpore's programs expect the first base."""


_ERRORS = {**vars(builtins), "BoundsError": BoundsError}


def _raise(payload: str, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
    fields = json.loads(payload)
    kind, message = _ERRORS.get(fields["error"]), text_of(fields, arrays[1:])
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        kind = RuntimeError
    try:
        error = kind(message)
    except TypeError:  # a few, such as UnicodeDecodeError, cannot be made from a message
        error = RuntimeError(f"{kind.__name__}: {message}")
    if "where" in fields:
        error.add_note(f"raised at {fields['where']}")
    raise error


def transport() -> "Transport":
    from sporec_runtime import _mpi  # which is slow to import, and few programs need

    return _mpi.transport()


def _communicate(payload: str, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
    return transport()(payload, arrays)


FUNCTIONS: Mapping[str, HostFunction] = MappingProxyType(
    {
        "print": _print,
        "raise": _raise,
        "keep": lambda payload, arrays: arrays[:1],  # so that its other operands are computed
        TRANSPORT: _communicate,
    }
)


def function_named(name: str, functions: Mapping[str, HostFunction]) -> HostFunction:
    """One of `functions`, or else a built-in one."""
    if (function := functions.get(name, FUNCTIONS.get(name))) is None:
        raise ValueError(f"the program calls the host function {name!r}, which it was not given")
    return function


def dispatch(
    functions: Mapping[str, HostFunction], call: Call, operands: list[np.ndarray]
) -> list[np.ndarray]:
    """Does a call, and checks its results."""
    label = f"the host function {call.function!r}"
    results = function_named(call.function, functions)(call.payload, operands)
    if not isinstance(results, Sequence):
        raise TypeError(f"{label} must return a sequence of arrays, not {type(results).__name__}")
    if len(results) != len(call.results):
        raise ValueError(f"{label} must return {len(call.results)} array(s), not {len(results)}")
    return [
        conforming(result, spec, f"result {number} of {label}")
        for number, (result, spec) in enumerate(zip(results, call.results, strict=True))
    ]
