"""Elementwise arithmetic. Integers wrap, and an integer division by zero gives 0."""

from typing import Any, ClassVar

import numpy as np

from sporec_dialects import ops
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import arith, math
from sporec_dialects.op import Elementwise, Monoid
from sporec_dialects.tensors import BOOL, DTYPES, F64, FLOATS, Array, DType


class Add(Monoid, name="add"):
    def identity(self, dtype: DType) -> Any:
        return 0

    def evaluate(self, a: Array, b: Array) -> Array:
        return a + b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a + b

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent

    def adjoint(self, position: int, cotangent: Value, a: Value, b: Value) -> Value:
        return cotangent

    def fold(self, a: Value, b: Value) -> Value | None:
        # -0.0 + 0.0 is 0.0, so only the negative zero leaves every float alone.
        return a if b.is_splat_of(-0.0) else b if a.is_splat_of(-0.0) else None


class Sub(Elementwise, name="sub"):
    def evaluate(self, a: Array, b: Array) -> Array:
        return a - b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a - b

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return -tangent if position else tangent

    def adjoint(self, position: int, cotangent: Value, a: Value, b: Value) -> Value:
        return -cotangent if position else cotangent

    def fold(self, a: Value, b: Value) -> Value | None:
        return a if b.is_splat_of(0) else None


class Neg(Elementwise, name="neg"):
    def evaluate(self, x: Array) -> Array:
        return -x

    def lower(self, x: Lanes) -> Lanes:
        return -x

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return -cotangent

    def fold(self, x: Value) -> Value | None:
        return x.operands[0] if x.op == self else None


class Mul(Monoid, name="mul"):
    def identity(self, dtype: DType) -> Any:
        return 1

    def evaluate(self, a: Array, b: Array) -> Array:
        return a * b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a * b

    def adjoint(self, position: int, cotangent: Value, a: Value, b: Value) -> Value:
        return cotangent * (a if position else b)

    def fold(self, a: Value, b: Value) -> Value | None:
        return a if b.is_splat_of(1) else b if a.is_splat_of(1) else None


class Div(Elementwise, name="div"):
    """Of floats only."""

    accepts = FLOATS
    cost = 6

    def evaluate(self, a: Array, b: Array) -> Array:
        return a / b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a / b

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        divisor = result.operands[1]
        return -(tangent * result) / divisor if position else tangent / divisor

    def adjoint(self, position: int, cotangent: Value, a: Value, b: Value) -> Value:
        return cotangent / b

    def fold(self, a: Value, b: Value) -> Value | None:
        return a if b.is_splat_of(1) else None


def _divmod(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Python's `divmod`: the remainder has the divisor's sign."""
    if a.is_float:
        remainder = a.apply(arith.remf, b)
        quotient = ((a - remainder) / b).apply(math.roundeven)
        quotient = b.equals(0).where(a / b, quotient)
    elif a.is_signed:
        # Dividing by 0, or the smallest integer by -1, would trap.
        safe = (b.equals(0) | b.equals(-1)).where(b.like(1), b)
        remainder = a.apply(arith.remsi, safe)
        quotient = b.equals(safe).where(a.apply(arith.divsi, safe), a * b)
    else:
        safe = b.equals(0).where(b.like(1), b)
        return b.equals(0).where(b, a.apply(arith.divui, safe)), a.apply(arith.remui, safe)
    overshot = ((remainder < 0) & (b > 0)) | ((remainder > 0) & (b < 0))
    return overshot.where(quotient - 1, quotient), overshot.where(remainder + b, remainder)


class FloorDiv(Elementwise, name="floor_div"):
    """Rounds the quotient down, as Python does. An integer divided by zero gives 0."""

    cost = 40

    def evaluate(self, a: Array, b: Array) -> Array:
        return a // b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return _divmod(a, b)[0]

    def varies_with(self, position: int) -> bool:
        return False


class Mod(Elementwise, name="mod"):
    """The remainder has the divisor's sign, as in Python. That of an integer by zero is 0."""

    cost = 40

    def evaluate(self, a: Array, b: Array) -> Array:
        return a % b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return _divmod(a, b)[1]

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return -(tangent * FloorDiv()(*result.operands)) if position else tangent


class Pow(Elementwise, name="pow"):
    """An integer to a negative power is the true value rounded toward zero; 0 for a base of 0."""

    cost = 100

    def evaluate(self, base: Array, exponent: Array) -> Array:
        if base.dtype in FLOATS:
            return base**exponent
        power = base ** np.where(exponent < 0, exponent % 2, exponent)
        return np.where((exponent < 0) & (abs(base) != 1), 0, power)

    def lower(self, base: Lanes, exponent: Lanes) -> Lanes:
        if base.is_float:
            return base.apply(math.powf, exponent)
        power, square = base.like(1), base
        for bit in range(8 * base.dtype.itemsize):
            power = ((exponent >> bit) & 1).equals(0).where(power, power * square)
            square *= square
        vanishes = (exponent < 0) & ~Abs().lower(base).equals(1)
        return vanishes.where(base.like(0), power)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        base, exponent = result.operands
        if position:
            base = base.equals(0).where(base.like(1), base)
            if base.dtype in FLOATS:
                return tangent * (result * ops.Log()(base))
            return tangent * (result.cast(F64) * ops.Log()(base.cast(F64))).cast(base.dtype)
        lowered = exponent.equals(0).where(exponent, exponent - 1)
        return tangent * (exponent * self(base, lowered))

    def fold(self, base: Value, exponent: Value) -> Value | None:
        return base if exponent.is_splat_of(1) else base * base if exponent.is_splat_of(2) else None


class _Extremum(Monoid):
    accepts = DTYPES
    cost = 2
    selects = True
    is_maximum: ClassVar[bool]

    def identity(self, dtype: DType) -> Any:
        if dtype in FLOATS:
            return -np.inf if self.is_maximum else np.inf
        if dtype == BOOL:
            return not self.is_maximum
        return np.iinfo(dtype).min if self.is_maximum else np.iinfo(dtype).max

    def evaluate(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b) if self.is_maximum else np.minimum(a, b)

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        winner = (a < b if self.is_maximum else b < a).where(b, a)
        return b.equals(b).where(winner, b) if a.is_float else winner

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        own, other = result.operands[position], result.operands[1 - position]
        loses = own < other if self.is_maximum else own > other
        return loses.where(tangent.like(0), own.equals(other).where(tangent * 0.5, tangent))


class Maximum(_Extremum, name="maximum"):
    """NaN wins. Equal operands share the gradient."""

    is_maximum = True


class Minimum(_Extremum, name="minimum"):
    """NaN wins. Equal operands share the gradient."""

    is_maximum = False


class Relu(Elementwise, name="relu"):
    """A core op because its derivative needs only its result, which the next layer keeps anyway."""

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, 0, x)

    def lower(self, x: Lanes) -> Lanes:
        return (x < 0).where(x.like(0), x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return (result > 0).where(tangent, 0)


class Abs(Elementwise, name="abs"):
    def evaluate(self, x: Array) -> Array:
        return abs(x)

    def lower(self, x: Lanes) -> Lanes:
        return abs(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        (x,) = result.operands
        return tangent * (x > 0).where(x.like(1), (x < 0).where(x.like(-1), x * 0))


class Floor(Elementwise, name="floor"):
    accepts = FLOATS

    def evaluate(self, x: Array) -> Array:
        return np.floor(x)

    def lower(self, x: Lanes) -> Lanes:
        return x.apply(math.floor)

    def varies_with(self, position: int) -> bool:
        return False
