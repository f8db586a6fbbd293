"""What the routines are built from: the fields of a float, and arithmetic in twice its digits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import math
from sporec_dialects.tensors import I64

Number = float | Fraction


def fma(a: Lanes, b: Lanes | float, c: Lanes | float) -> Lanes:
    """Rounds once on any host, which `Lanes.multiply_add` does not promise."""
    return a.apply(math.fma, b, c)


def horner(x: Lanes, coefficients: Sequence[Number]) -> Lanes:
    """The lowest power comes first."""
    total = x.like(float(coefficients[-1]))
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, float(coefficient))
    return total


def nearest(x: Lanes) -> tuple[Lanes, Lanes]:
    """An f64 below 2**51 rounded, as a float and as an integer. Unlike `fptosi`, it takes NaN."""
    rounder = x.like(1.5 * 2**52)
    shifted = x + rounder
    return shifted - rounder, shifted.bitcast(I64) - rounder.bitcast(I64)


def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, n) with x = m * 2**n and m between sqrt(1/2) and sqrt(2), for a positive, finite x."""
    limits, integer = np.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    is_subnormal = x < float(limits.tiny)
    bits = is_subnormal.where(x * 2.0**limits.nmant, x).bitcast(integer)
    exponent = (bits - x.like(0.5**0.5).bitcast(integer)) >> limits.nmant
    mantissa = (bits - (exponent << limits.nmant)).bitcast(x.dtype)
    return mantissa, is_subnormal.where(exponent - limits.nmant, exponent)


def scaled(x: Lanes, exponent: Lanes) -> Lanes:
    """x * 2**exponent. Two factors reach the subnormals and infinity too."""
    limits, half = np.finfo(x.dtype), exponent >> 1
    for part in (half, exponent - half):
        x *= ((part + (limits.maxexp - 1)) << limits.nmant).bitcast(x.dtype)
    return x


@dataclass(frozen=True)
class Pair:
    """A finite number as a rounded f64 and what the rounding lost."""

    high: Lanes
    low: Lanes

    @staticmethod
    def of(x: Lanes) -> Pair:
        return Pair(x, x.like(0))

    @staticmethod
    def sum(a: Lanes, b: Lanes | float) -> Pair:
        high = a + b
        from_b = high - a
        return Pair(high, (a - (high - from_b)) - (from_b - b))

    @staticmethod
    def product(a: Lanes, b: Lanes | float) -> Pair:
        high = a * b
        return Pair(high, fma(a, b, -high))

    def like(self, other: Pair | Lanes | Number) -> Pair:
        if isinstance(other, Pair):
            return other
        if isinstance(other, Lanes):
            return Pair.of(other)
        lost = Fraction(other) - Fraction(float(other))
        return Pair(self.high.like(float(other)), self.high.like(float(lost)))

    def _corrected(self, small: Lanes) -> Pair:
        low = self.low + small
        high = self.high + low
        return Pair(high, low - (high - self.high))

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Pair | Lanes | Number) -> Pair:
        other = self.like(other)
        return Pair.sum(self.high, other.high)._corrected(self.low + other.low)

    def __mul__(self, other: Pair | Lanes | Number) -> Pair:
        other = self.like(other)
        crossed = fma(self.high, other.low, self.low * other.high)
        return Pair.product(self.high, other.high)._corrected(crossed)

    def __truediv__(self, other: Pair) -> Pair:
        inverse = 1 / other.high
        quotient = self.high * inverse
        left = fma(-quotient, other.low, fma(-quotient, other.high, self.high) + self.low)
        return Pair.of(quotient)._corrected(left * inverse)

    def only_if(self, condition: Lanes, otherwise: Pair | Lanes | Number) -> Pair:
        other = self.like(otherwise)
        return Pair(condition.where(self.high, other.high), condition.where(self.low, other.low))

    def horner(self, coefficients: Sequence[Number], precise: int) -> Pair:
        """A polynomial in which only the first `precise` terms are large enough to need pairs."""
        total = Pair.of(horner(self.high, coefficients[precise:]))
        for coefficient in reversed(coefficients[:precise]):
            total = total * self + coefficient
        return total
