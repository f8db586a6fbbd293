"""The signs, neighbours and special values of floats, and comparisons within a tolerance."""

import numpy as np
from ml_dtypes import finfo

from sporec._detaching import detached
from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import pow, trunc
from sporec.ops._logic import isfinite, isnan, isneginf, isposinf, where
from sporec.ops._operands import (
    Operand,
    convert,
    dtype_of,
    floating,
    in_floats,
    promoted,
    widened,
)
from sporec.ops._reductions import all
from sporec.ops._spellings import method, op
from sporec_dialects import ops as core
from sporec_dialects.tensors import F64, FLOATS, DType


def _bits(x: Tensor) -> Tensor:
    return apply(core.Bitcast(np.dtype(f"i{dtype_of(x).itemsize}")), x)


def _from_bits(bits: Tensor, dtype: DType) -> Tensor:
    return apply(core.Bitcast(dtype), bits)


@op(method=True)
def signbit(input: Tensor) -> Tensor:
    """As in MindSpore, it is false for -0.0."""
    return input < 0


@op(method=True)
def copysign(x: Tensor, other: Operand) -> Tensor:
    x, model = (convert(operand, floating(promoted(operand))) for operand in (x, other))
    return where((_bits(x) < 0) == (_bits(model) < 0), x, -x)


@op("NextAfter", method=True)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    dtype = floating(promoted(input, other))
    x, goal = convert(input, dtype), convert(other, dtype)
    start = detached(where(x == 0, copysign(x, goal), x))
    is_outward = (x == 0) | ((x < goal) == (x > 0))
    neighbour = _from_bits(where(is_outward, _bits(start) + 1, _bits(start) - 1), dtype)
    result = where(x == goal, goal, where(isnan(x) | isnan(goal), np.nan, neighbour))
    return detached(result) - where(isfinite(x), detached(x) - x, 0)  # the gradient of x


@op(method=True)
@in_floats
def ldexp(x: Tensor, other: Tensor) -> Tensor:
    return x * pow(2, other)


@op(method=True)
def float_power(input: Operand, exponent: Operand) -> Tensor:
    return pow(convert(input, F64), convert(exponent, F64))


@op(method=True)
def frac(x: Tensor) -> Tensor:
    return x - trunc(x)


@op("Fmax", method=True)
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """Unlike `maximum`, it prefers a number to a NaN."""
    return where((input >= other) | isnan(other), input, other)


@op("Fmin", method=True)
def fmin(input: Tensor, other: Tensor) -> Tensor:
    return where((input <= other) | isnan(other), input, other)


@op("NanToNum", method=True, attributes=["nan", "posinf", "neginf"])
def nan_to_num(
    input: Tensor,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    if dtype_of(input) not in FLOATS:
        return input
    largest = float(finfo(dtype_of(input)).max)
    x = where(isneginf(input), -largest if neginf is None else neginf, input)
    x = where(isposinf(input), largest if posinf is None else posinf, x)
    return where(isnan(input), 0 if nan is None else nan, x)


@op("IsClose", method=True, attributes=["rtol", "atol", "equal_nan"])
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    a, b = (widened(convert(x, floating(promoted(input, other)))) for x in (input, other))
    is_close = (a == b) | (isfinite(a - b) & (abs(a - b) <= abs(b) * rtol + atol))
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


@method("allclose")
@public("allclose")
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(all(isclose(input, other, rtol, atol, equal_nan)))


@op("ApproximateEqual", method=True, attributes=["tolerance"])
def approximate_equal(x: Tensor, y: Tensor, tolerance: float = 1e-5) -> Tensor:
    return where(x < y, y - x, x - y) < tolerance
