"""Cotangents that exist only if some branch was taken, or some loop had a step.

A zero cotangent times an infinite derivative is NaN. So if nothing that ran used a value, what is
pulled back through that value must be dropped, and not merely multiplied by zero.
"""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.examples import all_mapped
from sporec_dialects.graph import Value
from sporec_dialects.notation import Notation, dimensions
from sporec_dialects.op import Steering
from sporec_dialects.ops.logic import And, Or
from sporec_dialects.ops.sources import Constant
from sporec_dialects.tensors import BOOL, Array, Literal, TensorType

__all__ = ["OnlyIf"]


class OnlyIf(Steering, name="only_if"):
    """`x` if the flag is true, and otherwise zeros that stay zeros when they are pulled back."""

    def infer(self, flag: TensorType, x: TensorType) -> TensorType:
        require(flag == TensorType((), BOOL), f"needs a bool[] flag, got {flag}")
        return x

    def evaluate(self, flag: Array, x: Array) -> Array:
        return x if flag else np.zeros_like(x)

    def notation(self, flag: TensorType, x: TensorType) -> Notation:
        shared = dimensions(x.shape)
        return Notation(((), shared), shared)

    def adjoint(self, position: int, cotangent: Value, flag: Value, x: Value) -> Value:
        return self(flag, cotangent)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return self.plain(*all_mapped(size, operands, mapped)) if mapped[0] else [self(*operands)]

    def fold(self, flag: Value, x: Value) -> Value | None:
        if not (inner := flag_of(x)):
            return None
        return x if inner is flag else self(And()(flag, inner), unflagged(x))

    def plain(self, flag: Value, x: Value) -> Sequence[Value]:
        return [flag.broadcast(range(flag.type.rank), x.shape).where(x, 0)]


def only_if(flag: Value | None, x: Value) -> Value:
    return OnlyIf()(flag, x) if flag else x


def flag_of(x: Value) -> Value | None:
    """Whether the cotangent exists; None if it always does."""
    return x.operands[0] if isinstance(x.op, OnlyIf) else None


def exists(x: Value) -> Value:
    """Like `flag_of`, as a value. Constant zeros are a cotangent that nothing gave."""
    return flag_of(x) or Constant(Literal.splat(not x.is_splat_of(0), BOOL))()


def unflagged(x: Value) -> Value:
    """The cotangent where it exists. Elsewhere it may be anything."""
    return x.operands[1] if isinstance(x.op, OnlyIf) else x


def flag_of_any(cotangents: Iterable[Value]) -> Value | None:
    flags = dict.fromkeys(map(flag_of, cotangents))
    return None if None in flags else functools.reduce(Or(), filter(None, flags))
