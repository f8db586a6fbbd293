"""Arithmetic, logic, casts and the activations that the standard does not compose."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from sporec._importing.onnx.constants import constant, literal_of
from sporec._importing.onnx.model import dtype_for
from sporec._importing.onnx.rules import Fixed, Float, Int, choice, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import convert, dtype_of, widened
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, F64, FLOATS

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg
    Reciprocal Relu Round Sigmoid Sin Sinh Sqrt Tan Tanh Mish Softplus Softsign"""
_RENAMED = {"Not": "logical_not", "BitwiseNot": "bitwise_not", "HardSwish": "hardswish"}
_RENAMED["IsNaN"] = "isnan"
_BINARY = {
    "Add": F.add,
    "Sub": F.sub,
    "Mul": F.mul,
    "Div": F.real_div,
    "And": F.logical_and,
    "Or": F.logical_or,
    "Xor": F.logical_xor,
    "BitwiseAnd": F.bitwise_and,
    "BitwiseOr": F.bitwise_or,
    "BitwiseXor": F.bitwise_xor,
    "Equal": F.equal,
    "Less": F.less,
    "LessOrEqual": F.less_equal,
    "Greater": F.greater,
    "GreaterOrEqual": F.greater_equal,
}
_VARIADIC = {"Sum": F.add, "Max": F.maximum, "Min": F.minimum}


def _unary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x: function(x)  # noqa: PLW0108 (its own keywords are no attributes)


def _binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: function(a, b)  # noqa: PLW0108


def _variadic(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *inputs: functools.reduce(function, inputs)


for _name in [*_UNARY.split(), *_RENAMED]:
    rule(_name)(_unary(getattr(F, _RENAMED.get(_name, _name.lower()))))
for _name, _function in _BINARY.items():
    rule(_name)(_binary(_function))
for _name, _function in _VARIADIC.items():
    rule(_name)(_variadic(_function))
rule("Identity")(lambda x: x)


@rule("Mean")
def _mean(*inputs: Tensor) -> Tensor:
    total = functools.reduce(operator.add, map(widened, inputs))
    return convert(total / len(inputs), dtype_of(inputs[0]))


@rule("Sign")
def _sign(x: Tensor) -> Tensor:
    return F.where(F.isnan(x), x, F.sign(x))


@rule("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return F.fmod(a, b) if fmod else F.remainder(a, b)


@rule("Pow")
def _pow(x: Tensor, y: Fixed) -> Tensor:
    """The result has the dtype of x."""
    dtype, exponent = dtype_of(x), literal_of(y)
    if exponent is not None and exponent.size == 1 and y.ndim <= x.ndim and exponent in (2, 3):
        return F.pow(x, int(exponent.item()))
    wide = F64 if dtype not in FLOATS and dtype_of(y) in FLOATS else dtype_of(widened(x))
    return convert(F.pow(convert(x, wide), convert(y, wide)), dtype)


@rule("BitShift")
def _bit_shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    choice(direction, "direction", ("LEFT", "RIGHT"))
    return (F.bitwise_left_shift if direction == "LEFT" else F.bitwise_right_shift)(x, count)


@rule("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@rule("Where")
def _where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return F.where(condition, x, y)


@rule("Clip")
def _clip(x: Tensor, min: Fixed | None = None, max: Fixed | None = None) -> Tensor:
    """Bounds that were attributes, before opset 11, are float32 whatever x is."""
    x = x if min is None else F.maximum(x, convert(min, dtype_of(x)))
    return x if max is None else F.minimum(x, convert(max, dtype_of(x)))


# `saturate` and `round_mode` concern only 8-bit floats.
@rule("Cast")
def _cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return convert(x, dtype_for(to))


@rule("CastLike")
def _cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return convert(x, dtype_of(like))


@rule("BitCast")
def _bit_cast(x: Tensor, *, to: int) -> Tensor:
    if BOOL in (dtype_of(x), dtype := dtype_for(to)):
        return convert(x, dtype)
    return apply(core.Bitcast(dtype), x)


@rule("Gelu")
def _gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return F.gelu(x, approximate)


@rule("LeakyRelu")
def _leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.where(x < 0, x * alpha, x)


@rule("PRelu")
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    return F.where(x < 0, x * slope, x)


@rule("Dropout")
def _dropout(
    x: Tensor, ratio: Float = 0.5, training_mode: Int = 0, *, seed: int | None = None
) -> tuple[Tensor, Tensor]:
    if not (training_mode and ratio):
        return x, F.broadcast_to(constant(True), x.shape)
    if seed is not None:
        raise ValueError("sporec cannot draw the values of another program's seed")
    scale = F.dropout(F.ones_like(x), ratio)
    return x * scale, scale != 0
