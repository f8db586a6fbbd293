"""Activation functions."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from sporec._tape import apply
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axes_of, axis_of, integers, within
from sporec.ops._arithmetic import (
    abs,
    clamp,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    sigmoid,
    tanh,
)
from sporec.ops._effects import assign, stop_gradient
from sporec.ops._logic import cast, where
from sporec.ops._operands import convert, dtype_of, in_floats, real, spread, widened
from sporec.ops._random import rand_like
from sporec.ops._reductions import reduce, restored
from sporec.ops._spellings import op, primitive
from sporec.ops._splits import split
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, Ints

_F = TypeVar("_F", bound=Callable[..., Tensor])

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def rounded_once(function: _F) -> _F:
    """The function gets its first argument as `real`, and its result that argument's dtype."""
    first = next(iter(inspect.signature(function).parameters))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Tensor:
        x, *others = args or [kwargs.pop(first, None)]
        return convert(function(real(x), *others, **kwargs), dtype_of(x))

    return call  # type: ignore[return-value]


@op("ReLU", also=["ReLUV3"])
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    y = input if dtype_of(input) == BOOL else apply(core.Relu(), input)
    return assign(input, y) if inplace else y


@op("ReLU6")
def relu6(x: Tensor) -> Tensor:
    positive = relu(x)
    return where(positive > 6, 6, positive)


@op()
def leaky_relu(input: Tensor, alpha: float = 0.2) -> Tensor:
    scaled = input * convert(alpha, dtype_of(input))
    return (maximum if alpha <= 1 else minimum)(input, scaled)


@op("PReLU")
@rounded_once
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """One slope for each channel, or one for all."""
    if weight.shape == (1,):
        slopes = weight.reshape(())
    elif input.ndim > 1 and weight.shape == input.shape[1:2]:
        slopes = spread(weight, (1,), input.shape)
    else:
        raise ShapeError(f"needs one slope, or one a channel of {input._type}, got {weight._type}")
    return where(input > 0, input, input * real(slopes))


@op()
@rounded_once
def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3) -> Tensor:
    """Each negative element has a random slope of its own."""
    within(f"[{lower}, inf)", upper=upper)
    return where(input > 0, input, input * (lower + (upper - lower) * rand_like(input)))


@op("Elu", attributes=["alpha"])
@rounded_once
def elu(input_x: Tensor, alpha: float = 1.0) -> Tensor:
    above = input_x > 0
    # The branch not taken must stay finite, or its gradient is 0 * inf.
    return where(above, input_x, expm1(where(above, 0, input_x)) * alpha)


@op("CeLU", attributes=["alpha"])
@rounded_once
def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    if alpha == 0:
        raise ShapeError("needs an 'alpha' other than 0")
    return where(x > 0, x, expm1(where(x > 0, 0, x) / alpha) * alpha)


@op("SeLU")
@rounded_once
def selu(input_x: Tensor) -> Tensor:
    return elu(input_x, SELU_ALPHA) * SELU_SCALE


@op()
@rounded_once
def gelu(input: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    if approximate == "tanh":  # 1 + tanh would lose the digits of a negative input's result
        return input * sigmoid(input * math.sqrt(8 / math.pi) * (input * input * 0.044715 + 1))
    return input * 0.5 * (erf(input * math.sqrt(0.5)) + 1)


@primitive("GeLU", "Gelu")
def _gelu(input: Tensor) -> Tensor:
    return gelu(input, "tanh")


@op("FastGeLU", also=["FastGelu"])
@rounded_once
def fast_gelu(x: Tensor) -> Tensor:
    return x * sigmoid(x * 1.702)


@op()
@rounded_once
def silu(input: Tensor) -> Tensor:
    return input * sigmoid(input)


@op("Softplus")
@rounded_once
def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = input * beta
    linear = scaled > threshold
    return where(linear, input, log1p(exp(where(linear, 0, scaled))) / beta)


@op()
def logsigmoid(x: Tensor) -> Tensor:
    return -softplus(-x)


@op("Mish")
@rounded_once
def mish(x: Tensor) -> Tensor:
    return x * tanh(softplus(x))


@op("Softsign")
@rounded_once
def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@op("HSigmoid")
def hardsigmoid(input: Tensor) -> Tensor:
    x = widened(input)
    return convert(where(x <= -3, 0, where(x >= 3, 1, (x + 3) / 6)), dtype_of(input))


@op("HSwish")
def hardswish(input: Tensor) -> Tensor:
    x = widened(input)
    # Unlike hardsigmoid, it has the slope of the middle piece at both corners.
    return convert(where(x < -3, 0, x) * (clamp(x + 3, 0, 6) / 6), dtype_of(input))


@op()
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    within(f"[{min_val}, inf]", max_val=max_val)
    return convert(minimum(maximum(input, min_val), max_val), dtype_of(input))


@op()
def threshold(input: Tensor, thr: float, value: float) -> Tensor:
    return where(input > thr, input, convert(value, dtype_of(input)))


@op("HShrink", method=True, attributes=["lambd"])
@rounded_once
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return where(abs(input) <= lambd, 0, input)


@op("SoftShrink", method=True, classic=["softshrink"], attributes=["lambd"])
@rounded_once
def soft_shrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    within("[0, inf)", lambd=lambd)
    return input - clamp(input, -lambd, lambd)


@op()
@in_floats
def tanhshrink(input: Tensor) -> Tensor:
    return input - tanh(input)


def _halves(x: Tensor, axis: int) -> tuple[Tensor, ...]:
    if (size := x.shape[axis_of(axis, x.ndim)]) % 2:
        raise ShapeError(f"needs an even size along axis {axis}, got {x._type}")
    return split(x, [size // 2] * 2, axis)


@op("GLU", attributes=["axis"])
@rounded_once
def glu(x: Tensor, axis: int = -1) -> Tensor:
    value, gate = _halves(x, axis)
    return value * sigmoid(gate)


@op()
@rounded_once
def swiglu(input: Tensor, dim: int = -1) -> Tensor:
    gate, value = _halves(input, dim)
    return silu(gate) * value


def _shifted(logits: Tensor, axis: Sizes) -> tuple[Tensor, Ints]:
    """The logits less their maximum, which changes no softmax and so needs no gradient."""
    if len(integers(axis, "axis")) != 1:
        raise ShapeError(f"needs one axis, got {axis}")
    x = real(logits)
    axes = axes_of(axis, x.ndim)
    return x - restored(reduce("max", stop_gradient(x), axes), axes, x) if x.size else x, axes


@op("Softmax", method=True, attributes=["axis"])
def softmax(input: Tensor, axis: Sizes = -1, *, dtype: Type | None = None) -> Tensor:
    input = input if dtype is None else cast(input, dtype)
    x, axes = _shifted(input, axis)
    weights = exp(x)
    return convert(weights / restored(reduce("sum", weights, axes), axes, x), dtype_of(input))


@op()
def softmin(x: Tensor, axis: Sizes = -1, *, dtype: Type | None = None) -> Tensor:
    return softmax(-x, axis, dtype=dtype)


@op("LogSoftmax", method=True, attributes=["axis"])
def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    x, axes = _shifted(logits, axis)
    return convert(x - restored(log(reduce("sum", exp(x), axes)), axes, x), dtype_of(logits))
