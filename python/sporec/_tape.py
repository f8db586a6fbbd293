"""What public ops are written with: recording dialect ops on tensors."""

import math
from typing import Any

from sporec._sites import current_site, public
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.tensor import Tensor
from sporec_dialects import Literal, Op, ops
from sporec_dialects.tensors import DType, Ints

__all__ = ["apply", "current_site", "full", "public"]

# Simplification can use these, and there are too few for a changing number to recompile often.
_FOLDABLE = frozenset({0, 1, -1, 2, 0.5, math.inf, -math.inf})


def apply(op: Op, *tensors: Tensor) -> Tensor:
    """Records one dialect op, with no broadcasting or promotion."""
    (result,) = record(op, [tensor._read() for tensor in tensors])
    return Tensor._of(result)


def full(value: Any, dtype: DType, shape: Ints = ()) -> Tensor:
    """A Python number as a tensor."""
    shape = tuple(shape)
    if state.trace or value in _FOLDABLE:
        return apply(ops.Constant(Literal.splat(value, dtype, shape)))
    # As an argument, a number that changes from step to step leaves the graph the same.
    scalar = Tensor._of(Term.of(Literal.splat(value, dtype).array()))
    return apply(ops.Broadcast((), shape), scalar) if shape else scalar
