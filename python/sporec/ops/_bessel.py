"""Bessel functions of the orders 0 and 1: a power series near 0, and an asymptotic one beyond.

They are computed in float64, since the power series cancel.
"""

import math
from collections.abc import Callable, Sequence

from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import cos, exp, log, rsqrt, sign, sin
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, floating
from sporec.ops._spellings import op
from sporec_dialects.tensors import F64

_POWERS, _INVERSE_POWERS = 32, 18  # how many terms each series has
_SPLIT = 15
_K_SPLIT = 9  # there, both of K's series have 8 digits
_EULER = 0.5772156649015329


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    total = convert(coefficients[-1], F64)
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _power_series(order: int, x: Tensor, sign_: int, weight: Callable[[int], float]) -> Tensor:
    terms = [weight(k) / math.factorial(k) / math.factorial(k + order) for k in range(_POWERS)]
    total = _polynomial(terms, x * x * (sign_ / 4))
    return total * x / 2 if order else total


def _first_kind(order: int, x: Tensor, sign_: int) -> Tensor:
    """J for a negative sign, and I for a positive one."""
    return _power_series(order, x, sign_, lambda k: 1)


def _logarithmic(order: int, x: Tensor, sign_: int) -> Tensor:
    """What Y and K have beside their poles."""

    def digammas(k: int) -> float:
        return sum(1 / j for n in (k, k + order) for j in range(1, n + 1)) / 2 - _EULER

    return log(x / 2) * _first_kind(order, x, sign_) - _power_series(order, x, sign_, digammas)


def _asymptotic_terms(order: int) -> list[float]:
    factors = [(4 * order - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _INVERSE_POWERS)]
    return [math.prod(factors[:k]) for k in range(_INVERSE_POWERS)]


def _wave(order: int, x: Tensor, lag: float) -> Tensor:
    """J, or a quarter of a turn later, Y."""
    terms, phase = _asymptotic_terms(order), x - (order / 2 + 1 / 4 + 2 * lag) * math.pi
    even, odd = (_polynomial(terms[first::2], -1 / (x * x)) for first in (0, 1))
    return (even * cos(phase) - odd / x * sin(phase)) * rsqrt(x * (math.pi / 2))


def _sides(x: Tensor, is_near: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each series gets a harmless argument where the other applies, to keep gradients finite."""
    return is_near, where(is_near, x, 1), where(is_near, _SPLIT, abs(x))


def _j(order: int, x: Tensor) -> Tensor:
    is_near, near, far = _sides(x, abs(x) < _SPLIT)
    return where(is_near, _first_kind(order, near, -1), _wave(order, far, 0) * sign(x) ** order)


def _y(order: int, x: Tensor) -> Tensor:
    is_near, near, far = _sides(x, x < _SPLIT)
    series = (_logarithmic(order, near, -1) - order / near) * (2 / math.pi)
    return where(x == 0, -math.inf, where(is_near, series, _wave(order, far, 1 / 4)))


def _i(order: int, x: Tensor, is_scaled: bool = False) -> Tensor:
    """Scaled, it is over exp(|x|)."""
    is_near, near, far = _sides(x, abs(x) < _SPLIT)
    series = _first_kind(order, near, 1)
    tail = _polynomial(_asymptotic_terms(order), -1 / far) * rsqrt(far * (2 * math.pi))
    tail = tail * sign(x) ** order
    if is_scaled:
        return where(is_near, series * exp(-abs(near)), tail)
    return where(is_near, series, tail * exp(far / 2) * exp(far / 2))


def _k(order: int, x: Tensor, is_scaled: bool = False) -> Tensor:
    """Scaled, it is times exp(x)."""
    is_near, near, far = _sides(x, x < _K_SPLIT)
    series = _logarithmic(order, near, 1) * (2 * order - 1) + order / near
    tail = _polynomial(_asymptotic_terms(order), 1 / far) * rsqrt(far * (2 / math.pi))
    series, tail = (series * exp(near), tail) if is_scaled else (series, tail * exp(-far))
    return where(x == 0, math.inf, where(is_near, series, tail))


def _export(letter: str, formula: Callable[..., Tensor], order: int, *scaled: bool) -> None:
    def bessel(x: Tensor) -> Tensor:
        return convert(formula(order, convert(x, F64), *scaled), floating(dtype_of(x)))

    suffix = f"{letter}{order}{'e' * len(scaled)}"
    bessel.__name__ = f"bessel_{suffix}"
    op(f"Bessel{suffix.capitalize()}")(bessel)


for _order in (0, 1):
    for _letter, _formula in zip("jyik", (_j, _y, _i, _k), strict=True):
        _export(_letter, _formula, _order)
    _export("i", _i, _order, True)
    _export("k", _k, _order, True)


@op(method=True)
def i0(input: Tensor) -> Tensor:
    return convert(_i(0, convert(input, F64)), floating(dtype_of(input)))
