"""Comparisons, logic, selection and casts."""

import math
from typing import Any

import numpy as np

from sporec._tape import apply, public
from sporec.common.dtype import _to_numpy
from sporec.common.tensor import Tensor
from sporec.ops._operands import (
    Operand,
    common_shape,
    convert,
    dtype_of,
    elementwise,
    fitted,
    holding,
    is_beyond,
    promoted,
    shape_of,
    tensor,
    unwrapped,
)
from sporec.ops._spellings import method, op
from sporec_dialects import DTypeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, FLOATS


def _compare(predicate: str, a: Operand, b: Operand) -> Tensor:
    dtype = promoted(a, b)
    a, b = (math.inf * (1 if x > 0 else -1) if is_beyond(x, dtype) else x for x in (a, b))
    return elementwise(core.Compare(predicate), a, b, dtype=holding(a, b))


@op("Equal", method=True, also=["eq"])
def equal(input: Operand, other: Operand) -> Tensor:
    return _compare("eq", input, other)


@op("NotEqual", method=True, also=["ne"])
def not_equal(input: Operand, other: Operand) -> Tensor:
    return _compare("ne", input, other)


@op("Less", method=True, also=["lt"], classic=["tensor_lt"])
def less(input: Operand, other: Operand) -> Tensor:
    return _compare("lt", input, other)


@op("LessEqual", method=True, also=["le"], classic=["tensor_le"])
def less_equal(input: Operand, other: Operand) -> Tensor:
    return _compare("le", input, other)


@op("Greater", method=True, also=["gt"], classic=["tensor_gt"])
def greater(input: Operand, other: Operand) -> Tensor:
    return _compare("lt", other, input)


@op("GreaterEqual", method=True, also=["ge"], classic=["tensor_ge"])
def greater_equal(input: Operand, other: Operand) -> Tensor:
    return _compare("le", other, input)


@op("LogicalAnd", method=True)
def logical_and(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.And(), input, other, dtype=BOOL)


@op("LogicalOr", method=True)
def logical_or(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.Or(), input, other, dtype=BOOL)


@op("LogicalXor", method=True)
def logical_xor(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.Xor(), input, other, dtype=BOOL)


@op("LogicalNot", method=True)
def logical_not(input: Tensor) -> Tensor:
    return logical_xor(tensor(input), True)


@op("BitwiseAnd", method=True)
def bitwise_and(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.And(), input, other)


@op("BitwiseOr", method=True)
def bitwise_or(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.Or(), input, other)


@op("BitwiseXor", method=True)
def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    return elementwise(core.Xor(), input, other)


@op("Invert", method=True, also=["bitwise_not"])
def invert(input: Tensor) -> Tensor:
    return bitwise_xor(input, True if dtype_of(input) == BOOL else -1)


@method("__lshift__")
@op("LeftShift", method=True)
def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    return unwrapped(core.ShiftLeft(), input, other)


@method("__rshift__")
@op("RightShift", method=True)
def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    return unwrapped(core.ShiftRight(), input, other)


@op("IsNan", method=True)
def isnan(input: Tensor) -> Tensor:
    return not_equal(tensor(input), input)


@op(method=True)
def isposinf(input: Tensor) -> Tensor:
    return equal(input, np.inf)


@op(method=True)
def isneginf(input: Tensor) -> Tensor:
    return equal(input, -np.inf)


@op("IsInf", method=True)
def isinf(input: Tensor) -> Tensor:
    return isposinf(input) | isneginf(input)


@op("IsFinite", method=True)
def isfinite(input: Tensor) -> Tensor:
    if dtype_of(input) not in FLOATS:
        return fitted(True, BOOL, input.shape)
    return abs(input) < np.inf


@op(method=True)
def isreal(input: Tensor) -> Tensor:
    return fitted(True, BOOL, input.shape)


@public("Select")
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    if dtype_of(condition) != BOOL:
        raise DTypeError(f"needs a bool condition, got {condition._type}")
    dtype = promoted(input, other)
    shape = common_shape(*map(shape_of, (condition, input, other)))
    branches = (fitted(x, dtype, shape) for x in (input, other))
    return apply(core.Select(), fitted(condition, BOOL, shape), *branches)


@op("Cast")
def cast(input: Operand, dtype: Any) -> Tensor:
    return convert(input, _to_numpy(dtype))


@op("Select")
def select(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    return where(condition, input, other)
