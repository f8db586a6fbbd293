"""Elementwise functions of floats."""

import math as pymath

import numpy as np

from sporec_dialects import polynomials
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import math
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import FLOATS, Array, compute_dtype


class _Function(Elementwise):
    accepts = FLOATS
    cost = 20


class Sqrt(_Function, name="sqrt"):
    def evaluate(self, x: Array) -> Array:
        return np.sqrt(x)

    def lower(self, x: Lanes) -> Lanes:
        return x.apply(math.sqrt)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * 0.5 / result


class Exp(_Function, name="exp"):
    def evaluate(self, x: Array) -> Array:
        return np.exp(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.exp(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * result


class Expm1(_Function, name="expm1"):
    """exp(x) - 1, accurate near zero."""

    def evaluate(self, x: Array) -> Array:
        return np.expm1(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.expm1(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * Exp()(*result.operands)


class Log(_Function, name="log"):
    """The natural logarithm."""

    def evaluate(self, x: Array) -> Array:
        return np.log(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.log(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent / result.operands[0]


class Log1p(_Function, name="log1p"):
    """log(1 + x), accurate near zero."""

    def evaluate(self, x: Array) -> Array:
        return np.log1p(x)

    def lower(self, x: Lanes) -> Lanes:
        # The quotient undoes the rounding of 1 + x.
        rounded = x + 1
        corrected = polynomials.log(rounded) * (x / (rounded - 1))
        return (rounded.equals(1) | x.equals(np.inf)).where(x, corrected)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent / (result.operands[0] + 1)


class Sigmoid(_Function, name="sigmoid"):
    """1 / (1 + exp(-x)), without overflow."""

    def evaluate(self, x: Array) -> Array:
        small = np.exp(-abs(x))
        return np.where(x < 0, small, 1) / (1 + small)

    def lower(self, x: Lanes) -> Lanes:
        small = polynomials.exp(-abs(x))
        return (x < 0).where(small, 1) / (small + 1)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * (result * (1 - result))


class Tanh(_Function, name="tanh"):
    def evaluate(self, x: Array) -> Array:
        return np.tanh(x)

    def lower(self, x: Lanes) -> Lanes:
        negated = polynomials.expm1(abs(x) * -2)
        return (negated / (negated + 2)).with_sign_of(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * (1 - result * result)


class Erf(_Function, name="erf"):
    """The error function."""

    def evaluate(self, x: Array) -> Array:
        return np.vectorize(pymath.erf, otypes=[float])(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.erf(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        (x,) = result.operands
        return tangent * (Exp()(-(x * x)) * (2 / pymath.sqrt(pymath.pi)))


class Erfc(_Function, name="erfc"):
    """1 - erf(x), accurate where it is small."""

    def evaluate(self, x: Array) -> Array:
        return np.vectorize(pymath.erfc, otypes=[float])(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.erfc(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return -Erf().jvp(position, tangent, result)


class Sin(_Function, name="sin"):
    def evaluate(self, x: Array) -> Array:
        return np.sin(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.sin(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * Cos()(*result.operands)


class Cos(_Function, name="cos"):
    def evaluate(self, x: Array) -> Array:
        return np.cos(x)

    def lower(self, x: Lanes) -> Lanes:
        return polynomials.cos(x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * -Sin()(*result.operands)


class Atan2(_Function, name="atan2"):
    """The angle of the point (x, y). At the origin its derivatives are taken to be zero."""

    cost = 100

    def evaluate(self, y: Array, x: Array) -> Array:
        return np.arctan2(y, x)

    def lower(self, y: Lanes, x: Lanes) -> Lanes:
        return y.apply(math.atan2, x)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        y, x = (operand.cast(compute_dtype(result.dtype)) for operand in result.operands)
        square = x * x + y * y
        slope = (-y if position else x) / square.equals(0).where(square.like(np.inf), square)
        return tangent * slope.cast(result.dtype)
