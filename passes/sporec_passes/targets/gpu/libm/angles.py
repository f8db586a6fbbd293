"""sin, cos and atan2."""

from fractions import Fraction
from math import factorial, inf

from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import arith, math
from sporec_dialects.tensors import F32, F64, I64, U64
from sporec_passes.targets.gpu.libm.floats import Pair, fma, horner, nearest


def _arccot(n: int, bits: int = 1300) -> Fraction:
    terms = ((-1) ** k * (2**bits // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4))
    return Fraction(sum(terms), 2**bits)


PI = 16 * _arccot(5) - 4 * _arccot(239)
_TURNS = [int(2 ** (64 * n) / (2 * PI)) % 2**64 for n in range(20)]  # 1 / (2 * pi), in words
_LARGE_ANGLE = 2.0**30  # up to here, pi in three floats is enough

_SIN = [(-1) ** n / factorial(2 * n + 1) for n in range(9)]  # of sin(r) / r in r**2, to pi / 4
_COS = [(-1) ** n / factorial(2 * n) for n in range(9)]
_ATAN = [(-1) ** n / (2 * n + 1) for n in range(26)]  # of atan(t) / t in t**2, to 1 / 2


def _reduced(x: Lanes) -> tuple[Pair, Lanes]:
    """(r, n) with x = r + n * pi / 2."""
    count, quarters = nearest(x * float(2 / PI))
    high = float(PI / 2)
    return Pair.of(count) * (Fraction(high) - PI / 2) + fma(count, -high, x), quarters


def _turns_from(position: Lanes) -> list[Lanes]:
    """Three words of `_TURNS`, from that bit on. Selects need no memory, as a table would."""
    first, shift = position >> 6, position & 63
    words = [position.like(word) for word in _TURNS[:4]]
    for n in range(1, len(_TURNS) - 3):
        is_first = first.equals(n)
        words = [is_first.where(first.like(_TURNS[n + i]), words[i]) for i in range(4)]
    return [(words[i] << shift) | (words[i + 1] >> 1 >> (shift ^ 63)) for i in range(3)]


def _upper_product(a: Lanes, b: Lanes) -> Lanes:
    return a.apply(lambda *values: arith.MulUIExtendedOp(*values).high, b)


def _reduced_large(x: Lanes) -> tuple[Pair, Lanes]:
    """By the fraction of x / (2 * pi), to 128 bits. The first bits of `_TURNS` add whole turns."""
    bits = x.bitcast(U64)
    mantissa = (bits & (2**52 - 1)) | 2**52
    first, second, third = _turns_from((bits >> 52) - (1023 + 52 - 64))
    carried = _upper_product(mantissa, third)
    low = mantissa * second + carried
    high = mantissa * first + _upper_product(mantissa, second) + (low < carried).cast(U64)
    quarters = (high + 2**61) >> 62
    rest = (high - (quarters << 62)).bitcast(I64)
    halves = rest >> 32, rest & (2**32 - 1), low >> 32, low & (2**32 - 1)
    a, b, c, d = (half.cast(F64) * 2.0 ** (-32 * n) for n, half in enumerate(halves, 1))
    return (Pair.sum(a, b) + c + d) * (2 * PI), quarters.bitcast(I64)


def _sine(r: Pair, quarters: Lanes) -> Lanes:
    """Of r + quarters * pi / 2."""
    x, square = r.high, r.high * r.high
    leading = fma(x * -0.5, x, 1)
    sine = x + fma(x * square, horner(square, _SIN[1:]), r.low * leading)
    cosine = leading + fma(square * square, horner(square, _COS[2:]), -x * r.low)
    size = (quarters & 1).equals(0).where(sine, cosine)
    return (quarters & 2).equals(0).where(size, -size)


def _wave(size: Lanes, phase: int) -> Lanes:
    def sine(r: Pair, quarters: Lanes) -> Lanes:
        return _sine(r, quarters + phase)

    is_large = (size > _LARGE_ANGLE) & (size < inf)
    return is_large.rarely(lambda: sine(*_reduced_large(size)), sine(*_reduced(size)))


def sin(x: Lanes) -> Lanes:
    return _wave(abs(x), 0) * x.like(1).apply(math.copysign, x)


def cos(x: Lanes) -> Lanes:
    return _wave(abs(x), 1)


def sin_pi(x: Lanes) -> Lanes:
    """sin(pi * x), for a small x."""
    count, quarters = nearest(x * 2)
    return _sine(Pair.of(x - count * 0.5) * PI, quarters)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    """A multiple of pi / 4, and the small angle from that axis or diagonal."""
    is_steep = abs(y) > abs(x)
    small, large = is_steep.where(abs(x), abs(y)), is_steep.where(abs(y), abs(x))
    is_diagonal = (small + small > large) | small.equals(inf)
    scale = (large > 1).where(x.like(0.5), 1)  # so that the sum is finite
    rise = is_diagonal.where((small - large) * scale, small)
    run = is_diagonal.where(fma(small, scale, large * scale), large)
    slope, eighths = small.equals(large).where(x.like(0), rise / run), is_diagonal.cast(x.dtype)
    for is_mirrored, total in (is_steep, 2), (x.like(1).apply(math.copysign, x) < 0, 4):
        slope = is_mirrored.where(-slope, slope)
        eighths = is_mirrored.where(-eighths + total, eighths)
    high, square = float(x.dtype.type(float(PI / 4))), slope * slope
    series = horner(square, _ATAN[1:12] if x.dtype == F32 else _ATAN[1:])
    tail = fma(slope * square, series, eighths * float(PI / 4 - Fraction(high)))
    return fma(eighths, high, slope + tail).apply(math.copysign, y)
