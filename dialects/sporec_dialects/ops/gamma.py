"""The logarithm of the gamma function, and its derivatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import math as mlir_math
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import F64, FLOATS, Array, TensorType

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STEPS = 12  # of the recurrence, which take any positive x to where the series is accurate
_HIGHEST_ORDER = 100  # its coefficients must fit in f64


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


class Lgamma(Elementwise, name="lgamma"):
    """Of the absolute value."""

    accepts = FLOATS
    cost = 100

    def evaluate(self, x: Array) -> Array:
        return np.vectorize(_lgamma, otypes=[float])(x)

    def lower(self, x: Lanes) -> Lanes:
        return x.cast(F64).by_lane("lgamma").cast(x.dtype)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * Polygamma(0)(*result.operands)


class Polygamma(Elementwise, name="polygamma"):
    """That derivative of the digamma function, computed in f64.

    At a pole an odd order gives infinity. An even one gives the limit at a signed zero, else NaN.
    """

    order: int
    accepts = FLOATS
    cost = 200

    def infer(self, *operands: TensorType) -> TensorType:
        is_known = 0 <= self.order <= _HIGHEST_ORDER
        require(is_known, f"needs an order from 0 to {_HIGHEST_ORDER}, got {self.order}")
        return super().infer(*operands)

    def evaluate(self, x: Array) -> Array:
        x = x.astype(F64)
        turn = (x - np.rint(x)) * np.pi
        positive = self._of_positive(np.where(x < 0, 1 - x, x), np.log)
        reflected = self._reflected(positive, np.cos(turn) / np.sin(turn))
        return np.where(x < 0, np.where(turn == 0, self._at_poles, reflected), positive)

    def lower(self, x: Lanes) -> Lanes:
        x = x.cast(F64)
        positive = self._of_positive((x < 0).where(-x + 1, x), lambda y: y.apply(mlir_math.log))

        def reflected() -> Lanes:
            turn = (x - x.apply(mlir_math.roundeven)) * math.pi
            cotangent = turn.apply(mlir_math.cos) / turn.apply(mlir_math.sin)
            regular: Lanes = self._reflected(positive, cotangent)
            return turn.equals(0).where(x.like(self._at_poles), regular)

        return (x < 0).rarely(reflected, positive)

    @property
    def _at_poles(self) -> float:
        return math.inf if self.order % 2 else math.nan

    def _of_positive(self, x: Any, log: Callable[[Any], Any]) -> Any:
        """Steps x up, then sums the asymptotic series. It takes arrays and lanes alike."""
        n, far = self.order, x + _STEPS
        inverse, series = 1 / far, 0.0
        for k, number in reversed([*enumerate(_BERNOULLI, 1)]):
            weight = math.factorial(2 * k + n - 1) / math.factorial(2 * k)
            series = inverse * inverse * (series + number * weight)
        series = inverse * (math.factorial(n) / 2) + series
        total = _power(inverse, n) * (series + math.gamma(n)) if n else series - log(far)
        for step in reversed(range(_STEPS)):
            total += _power(1 / (x + step if step else x), n + 1) * math.gamma(n + 1)
        return total if n % 2 else -total

    def _reflected(self, mirrored: Any, cotangent: Any) -> Any:
        """From the value at 1 - x, and cot(pi x), whose derivatives are polynomials in it."""
        polynomial = np.polynomial.Polynomial([0, math.pi])
        for _ in range(self.order):
            polynomial = polynomial.deriv() * [-math.pi, 0, -math.pi]
        *lower, total = polynomial.coef.tolist()
        for coefficient in reversed(lower):
            total = cotangent * total + coefficient
        return (-mirrored if self.order % 2 else mirrored) - total

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent * Polygamma(self.order + 1)(*result.operands)


def _power(x: Any, exponent: int) -> Any:
    return math.prod([x] * (exponent - 1), start=x)
