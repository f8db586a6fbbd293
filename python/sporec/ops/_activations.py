"""Activation functions."""

import math
from typing import Any

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axes_of, choice, integers
from sporec.ops._arithmetic import (
    add,
    clamp,
    div,
    erf,
    exp,
    expm1,
    log,
    log1p,
    maximum,
    minimum,
    mul,
    sigmoid,
    square,
    sub,
    tanh,
)
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import cast, greater, greater_equal, less_equal, where
from sporec.ops._operands import convert, dtype_of, tensor, widened
from sporec.ops._reductions import reduce, restored
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import FLOATS, Ints


def _real(x: Tensor) -> Tensor:
    if dtype_of(x) not in FLOATS:
        raise DTypeError(f"needs a floating-point tensor, got {x._type}")
    return widened(x)


@op("ReLU")
def relu(input: Tensor) -> Tensor:
    return apply(core.Relu(), tensor(input))


@op("ReLU6")
def relu6(x: Tensor) -> Tensor:
    return where(greater(x, 6), 6, relu(x))


@op()
def leaky_relu(input: Tensor, alpha: float = 0.2) -> Tensor:
    return (maximum if alpha <= 1 else minimum)(tensor(input), mul(input, alpha))


@op()
def elu(input_x: Tensor, alpha: float = 1.0) -> Tensor:
    x = _real(input_x)
    above = greater(x, 0)
    # The branch not taken must stay finite, or its gradient is 0 * inf.
    return convert(where(above, x, mul(expm1(where(above, 0, x)), alpha)), dtype_of(input_x))


@op()
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    choice(approximate, "approximate", ("none", "tanh"))
    x = _real(input)
    if approximate == "tanh":
        gate = tanh(mul(mul(x, math.sqrt(2 / math.pi)), add(mul(square(x), 0.044715), 1)))
    else:
        gate = erf(mul(x, math.sqrt(0.5)))
    return convert(mul(mul(x, 0.5), add(gate, 1)), dtype_of(input))


@op()
def silu(input: Tensor) -> Tensor:
    x = _real(input)
    return convert(mul(x, sigmoid(x)), dtype_of(input))


@op("Softplus")
def softplus(input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    x = _real(input)
    scaled = mul(x, beta)
    linear = greater(scaled, threshold)
    return convert(
        where(linear, x, div(log1p(exp(where(linear, 0, scaled))), beta)), dtype_of(input)
    )


@op("HSigmoid")
def hardsigmoid(input: Tensor) -> Tensor:
    x = _real(input)
    y = where(less_equal(x, -3), 0, where(greater_equal(x, 3), 1, div(add(x, 3), 6)))
    return convert(y, dtype_of(input))


@op("HSwish")
def hardswish(input: Tensor) -> Tensor:
    x = _real(input)
    # Unlike hardsigmoid, it has the slope of the middle piece at both corners.
    return convert(mul(x, div(clamp(add(x, 3), 0, 6), 6)), dtype_of(input))


def _shifted(logits: Tensor, axis: Sizes) -> tuple[Tensor, Ints]:
    """The logits less their maximum, which changes no softmax and so needs no gradient."""
    if len(integers(axis, "axis")) != 1:
        raise ShapeError(f"needs one axis, got {axis}")
    x = _real(logits)
    axes = axes_of(axis, x.ndim)
    return sub(x, restored(reduce("max", stop_gradient(x), axes), axes, x)), axes


@op(method=True)
def softmax(input: Tensor, axis: Sizes = -1, *, dtype: Any = None) -> Tensor:
    input = input if dtype is None else cast(input, dtype)
    x, axes = _shifted(input, axis)
    weights = exp(x)
    return convert(div(weights, restored(reduce("sum", weights, axes), axes, x)), dtype_of(input))


@op(method=True)
def log_softmax(logits: Tensor, axis: int = -1) -> Tensor:
    x, axes = _shifted(logits, axis)
    return convert(sub(x, restored(log(reduce("sum", exp(x), axes)), axes, x)), dtype_of(logits))
