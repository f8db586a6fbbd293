"""Elementwise arithmetic and functions."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._logic import equal, isfinite, less, logical_and, logical_or, not_equal, where
from sporec.ops._operands import (
    Operand,
    check_alike,
    convert,
    dtype_of,
    elementwise,
    floating,
    holding,
    promoted,
    tensor,
    unwrapped,
    widened,
)
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, Op, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, FLOATS, I32, I64, INTEGERS, DType

_MOST_DIGITS = 19  # of an int64


def _function(op: Op, x: Tensor) -> Tensor:
    return apply(op, convert(x, floating(dtype_of(x))))


def _scaled_dtype(a: Operand, b: Operand) -> DType:
    """In MindSpore's Mul and Div only, a scalar tensor does not widen a tensor of its kind."""
    dtype = promoted(a, b)
    shaped = [dtype_of(x) for x in (a, b) if isinstance(x, Tensor) and x.ndim]
    if len(shaped) == 1 and any({dtype, *shaped} <= kind for kind in (FLOATS, INTEGERS)):
        return shaped[0]
    return dtype


def scaled(x: Any, factor: Operand) -> Any:
    """The int 1, which is each op's default, costs nothing and leaves the dtype alone."""
    return x if isinstance(factor, int) and factor == 1 else x * factor


