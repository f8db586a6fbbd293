"""The tape: terms, which are tensors' values, and the steps that compute them.

A term never changes what it means. A computed tensor is given a new term instead, so whatever
was recorded on the old one, a gradient above all, still sees the steps behind it.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from sporec._sites import Site, current_site
from sporec._state import serials, state
from sporec_dialects import OpError, ShapeError, TensorType
from sporec_dialects.tensors import Array, DType
from sporec_runtime.gpu import Device, DeviceArray, asarray

if TYPE_CHECKING:
    from sporec._scopes import Scope

_LINE, _FEWEST_ALIGNED = 64, 1 << 16  # bytes, and elements

Stored = Array | DeviceArray


class Recordable(Protocol):
    """An op of the dialect, or one that holds stretches of the tape."""

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]: ...


class Step(NamedTuple):
    serial: int  # program order
    op: Recordable
    operands: Sequence[Term]
    types: Sequence[TensorType]
    site: Site
    since: int | None  # a transform needs the steps from this serial on, not only their values


def own_copy(array: Array, dtype: DType | None = None) -> Array:
    """Contiguous. A large one starts at a cache line, so that a table's rows span fewer."""
    dtype = array.dtype if dtype is None else dtype
    if array.size < _FEWEST_ALIGNED:
        return np.array(array, dtype, order="C")
    memory = np.empty(array.size * dtype.itemsize + _LINE, np.uint8)
    copy = np.ndarray(array.shape, dtype, memory, -memory.ctypes.data % _LINE)
    np.copyto(copy, array, "unsafe")
    return copy


class _Thread(threading.local):
    def __init__(self) -> None:
        self.token = object()  # unlike an ident, it never passes to a later thread


_current = _Thread()


class Term:
    """Data (with an array), a result of a step, or a scope's stand-in (with neither).

    A result that is read under `grad` has both a step and an array.

    The array is a device's once a GPU has made or used it. `data` is always the host's. Each side
    keeps the copy that it was given, so a value crosses at most once.

    An update overwrites a term's array, once its thread has computed all that waits on the array.
    Whoever else goes on reading it calls `share`, and the update then takes a copy.
    """

    __slots__ = (
        "_host_copy",
        "_is_shared",
        "_thread",
        "array",
        "is_weight",
        "position",
        "scope",
        "step",
        "type",
        "version",
    )
    _host_copy: Array  # of a device's array, and unset until there is one

    def __init__(
        self,
        type_: TensorType,
        step: Step | None = None,
        position: int = 0,
        scope: Scope | None = None,
        thread: object = None,
    ) -> None:
        self.type = type_
        self.step = step
        self.position = position  # among the step's results
        self.scope = scope  # the innermost one whose stand-ins it depends on
        self.array: Stored | None = None
        self.version = 0  # stands for the array's contents
        self.is_weight = False
        self._is_shared = False
        self._thread = thread  # the last one that recorded on it

    @staticmethod
    def of(array: Stored, is_weight: bool = False) -> Term:
        """Data, in a contiguous array that the caller gives up."""
        term = Term(tuple.__new__(TensorType, (array.shape, array.dtype)))  # skips a Python call
        term.array, term.version, term.is_weight = array, next(serials), is_weight
        return term

    def keep(self, array: Stored) -> None:
        """Gives a step's result its value."""
        self.array, self.version, self._is_shared = array, next(serials), True

    def share(self) -> None:
        """From now on, no update overwrites its array."""
        self._is_shared = True

    @property
    def can_be_overwritten(self) -> bool:
        return not self._is_shared and (self._thread is None or self._thread is _current.token)

    def writable(self, device: Device | None) -> Stored:
        """Its elements, in an array that an update may overwrite."""
        array = self.on(device)
        if self.can_be_overwritten:
            return array
        return array.copy() if isinstance(array, DeviceArray) else own_copy(array)

    def _pass_to(self, thread: object) -> None:
        """Two threads cannot compute each other's waiting ops, so they share the data behind."""
        waiting = [self]
        while waiting:
            if (term := waiting.pop())._thread is not thread:
                term._is_shared, term._thread = True, thread
                waiting += term.step.operands if term.step else ()

    def check_usable(self) -> None:
        if self.scope:
            self.scope.check_open()

    @property
    def data(self) -> Array:
        if type(array := self.array) is not DeviceArray:
            assert array is not None
            return array  # type: ignore[return-value]
        if not hasattr(self, "_host_copy"):
            self._host_copy = array.numpy()
        return self._host_copy

    @property
    def stored(self) -> Stored:
        assert self.array is not None
        return self.array

    @property
    def is_on_host(self) -> bool:
        """Whether there is `data`, without a wait for any device."""
        array = self.array
        return hasattr(self, "_host_copy") if type(array) is DeviceArray else array is not None

    def on(self, device: Device | None) -> Stored:
        """Its elements on that device, where None is the host."""
        if device is None:
            return self.data
        if type(array := self.array) is not DeviceArray or array.device is not device:
            self._host_copy = self.data
            self.array = array = asarray(self._host_copy, device)
        return array


def record(
    op: Recordable, operands: Sequence[Term], since: int | None = None, site: Site | None = None
) -> list[Term]:
    """Checks one use of an op, and returns its results."""
    site = site or state.site or current_site(getattr(op, "name", "a call"))
    site = site._replace(on_host=True) if state.on_host else site
    scope, thread = None, _current.token
    for operand in operands:
        if operand._thread is None:
            operand._thread = thread
        elif operand._thread is not thread:
            operand._pass_to(thread)
        if (own := operand.scope) and own is not scope:
            if not own.is_open:
                own.check_open()
            if scope is None or own.start > scope.start:
                scope = own
    try:
        types = op.result_types(*[operand.type for operand in operands])
    except OpError as error:
        kind = TypeError if isinstance(error, TypeError) else ShapeError
        message = f"{site} {error}"
        if operands and str(operands[0].type) not in message:
            message += f" (for {' and '.join(str(operand.type) for operand in operands)})"
        raise kind(message) from None
    step = Step(next(serials), op, operands, types, site, since)
    if len(types) == 1:
        return [Term(types[0], step, 0, scope, thread)]
    return [Term(type_, step, position, scope, thread) for position, type_ in enumerate(types)]
