"""Comparisons, selection, bitwise ops and casts."""

import operator

import numpy as np

from sporec_dialects.errors import DTypeError, require
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes, saturating_dtype
from sporec_dialects.op import Elementwise, listed
from sporec_dialects.tensors import BOOL, DTYPES, FLOATS, INTEGERS, Array, DType, TensorType

_PREDICATES = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le}


class Compare(Elementwise, name="compare"):
    """With a NaN, only "ne" holds."""

    predicate: str
    accepts = DTYPES

    def infer(self, *operands: TensorType) -> TensorType:
        known = ", ".join(_PREDICATES)
        require(self.predicate in _PREDICATES, f"knows {known}, got {self.predicate!r}")
        return TensorType(super().infer(*operands).shape, BOOL)

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.asarray(_PREDICATES[self.predicate](a, b))

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a.compare(self.predicate, b)


class Select(Elementwise, name="select"):
    """The second operand where the first is true, and the third elsewhere."""

    accepts = DTYPES

    def infer(self, *operands: TensorType) -> TensorType:
        condition, result = operands[0], super().infer(*operands[1:])
        if condition.dtype != BOOL:
            raise DTypeError(f"needs a bool condition, got {condition}")
        require(condition.shape == result.shape, f"needs one shape, got {listed(operands)}")
        return result

    def evaluate(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return np.where(condition, if_true, if_false)

    def lower(self, condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
        return condition.where(if_true, if_false)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return self.adjoint(position, tangent, *result.operands)

    def adjoint(self, position: int, cotangent: Value, *operands: Value) -> Value:
        condition, zero = operands[0], cotangent.like(0)
        return self(condition, *((cotangent, zero) if position == 1 else (zero, cotangent)))

    def fold(self, condition: Value, if_true: Value, if_false: Value) -> Value | None:
        if condition.is_splat_of(True) or if_true is if_false:
            return if_true
        return if_false if condition.is_splat_of(False) else None


class _Bitwise(Elementwise):
    accepts = INTEGERS | {BOOL}

    def varies_with(self, position: int) -> bool:
        return False


class And(_Bitwise, name="and"):
    """Of the bits of integers, or of bools."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return a & b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a & b


class Or(_Bitwise, name="or"):
    """Of the bits of integers, or of bools."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return a | b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a | b

    def fold(self, a: Value, b: Value) -> Value | None:
        return next((x for x in (a, b) if x.dtype == BOOL and x.is_splat_of(True)), None)


class Xor(_Bitwise, name="xor"):
    """Of the bits of integers, or of bools."""

    def evaluate(self, a: Array, b: Array) -> Array:
        return a ^ b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a ^ b


class Cast(Elementwise, name="cast"):
    """A float becomes an integer by truncation; NaN gives 0.

    It saturates at the range of `saturating_dtype`, and wraps from there to a narrower type.
    """

    dtype: DType

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(operands[0].shape, self.dtype)

    def evaluate(self, x: Array) -> Array:
        if x.dtype not in FLOATS or self.dtype not in INTEGERS:
            return x.astype(self.dtype)
        wide = saturating_dtype(self.dtype)
        low, high = np.iinfo(wide).min, np.iinfo(wide).max
        inside = np.where(np.isnan(x), 0, x).astype(wide)
        inside = np.where(x <= float(low), wide.type(low), inside)
        return np.where(x >= float(high + 1), wide.type(high), inside)

    def lower(self, x: Lanes) -> Lanes:
        return x.cast(self.dtype)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return cotangent.cast(x.dtype)

    def fold(self, x: Value) -> Value | None:
        return x if x.dtype == self.dtype else None
