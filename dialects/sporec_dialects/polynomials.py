"""Vector exp, log, erf, erfc, sin and cos for f32. LLVM would call libm once a lane, as for f64.

The coefficients, lowest power first, are minimax fits on the stated ranges.
"""

import math as pymath

import numpy as np

from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import math
from sporec_dialects.tensors import F32, F64, I32, I64

# (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2
_EXP = (0.5, 0.16666543, 0.041666284, 0.00836657, 0.0013946422)
# (2 * atanh(s) - 2 * s) / s**3 in s**2, for |s| <= 0.172
_LOG = (0.66666776, 0.39977443, 0.298746)
# erf(x) / x - 1 in x**2, for |x| <= 1
_ERF = (0.12837917, -0.37612626, 0.112836, -0.026854444, 0.005189535, -0.0008020841, 7.889119e-5)
# log(erfc(1 + t)) for 0 <= t <= 3
_ERFC = (-1.8496056, -2.638966, -0.84312755, -0.041458644, 0.009810682, -0.0017605155, 1.6668101e-4)
# (1 + 2 * x) * exp(x**2) * erfc(x) - 1 in (x - 2) / (x + 2), for 0 <= x <= 10.2
_ERFCX = (
    *(0.27697837, -0.092764, -0.1660311, 0.16405569, -0.054207377),
    *(-0.008062306, 0.00864108, 0.0013208522, -0.0012389823, -0.0004082388),
)
# sin(r) / r in r**2, for |r| <= pi / 2
_SIN = (1, -0.1666666663, 0.008333331109, -0.0001984086821, 2.752538432e-6, -2.388890739e-8)

# The high part has few bits, so that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = pymath.log(2) - _LN2_HIGH
_PI_HIGH, _PI_LOW = 3.1415926553308964, -1.7411031391008332e-9
_LARGEST_ANGLE = 2.0**20  # beyond it, the two parts of pi are too few
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def _is_left_to_machine(x: Lanes) -> bool:
    return x.dtype != F32 or x.has_functions


def _horner(x: Lanes, coefficients: tuple[float, ...]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.multiply_add(x, coefficient)
    return total


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """(p, n) with exp(x) = (1 + p) * 2**n."""
    shifted = x.multiply_add(1 / pymath.log(2), _ROUNDER)
    power = shifted - _ROUNDER
    r = power.multiply_add(-_LN2_LOW, power.multiply_add(-_LN2_HIGH, x))
    exponent = shifted.bitcast(I32) - x.like(_ROUNDER).bitcast(I32)
    return (r * r).multiply_add(_horner(r, _EXP), r), exponent


def _power_of_two(exponent: Lanes) -> Lanes:
    return ((exponent + 127) << 23).bitcast(F32)


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(p, a, b) with exp(x) = (1 + p) * a * b. Two powers of 2 reach the subnormals too."""
    x = (x < -104).where(x.like(-104), x)
    p, exponent = _reduced((x > 89).where(x.like(89), x))
    half = exponent >> 1
    return p, _power_of_two(half), _power_of_two(exponent - half)


def exp(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        return x.apply(math.exp)
    p, a, b = _exp_parts(x)
    return p.multiply_add(a, a) * b


def expm1(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        # Dividing by log(exp(x)) undoes the rounding of exp(x).
        u = exp(x)
        return u.equals(1).where(x, (abs(x) < 1).where((u - 1) * (x / log(u)), u - 1))
    p, a, b = _exp_parts(x)
    near = p.multiply_add(a * b, a * b - 1)
    return x.equals(0).where(x, (x > 20).where(p.multiply_add(a, a) * b, near))


def log(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        return x.apply(math.log)
    is_subnormal = x < float(np.finfo(F32).tiny)
    bits = is_subnormal.where(x * 2.0**23, x).bitcast(I32)
    exponent = (bits - x.like(0.5**0.5).bitcast(I32)) >> 23
    f = (bits - (exponent << 23)).bitcast(F32) - 1  # x = 2**exponent * (1 + f)
    s = f / (f + 2)  # log(1 + f) = 2 * atanh(s), and 2 * s = f - s * f
    mantissa = s.multiply_add((s * s).multiply_add(_horner(s * s, _LOG), -f), f)
    power = exponent.cast(F32) - is_subnormal.where(x.like(23), 0)
    finite = power.multiply_add(_LN2_HIGH, power.multiply_add(_LN2_LOW, mantissa))
    special = x.equals(0).where(x.like(-np.inf), (x < 0).where(x.like(np.nan), x))
    return ((x > 0) & (x < np.inf)).where(finite, special)


def erf(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        return x.apply(math.erf)
    size = abs(x)
    near = x.multiply_add(_horner(x * x, _ERF), x)
    p, exponent = _reduced(_horner((size > 4).where(x.like(4), size) - 1, _ERFC))
    scale = _power_of_two(exponent)  # which is far from either end of the range
    far = x.like(1) - p.multiply_add(scale, scale)
    return (size < 1).where(near, far.with_sign_of(x))


def erfc(x: Lanes) -> Lanes:
    if x.dtype != F32:
        return x.apply(math.erfc)
    size = (abs(x) > 10.2).where(x.like(10.2), abs(x))
    scaled = (_horner((size - 2) / (size + 2), _ERFCX) + 1) / size.multiply_add(2, 1)
    square = size * size
    lost = size.multiply_add(-size, square)  # exp would magnify the rounding of the square
    tail = exp(-square) * scaled.multiply_add(lost, scaled)
    return (size < 0.25).where(-erf(x) + 1, (x < 0).where(-tail + 2, tail))


def _wave(x: Lanes, phase: float) -> Lanes:
    """sin(x + phase * pi). It works in f64, since taking whole turns off x cancels its digits."""
    wide, rounder = x.cast(F64), _ROUNDER * 2**29
    shifted = wide.multiply_add(1 / pymath.pi, phase) + rounder
    half_turns = shifted - rounder - phase
    r = half_turns.multiply_add(-_PI_HIGH, wide) - half_turns * _PI_LOW
    sine = r * _horner(r * r, _SIN)
    return (sine.bitcast(I64) ^ (shifted.bitcast(I64) << 63)).bitcast(F64).cast(F32)


def sin(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        return x.apply(math.sin)
    near = x.equals(0).where(x, _wave(x, 0))
    return (abs(x) > _LARGEST_ANGLE).rarely(lambda: x.apply(math.sin), near)


def cos(x: Lanes) -> Lanes:
    if _is_left_to_machine(x):
        return x.apply(math.cos)
    return (abs(x) > _LARGEST_ANGLE).rarely(lambda: x.apply(math.cos), _wave(x, 0.5))
