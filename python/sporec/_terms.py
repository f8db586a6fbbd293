"""The tape: terms, which are tensors' values, and the steps that compute them.

A term never changes what it means. A computed tensor is given a new term instead, so whatever
was recorded on the old one, a gradient above all, still sees the steps behind it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sporec._sites import Site, current_site
from sporec._state import state
from sporec_dialects import Op, OpError, TensorType
from sporec_dialects.tensors import Array

if TYPE_CHECKING:
    from sporec._tracing import Trace

versions = itertools.count()
_serials = itertools.count()


class Step(NamedTuple):
    serial: int  # program order
    op: Op
    operands: Sequence[Term]
    types: Sequence[TensorType]
    site: Site


class Term:
    """Data (with an array), a result of a step, or a trace's stand-in (with neither)."""

    __slots__ = ("array", "is_shared", "is_weight", "position", "step", "trace", "type", "version")

    def __init__(
        self,
        type_: TensorType,
        step: Step | None = None,
        position: int = 0,
        trace: Trace | None = None,
    ) -> None:
        self.type = type_
        self.step = step
        self.position = position  # among the step's results
        self.trace = trace  # the one whose stand-ins it depends on
        self.array: Array | None = None
        self.version = 0  # stands for the array's contents
        self.is_weight = False
        self.is_shared = False  # several tensors hold it, so no update may overwrite the array

    @staticmethod
    def of(array: Array, is_weight: bool = False) -> Term:
        """Data, in a contiguous array that the caller gives up."""
        term = Term(TensorType(array.shape, array.dtype))
        term.array, term.version, term.is_weight = array, next(versions), is_weight
        return term

    @property
    def data(self) -> Array:
        assert self.array is not None
        return self.array


def record(op: Op, operands: Sequence[Term]) -> list[Term]:
    """Checks one use of an op, and returns its results."""
    site = state.site or current_site(op.name)
    trace = None
    for operand in operands:
        if operand.trace:
            trace = operand.trace
            if trace is not state.trace:
                raise leak_error(site)
    try:
        types = op.result_types(*[operand.type for operand in operands])
    except OpError as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        message = f"{site} {error}"
        if operands and str(operands[0].type) not in message:
            message += f" (for {' and '.join(str(operand.type) for operand in operands)})"
        raise kind(message) from None
    step = Step(next(_serials), op, operands, types, site)
    return [Term(type_, step, position, trace) for position, type_ in enumerate(types)]


def leak_error(site: Site) -> RuntimeError:
    return RuntimeError(
        f"{site} got a tensor left over from compiling a function, which has no value; "
        "return it from that function instead of storing it"
    )