@op("Add", method=True, also=["TensorAdd", "AddV2"], classic=["tensor_add"])
def add(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    other = scaled(other, alpha)
    return elementwise(core.Or() if promoted(input, other) == BOOL else core.Add(), input, other)


@op("Mul", method=True, also=["multiply"], classic=["tensor_mul", "tensor_muls"])
def mul(input: Operand, other: Operand) -> Tensor:
    op = core.And() if promoted(input, other) == BOOL else core.Mul()
    return convert(elementwise(op, input, other), _scaled_dtype(input, other))


@op("Sub", method=True, also=["subtract"], classic=["tensor_sub"])
def sub(input: Operand, other: Operand, *, alpha: Operand = 1) -> Tensor:
    other = scaled(other, alpha)
    return elementwise(core.Xor() if promoted(input, other) == BOOL else core.Sub(), input, other)


@op("FloorDiv", method=True, classic=["floor_div", "floordiv", "tensor_floordiv"])
def floor_divide(input: Operand, other: Operand) -> Tensor:
    if promoted(input, other) == BOOL:
        return convert(elementwise(core.FloorDiv(), input, other, dtype=I32), BOOL)
    return unwrapped(core.FloorDiv(), input, other)


@op("FloorMod", method=True, classic=["floor_mod", "floormod", "tensor_mod"])
def remainder(input: Operand, other: Operand) -> Tensor:
    return unwrapped(core.Mod(), input, other)


@op("Mod", method=True, also=["TruncateMod"], classic=["truncate_mod"])
def fmod(input: Operand, other: Operand) -> Tensor:
    """The remainder with the sign of `input`, where `remainder` has that of `other`."""
    dtype = holding(input, other)
    a, b = convert(input, dtype), convert(other, dtype)
    signs_differ = not_equal(less(a, 0), less(b, 0))
    if dtype in FLOATS:  # correcting afterwards would round twice
        return remainder(a, where(signs_differ, neg(b), b))
    floored = remainder(a, b)
    truncated = where(logical_and(signs_differ, not_equal(floored, 0)), sub(floored, b), floored)
    return convert(truncated, promoted(input, other))


@op("AddN", also=["accumulate_n", "AccumulateNV2"])
def addn(x: Sequence[Tensor]) -> Tensor:
    if not isinstance(x, tuple | list) or not x:
        raise DTypeError("needs a tuple or list of at least one Tensor")
    check_alike(x[0], *x)
    return reduce(add, x)


@op("Maximum", method=True)
def maximum(input: Operand, other: Operand) -> Tensor:
    return unwrapped(core.Maximum(), input, other)


@op("Minimum", method=True)
def minimum(input: Operand, other: Operand) -> Tensor:
    return unwrapped(core.Minimum(), input, other)


@op("Div", method=True, also=["divide", "true_divide"])
def div(
    input: Operand, other: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> Tensor:
    dtype = promoted(input, other)
    if rounding_mode is None:
        quotient = elementwise(core.Div(), input, other, dtype=floating(dtype))
        return convert(quotient, floating(_scaled_dtype(input, other)))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if dtype in FLOATS:
        return trunc(div(input, other))
    floored = floor_divide(input, other)
    return add(floored, logical_and(less(floored, 0), not_equal(remainder(input, other), 0)))


@op("RealDiv", also=["tensor_div"])
def real_div(x: Operand, y: Operand) -> Tensor:
    """Unlike `div`, it keeps integers, and rounds them toward zero."""
    if promoted(x, y) in FLOATS:
        return elementwise(core.Div(), x, y)
    return truncate_div(x, y)


@op("TruncateDiv")
def truncate_div(x: Operand, y: Operand) -> Tensor:
    """An integer other than 0, over 0, gives the extreme of its sign."""
    quotient = div(x, y, rounding_mode="trunc")
    if (dtype := dtype_of(quotient)) in FLOATS or (not isinstance(y, Tensor) and y):
        return quotient
    least, most = (convert(bound, dtype) for bound in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    is_infinite = logical_and(equal(y, 0), not_equal(x, 0))
    return where(is_infinite, where(less(x, 0), least, most), quotient)


@op("Pow", method=True, classic=["pows", "tensor_pow"])
def pow(input: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, int | float) and exponent in (2, 3):
        # Products cost a hundredth of the general power.
        base = convert(input, promoted(input, exponent))
        return square(base) if exponent == 2 else mul(square(base), base)
    return unwrapped(core.Pow(), input, exponent)


@op("Neg", method=True, also=["negative"])
def neg(input: Tensor) -> Tensor:
    return apply(core.Neg(), tensor(input))


@op("Abs", method=True, also=["absolute"])
def abs(input: Tensor) -> Tensor:
    return input if dtype_of(input) == BOOL else apply(core.Abs(), input)


@op("Sqrt", method=True)
def sqrt(input: Tensor) -> Tensor:
    return _function(core.Sqrt(), input)


@op("Exp", method=True, classic=["tensor_exp"])
def exp(input: Tensor) -> Tensor:
    return _function(core.Exp(), input)


@op("Expm1", method=True, classic=["tensor_expm1"])
def expm1(input: Tensor) -> Tensor:
    return _function(core.Expm1(), input)


@op("Log", method=True)
def log(input: Tensor) -> Tensor:
    return _function(core.Log(), input)


@op("Log1p", method=True)
def log1p(input: Tensor) -> Tensor:
    return _function(core.Log1p(), input)


@op("Sigmoid", method=True)
def sigmoid(input: Tensor) -> Tensor:
    return _function(core.Sigmoid(), input)


@op("Tanh", method=True)
def tanh(input: Tensor) -> Tensor:
    return _function(core.Tanh(), input)


@op("Sin", method=True)
def sin(input: Tensor) -> Tensor:
    return _function(core.Sin(), input)


@op("Cos", method=True)
def cos(input: Tensor) -> Tensor:
    return _function(core.Cos(), input)


@op("Erf", method=True)
def erf(input: Tensor) -> Tensor:
    return _function(core.Erf(), input)


@op("Square", method=True)
def square(input: Tensor) -> Tensor:
    return mul(tensor(input), input)


@op("Reciprocal", method=True)
def reciprocal(input: Tensor) -> Tensor:
    return div(1, tensor(input))


@op("Rsqrt", method=True)
def rsqrt(input: Tensor) -> Tensor:
    return div(1, sqrt(input))


@op("Floor", method=True)
def floor(input: Tensor) -> Tensor:
    return apply(core.Floor(), input) if dtype_of(input) in FLOATS else input


@op("Ceil", method=True)
def ceil(input: Tensor) -> Tensor:
    return neg(floor(neg(input)))


@op("Trunc", method=True)
def trunc(input: Tensor) -> Tensor:
    if dtype_of(input) not in FLOATS:
        return input
    return where(less(input, 0), ceil(input), floor(input))


@op("Sign", method=True, also=["sgn"])
def sign(input: Tensor) -> Tensor:
    """As on MindSpore's CPU, a NaN gives 0."""
    if (dtype := dtype_of(input)) == BOOL:
        raise DTypeError(f"needs numbers, got {input._type}")
    return sub(convert(less(0, input), dtype), convert(less(input, 0), dtype))


def _nearest_multiple(x: Tensor, unit: int) -> Tensor:
    """In integers, whose digits a float would lose."""
    x = x if dtype_of(x) == np.uint64 else convert(x, I64)
    count, rest = floor_divide(x, unit), remainder(x, unit)
    return (count + less(unit // 2, rest + count % 2)) * unit


@op("Round", method=True, also=["Rint"])
def round(input: Tensor, decimals: int = 0) -> Tensor:
    """A half goes to the even neighbour."""
    if (dtype := dtype_of(input)) not in FLOATS and decimals > -_MOST_DIGITS:
        return input if decimals >= 0 else convert(_nearest_multiple(input, 10**-decimals), dtype)
    if decimals > 0:  # a number too large to scale has no such digits to lose
        shifted = (x := widened(input)) * 10.0**decimals
        return convert(where(isfinite(shifted), round(shifted) / 10.0**decimals, x), dtype)
    if decimals:
        return convert(round(widened(input) / 10.0**-decimals) * 10.0**-decimals, dtype)
    whole = trunc(input)
    rest = abs(sub(input, whole))
    is_odd_tie = logical_and(equal(rest, 0.5), not_equal(remainder(whole, 2), 0))
    return where(logical_or(less(0.5, rest), is_odd_tie), add(whole, sign(input)), whole)


@op(method=True, also=["clip"])
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """An element that equals a bound keeps its whole gradient."""
    if min is None and max is None:
        raise ShapeError("needs at least one of 'min' and 'max'")
    if min is not None:
        input = where(less(input, min), min, input)
    return input if max is None else where(less(max, input), max, input)


@op()
def clip_by_value(
    x: Any, clip_value_min: Operand | None = None, clip_value_max: Operand | None = None
) -> Any:
    """Unlike `clamp`, it keeps the dtype, and halves the gradient of an element at a bound."""
    if clip_value_min is None and clip_value_max is None:
        raise ShapeError("needs at least one of 'clip_value_min' and 'clip_value_max'")
    if isinstance(x, tuple | list):
        clipped = [clip_by_value(part, clip_value_min, clip_value_max) for part in x]
        return clipped if isinstance(x, list) else tuple(clipped)
    dtype = dtype_of(x)
    if clip_value_min is not None:
        x = maximum(x, clip_value_min)
    return convert(x if clip_value_max is None else minimum(x, clip_value_max), dtype)
