"""Logarithms to other bases, and special functions."""

import math

import numpy as np

from sporec._detaching import detached
from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveInt
from sporec.ops._arithmetic import addn, clamp, erf, exp, floor, log, log1p, pow, sqrt
from sporec.ops._logic import isinf, isnan, where
from sporec.ops._operands import (
    Operand,
    convert,
    dtype_of,
    elementwise,
    floating,
    in_floats,
    promoted,
)
from sporec.ops._spellings import op
from sporec_dialects import ops as core
from sporec_dialects.tensors import F64


@op()
@in_floats
def exp2(input: Tensor) -> Tensor:
    return pow(2, input)


def _log_to(base: int, x: Tensor) -> Tensor:
    """That of a power of the base is whole, so `floor(log2(8192))` is 13."""
    y = log(x) / math.log(base)
    whole, rounding = floor(y + 0.5), float(np.finfo(dtype_of(y)).eps)
    is_power = abs(x - pow(base, whole)) <= x * rounding
    return y - where(is_power & (abs(y - whole) <= abs(y) * 2 * rounding), detached(y - whole), 0)


@op(method=True)
@in_floats
def log2(input: Tensor) -> Tensor:
    return _log_to(2, input)


@op(method=True)
@in_floats
def log10(input: Tensor) -> Tensor:
    return _log_to(10, input)


def _log_of_sum(a: Tensor, b: Tensor, log_of_base: float) -> Tensor:
    larger, smaller = where(a < b, b, a), where(a < b, a, b)
    gap = where(isinf(a) & (a == b), 0, smaller - larger)
    return larger + log1p(exp(gap * log_of_base)) / log_of_base


@op(method=True)
@in_floats
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    return _log_of_sum(input, other, 1)


@op(method=True)
@in_floats
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    return _log_of_sum(input, other, math.log(2))


@op("Logit", method=True, attributes=["eps"])
@in_floats
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    x = input if eps is None or eps < 0 else where(input < eps, eps, clamp(input, max=1 - eps))
    return log(x / (1 - x))


@op("Xlogy", method=True)
@in_floats
def xlogy(input: Operand, other: Operand) -> Tensor:
    """0 where `input` is, unless `other` is NaN."""
    x, y = (convert(operand, floating(promoted(input, other))) for operand in (input, other))
    return x * log(where((x == 0) & ((y <= 0) | isinf(y)) & ~isnan(y), 1, y))


@op("Erfc", method=True)
@in_floats
def erfc(input: Tensor) -> Tensor:
    return elementwise(core.Erfc(), input)


@op("Erfinv", method=True)
@in_floats
def erfinv(input: Tensor) -> Tensor:
    """Winitzki's estimate, then Halley's steps, from which the derivatives come too."""
    size = where(input < 0, -input, input)
    x = where(size == 1, 0, size)
    logarithm = detached(log1p(-x) + log1p(x))
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    y = sqrt(abs(sqrt(middle * middle - logarithm / 0.147) - middle))
    for _ in range(3 if dtype_of(x) == F64 else 2):
        excess = where(x < 0.5, erf(y) - x, (1 - x) - erfc(y))
        step = excess * exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    y = where(size == 1, math.inf, y)
    return where(input < 0, -y, y)


@op("Lgamma", method=True)
@in_floats
def lgamma(input: Tensor) -> Tensor:
    return elementwise(core.Lgamma(), input)


@op("Digamma", method=True)
def digamma(input: Tensor) -> Tensor:
    return polygamma(0, input)


@op("Polygamma")
def polygamma(n: int, input: Tensor) -> Tensor:
    return elementwise(core.Polygamma(int(n)), input, dtype=floating(dtype_of(input)))


@op("Mvlgamma", method=True, attributes=["p"])
@in_floats
def mvlgamma(input: Tensor, p: PositiveInt) -> Tensor:
    terms = [lgamma(input - k / 2) for k in range(p)]
    return addn(terms) + p * (p - 1) / 4 * math.log(math.pi)
