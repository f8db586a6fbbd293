"""Elementwise ops that are short formulas of the arithmetic ones."""

from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import div, mul, real_div, scaled, sub
from sporec.ops._logic import equal, isfinite, less, where
from sporec.ops._operands import Operand, convert, dtype_of, fitted, in_floats, promoted
from sporec.ops._spellings import op, primitive


@op(method=True)
def positive(input: Tensor) -> Tensor:
    return input


@op("Real", method=True, also=["conj", "Conj"])
def real(input: Tensor) -> Tensor:
    """There are no complex dtypes."""
    return input


@op("Imag", method=True)
def imag(input: Tensor) -> Tensor:
    return fitted(0, dtype_of(input), input.shape)


@op("Inv", method=True)
def inv(x: Tensor) -> Tensor:
    """Unlike `reciprocal`, it keeps integers."""
    return real_div(1, x)


@primitive("SquaredDifference")
def _squared_difference(x: Operand, y: Operand) -> Tensor:
    return sub(x, y) ** 2


@primitive("DivNoNan")
def _div_no_nan(x1: Operand, x2: Operand) -> Tensor:
    is_zero = equal(x2, 0)
    return where(is_zero, False, real_div(x1, where(is_zero, True, x2)))


@primitive("MulNoNan")
def _mul_no_nan(x: Operand, y: Operand) -> Tensor:
    is_finite = isfinite(convert(x, promoted(x, y)))
    return mul(where(equal(y, 0) & ~is_finite, False, x), y)


@op("Xdivy", method=True)
def xdivy(x: Operand, y: Operand) -> Tensor:
    is_zero = equal(x, 0)
    return where(is_zero, False, div(x, where(is_zero, True, y)))


@op("Heaviside", method=True)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    return where(input == 0, values, convert(input > 0, dtype_of(input)))


@op("Lerp", method=True)
@in_floats
def lerp(input: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """From the nearer end, so that the weights 0 and 1 are exact."""
    gap = end - input
    return where(less(weight, 0.5), input + gap * weight, end - gap * (1 - weight))


@op("Addcmul", method=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Operand = 1) -> Tensor:
    return convert(input + scaled(tensor1, value) * tensor2, promoted(input, tensor1, tensor2))


@op("Addcdiv", method=True)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, value: Operand = 1) -> Tensor:
    quotient = real_div(scaled(tensor1, value), tensor2)
    return convert(input + quotient, promoted(input, tensor1, tensor2))
