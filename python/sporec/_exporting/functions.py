"""Functions of floats that a format may lack, from those that it has."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from sporec._exporting.vocabulary import Var
from sporec_dialects.tensors import F32, F64

_LAST_ERFC = 26.5  # beyond it, erfc is no normal float64
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_STEPS = 12  # by which lgamma's argument is raised, for that series to converge


def _polynomial(x: Var, coefficients: Sequence[float]) -> Var:
    *lower, highest = coefficients
    return functools.reduce(lambda total, c: total * x + c, reversed(lower), x.like(highest))


@functools.cache
def _erfc_coefficients(degree: int) -> list[float]:
    """Of erfc(x) * exp(x * x) * (x + 3), as a polynomial in (x - 3) / (x + 3)."""

    def scaled(t: float) -> float:
        x = 3 * (1 + t) / (1 - t)
        return math.erfc(x) * math.exp(x * x) * (x + 3)

    domain = (-1, (_LAST_ERFC - 3) / (_LAST_ERFC + 3))
    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled), degree, domain)
    return list(fitted.convert(kind=np.polynomial.Polynomial).coef)


def erfc(x: Var) -> Var:
    inverse = 1 / (x.apply("Abs") + 3)
    series = _polynomial(1 - inverse * 6, _erfc_coefficients(22 if x.dtype == F64 else 11))
    tail = series * inverse * (-(x * x)).apply("Exp")
    return (x < 0).where(2 - tail, tail)


def erf(x: Var) -> Var:
    terms = [(-1) ** n * 2 / math.factorial(n) / (2 * n + 1) / math.pi**0.5 for n in range(18)]
    return (x.apply("Abs") < 1).where(x * _polynomial(x * x, terms), 1 - erfc(x))


def _atan(x: Var) -> Var:
    """Of 0 to 1. Newton's step takes a float32 angle to the precision of float64."""
    if x.builder.has("Atan", x.dtype):
        return x.apply("Atan")
    angle = x.cast(F32).apply("Atan").cast(x.dtype)
    sin, cos = angle.apply("Sin"), angle.apply("Cos")
    return angle + (x * cos - sin) / (cos + x * sin)


def sign(x: Var) -> Var:
    """1 or -1, of zeros too."""
    return ((x < 0) | (1 / x < 0)).where(x.like(-1), 1)


def atan2(y: Var, x: Var) -> Var:
    rise, run = y.apply("Abs"), x.apply("Abs")
    is_steep = rise > run
    slope = is_steep.where(run / rise, rise / run)
    angle = _atan(rise.equals(run).where((rise > 0).cast(x.dtype), slope))
    angle = is_steep.where(math.pi / 2 - angle, angle)
    return (sign(x) < 0).where(math.pi - angle, angle) * sign(y)


def lgamma(x: Var) -> Var:
    wide = x.cast(F64)
    positive = (wide < 0).where(1 - wide, wide)
    is_small = positive < _STEPS
    far = is_small.where(positive + _STEPS, positive)
    rising = functools.reduce(Var.__mul__, (positive + n for n in range(_STEPS)))
    total = (far - 0.5) * (far.apply("Log") - 1) + (math.log(math.tau) - 1) / 2
    total += _polynomial(1 / (far * far), _STIRLING) / far - is_small.where(rising, 1).apply("Log")
    turn = (wide - wide.apply("Round")) * math.pi
    reflected = math.log(math.pi) - turn.apply("Sin").apply("Abs").apply("Log") - total
    result = (wide < 0).where(wide.equals(-math.inf).where(-wide, reflected), total)
    return (wide.equals(1) | wide.equals(2)).where(wide.like(0), result).cast(x.dtype)
