"""exp, log, pow and fmod."""

from decimal import Context
from fractions import Fraction
from math import factorial, inf, nan

import numpy as np

from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import arith, ir, math, scf
from sporec_dialects.tensors import F32, F64, I32
from sporec_passes.targets.gpu.libm.floats import Pair, fma, horner, nearest, scaled, split

_LN2 = Fraction(Context(prec=40).ln(2))
_LN2_HIGH = float(_LN2)
_LN2_LOW = float(_LN2 - Fraction(_LN2_HIGH))
_SATURATED = 800  # beyond it, exp is zero or infinite

_EXP = [Fraction(1, factorial(n)) for n in range(15)]  # for |r| <= ln(2) / 2
_LOG = [Fraction(2, 2 * n + 1) for n in range(14)]  # 2 * atanh(s) / s in s**2, for |s| <= 0.172


def _clamped(x: Lanes) -> Lanes:
    return (abs(x) > _SATURATED).where(x.like(_SATURATED).apply(math.copysign, x), x)


def exp_parts(x: Pair) -> tuple[Pair, Lanes]:
    """(m, n) with exp(x) = m * 2**n, to about 56 bits."""
    count, exponent = nearest(x.high * float(1 / _LN2))
    r, lost = fma(count, -_LN2_HIGH, x.high), fma(count, -_LN2_LOW, x.low)  # r is exact
    head, tail = Pair.sum(r, 1), r * r * horner(r, _EXP[2:])
    return head + fma(head.high + tail, lost, tail), exponent


def exp(x: Lanes) -> Lanes:
    mantissa, exponent = exp_parts(Pair.of(_clamped(x)))
    return scaled(mantissa.high, exponent)


def precise_log(x: Pair) -> Pair:
    """Of a positive number, to about 70 bits: a power magnifies the error by up to 745."""
    mantissa, exponent = split(x.high)
    s = Pair.of(mantissa - 1) / Pair.sum(mantissa, 1)
    whole = Pair.of(exponent.cast(F64)) * _LN2
    return whole + s * (s * s).horner(_LOG, precise=3) + x.low / x.high


def log(x: Lanes, terms: int = 11) -> Lanes:
    mantissa, exponent = split(x)
    f, count = mantissa - 1, exponent.cast(I32).cast(F64)
    s = f / (f + 2)  # log(1 + f) = 2 * atanh(s), and 2 * s = f - s * f
    tail = fma(s, fma(s * s, horner(s * s, _LOG[1:terms]), -f), count * _LN2_LOW)
    finite = fma(count, _LN2_HIGH, f + tail)
    special = x.equals(0).where(x.like(-inf), (x < 0).where(x.like(nan), x))
    return ((x > 0) & (x < inf)).where(finite, special)


def _power_f32(base: Lanes, y: Lanes) -> Lanes:
    """f64 has digits to spare, so short series do."""
    x = _clamped(log(base.cast(F64), terms=7) * y.cast(F64))
    count, exponent = nearest(x * float(1 / _LN2))
    return scaled(horner(fma(count, -_LN2_HIGH, x), _EXP[:9]), exponent).cast(F32)


def _power_f64(base: Lanes, y: Lanes) -> Lanes:
    logarithm = precise_log(Pair.of(base))
    is_ordinary = (base > 0) & (base < inf)
    rough = is_ordinary.where(logarithm.high, base.equals(0).where(base.like(-inf), base)) * y
    x = (logarithm * y).only_if(abs(rough) < _SATURATED, _clamped(rough))
    mantissa, exponent = exp_parts(x)
    return scaled(mantissa.high, exponent)


def power(x: Lanes, y: Lanes) -> Lanes:
    """The error before the last rounding is so small that a representable result is exact."""
    size = (_power_f32 if x.dtype == F32 else _power_f64)(abs(x), y)
    size = (abs(x).equals(1) & abs(y).equals(inf)).where(x.like(1), size)
    is_whole = y.apply(math.floor).equals(y)
    is_odd = is_whole & ((y * 0.5).apply(math.floor) < y * 0.5)
    is_complex = (x < 0) & (x > -inf) & ~is_whole
    signed = is_odd.where(size.apply(math.copysign, x), is_complex.where(x.like(nan), size))
    return (x.equals(1) | y.equals(0)).where(x.like(1), signed)


def remainder(x: Lanes, y: Lanes) -> Lanes:
    """Long division of one lane, in steps so short that each quotient and remainder is exact."""
    divisor, step = abs(y), np.finfo(x.dtype).nmant - 2
    mantissa, exponent = split(divisor)
    start = ((abs(x) < inf) & (divisor > 0)).where(abs(x), nan).value
    loop = scf.WhileOp([start.type], [start])
    with ir.InsertionPoint(block := loop.before.blocks.append(start.type)):
        goes_on = divisor.compare("le", Lanes(block.arguments[0], x.dtype, 1))
        scf.ConditionOp(goes_on.scalar(), block.arguments)
    with ir.InsertionPoint(block := loop.after.blocks.append(start.type)):
        left = Lanes(block.arguments[0], x.dtype, 1)
        multiple = scaled(mantissa, exponent.apply(arith.maxsi, split(left)[1] - step))
        left = fma(-(left / multiple).apply(math.floor), multiple, left)
        scf.YieldOp([(left < 0).where(left + multiple, left).value])  # the quotient had rounded up
    return Lanes(loop.results[0], x.dtype, 1).apply(math.copysign, x)
