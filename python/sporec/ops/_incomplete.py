"""The incomplete gamma and beta functions and Hurwitz's zeta, which are computed in float64."""

import math
from collections.abc import Callable

from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import clamp, exp, floor, log, log1p, pow
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import isfinite, isinf, where
from sporec.ops._operands import (
    Operand,
    check_alike,
    common_shape,
    convert,
    fitted,
    floating,
    promoted,
    shape_of,
)
from sporec.ops._reductions import reduce
from sporec.ops._scan import Tensors, scan
from sporec.ops._special import lgamma
from sporec.ops._spellings import op, primitive
from sporec_dialects.tensors import F64, I64

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _in_doubles(formula: Callable[..., Tensor], *operands: Operand) -> Tensor:
    shape = common_shape(*map(shape_of, operands))
    result = formula(*(fitted(x, F64, shape) for x in operands))
    return convert(result, floating(promoted(*operands)))


def _fraction(level: Callable[[Tensor, Tensor], Tensor], parameter: Tensor) -> Tensor:
    """A continued fraction, from the bottom: `level` takes its number and the value below it.

    The depth needed grows as the cube root of the parameter. It is enough up to 10^9, where the
    factor before the fraction has lost its precision anyway.
    """
    if not parameter.size:
        return parameter
    largest = reduce("max", where(isfinite(parameter), stop_gradient(parameter), 0), None)
    depth = floor(100 + 10 * pow(clamp(largest, 0, 1e9), 1 / 3))

    def step(carried: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        below, k = carried
        return [level(k, below), k - 1], ()

    return scan(step, [fitted(1, F64, parameter.shape), depth], [], convert(depth, I64))[0][0]


def _gamma_share(a: Tensor, x: Tensor, is_upper: bool) -> Tensor:
    """The part of gamma(a)'s integral that lies below or above x."""
    is_edge, is_low = (x == 0) | isinf(x) | isinf(a), (x < a) | (x < 1)
    s, t = where(is_edge, 1, a), where(is_edge, 1, x)
    is_near = is_low & ~is_edge

    def level(k: Tensor, below: Tensor) -> Tensor:
        whole = where(is_near, s - t + k - 1, t - s + k * 2 - 1)
        return whole + k * where(is_near, t, s - k) / below

    tail = where(is_edge, 0, exp(s * log(t) - t - lgamma(s)) / _fraction(level, s))
    share = where(is_low != is_upper, tail, 1 - tail)
    is_defined = (a > 0) & (x >= 0) & ~(is_edge & (a == x))
    return where(is_defined, share, math.nan)


@op("Igamma", method=True)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    return _in_doubles(lambda a, x: _gamma_share(a, x, is_upper=False), input, other)


@op("Igammac", method=True)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    return _in_doubles(lambda a, x: _gamma_share(a, x, is_upper=True), input, other)


def _beta_share(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    # The fraction converges below the mean, so above it the mirror image is computed.
    is_low, is_edge = x * (a + b + 2) < a + 1, (x == 0) | (x == 1)
    p, q = where(is_low, a, b), where(is_low, b, a)
    t = where(is_edge, 1e-300, where(is_low, x, 1 - x))

    def level(k: Tensor, below: Tensor) -> Tensor:
        odd = (p + k - 1) * (p + q + k - 1) * t / ((p + k * 2 - 2) * (p + k * 2 - 1))
        even = k * (q - k) * t / ((p + k * 2 - 1) * (p + k * 2))
        return 1 - odd / (1 + even / below)

    logarithm = p * log(t) + q * log1p(-t) + lgamma(p + q) - lgamma(p) - lgamma(q)
    tail = where(is_edge, 0, exp(logarithm) / (p * _fraction(level, p + q)))
    return where((a > 0) & (b > 0), where(is_low, tail, 1 - tail), math.nan)


@primitive("Betainc")
def _betainc(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    check_alike(a, b, x)
    return _in_doubles(_beta_share, a, b, x)


def _positive_zeta(s: Tensor, q: Tensor) -> Tensor:
    """Ten terms, and Euler and Maclaurin's formula for the rest."""

    def add_term(carried: Tensors, _: Tensors) -> tuple[Tensors, Tensors]:
        total, base = carried
        return [total + pow(base, -s), base + 1], ()

    (total, base), _ = scan(add_term, [fitted(0, F64, q.shape), q], [], 10)
    s = clamp(s, max=1000)  # from there on the rest is 0, and its factors could overflow
    rest, factor = convert(0.5, F64), s / base
    for k, number in enumerate(_BERNOULLI, 1):
        rest = rest + factor * (number / math.factorial(2 * k))
        factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (base * base)
    return total + pow(base, 1 - s) / (s - 1) + rest * pow(base, -s)


def _zeta(s: Tensor, q: Tensor) -> Tensor:
    is_pole, is_below = (q <= 0) & (q == floor(q)), (q < 0) & (q != floor(q))
    part = where(is_below, q - floor(q), 0.5)
    # The terms with a negative base are a finite stretch of the mirrored series.
    t = where(is_below, s, 2)
    mirrored = _positive_zeta(t, 1 - part) - _positive_zeta(t, where(is_below, 1 - q, 1 - part))
    signs = pow(-1, where(is_below, stop_gradient(s), 0))
    total = _positive_zeta(s, where(q <= 0, part, q)) + mirrored * signs
    return where(s < 1, math.nan, where(is_pole | (s == 1), math.inf, total))


@op("Zeta")
def zeta(input: Operand, other: Operand) -> Tensor:
    return _in_doubles(_zeta, input, other)
