"""The trigonometric and hyperbolic functions that are composed of the core's."""

import math

from sporec._detaching import detached
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import cos, expm1, log, log1p, maximum, minimum, sin, sqrt
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import isfinite, isinf, where
from sporec.ops._operands import Operand, elementwise, floating, in_floats, promoted
from sporec.ops._reductions import root
from sporec.ops._spellings import op
from sporec_dialects import ops as core

_LARGE = 2.0**30  # from here on, asinh and acosh grow as the logarithm does, to f64's precision


@op("Tan", method=True)
@in_floats
def tan(input: Tensor) -> Tensor:
    return sin(input) / cos(input)


@op("Atan2", method=True, also=["arctan2"])
def atan2(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.Atan2(), input, other, dtype=floating(promoted(input, other)))


@op("Atan", method=True, also=["arctan"])
def atan(input: Tensor) -> Tensor:
    return atan2(input, 1)


def _other_leg(x: Tensor) -> Tensor:
    """sqrt(1 - x * x). The product is more accurate, but its gradient at 1 would be 0 * inf."""
    square = 1 - x * x
    return sqrt(square + stop_gradient((1 - x) * (1 + x) - square))


@op("Asin", method=True, also=["arcsin"])
@in_floats
def asin(input: Tensor) -> Tensor:
    return atan2(input, _other_leg(input))


@op("ACos", method=True, also=["arccos"])
@in_floats
def acos(input: Tensor) -> Tensor:
    return atan2(_other_leg(input), input)


@op("Sinh", method=True)
@in_floats
def sinh(input: Tensor) -> Tensor:
    """From half the argument, so that nothing overflows before the result does."""
    up, down = expm1(input * 0.5), expm1(input * -0.5)
    return (up - down) * 0.5 * (up + down + 2)


@op("Cosh", method=True)
@in_floats
def cosh(input: Tensor) -> Tensor:
    gap = expm1(input * 0.5) - expm1(input * -0.5)
    return gap * 0.5 * gap + 1


def _beyond_large(x: Tensor) -> Tensor:
    return log(maximum(x, _LARGE) / _LARGE)


@op("Asinh", method=True, also=["arcsinh"])
@in_floats
def asinh(input: Tensor) -> Tensor:
    size = where(input < 0, -input, input)  # `abs` would have the gradient 0 at 0
    x = minimum(size, _LARGE)
    result = log1p(x + x * x / (sqrt(x * x + 1) + 1)) + _beyond_large(size)
    return where(input < 0, -result, result)


@op("Acosh", method=True, also=["arccosh"])
@in_floats
def acosh(input: Tensor) -> Tensor:
    excess = minimum(input, _LARGE) - 1
    return log1p(excess + sqrt(excess) * sqrt(excess + 2)) + _beyond_large(input)


@op("Atanh", method=True, also=["arctanh"])
@in_floats
def atanh(input: Tensor) -> Tensor:
    return (log1p(input) - log1p(-input)) * 0.5


@op("Sinc", method=True)
@in_floats
def sinc(input: Tensor) -> Tensor:
    """A series near 0, where the quotient's derivatives cancel."""
    angle = input * math.pi
    is_near = abs(angle) < 0.01
    square, far = where(is_near, angle, 0) ** 2, where(is_near, 1, angle)
    return where(is_near, 1 + square * (square / 120 - 1 / 6), sin(far) / far)


@op("Hypot", method=True)
@in_floats
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """Scaled, so that the squares neither overflow nor vanish."""
    larger = detached(maximum(abs(input), abs(other)))
    scale = where((larger > 0) & isfinite(larger), larger, 1)
    length = root((input / scale) ** 2 + (other / scale) ** 2) * scale
    return where(isinf(input) | isinf(other), math.inf, length)


@op(method=True)
@in_floats
def deg2rad(x: Tensor) -> Tensor:
    return x * (math.pi / 180)


@op(method=True)
@in_floats
def rad2deg(x: Tensor) -> Tensor:
    return x * (180 / math.pi)
