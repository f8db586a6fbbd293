"""What public ops are written with: recording dialect ops on tensors."""

import math
from typing import Any

import numpy as np

from sporec._lazy import known
from sporec._public import public
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.tensor import Tensor
from sporec_dialects import Literal, Op, ops
from sporec_dialects.tensors import DType, Ints

__all__ = ["apply", "current_site", "full", "known", "public"]

# Simplification can use these, and there are too few for a changing number to recompile often.
_FOLDABLE = frozenset({0, 1, -1, 2, 0.5, math.inf, -math.inf})


def apply(op: Op, *tensors: Tensor) -> Tensor:
    """Records one dialect op, with no broadcasting or promotion."""
    operands = [tensor._read() for tensor in tensors]
    (result,) = record(op, operands)
    if type(op) is ops.Slice and _is_plain_data(operands[0]):
        # Taken at once, the next batch of a data set leaves the graph the same.
        result = Term.of(np.array(op.evaluate(operands[0].data), order="C"))
    return Tensor._of(result)


def _is_plain_data(term: Term) -> bool:
    is_data = term.step is None and not state.is_tracing and not term.is_weight and not term.scope
    return is_data and term.is_on_host


def full(value: Any, dtype: DType, shape: Ints = ()) -> Tensor:
    """A Python number as a tensor."""
    shape = tuple(shape)
    if value in _FOLDABLE or state.is_tracing:
        return apply(ops.Constant(Literal.splat(value, dtype, shape)))
    # As an argument, a number that changes from step to step leaves the graph the same.
    scalar = Tensor._of(Term.of(Literal.splat(value, dtype).array()))
    return apply(ops.Broadcast((), shape), scalar) if shape else scalar
