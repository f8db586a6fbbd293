"""The fully connected layers."""

import math
from collections.abc import Callable
from typing import Any

from sporec._capture import converted
from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.initializer import Uniform, initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._activations import get_activation
from sporec.nn._replay import replayed
from sporec.nn._sharding import INPUT, OUTPUT, Part
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import positive
from sporec.ops._bilinear import bidense
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import Ints

__all__ = ["BiDense", "Dense", "Linear"]

Activation = str | Callable[[Tensor], Tensor] | None


def weight_named(name: str, init: Any, shape: Ints, fan_in: int, dtype: Any) -> Parameter:
    if isinstance(init, Tensor) and init.shape != shape:
        raise ShapeError(f"needs '{name}_init' of shape {list(shape)}, got {init._type}")
    init = Uniform(1 / math.sqrt(fan_in)) if init is None else init
    return Parameter(initializer(init, shape, dtype), name=name)


def activation_of(activation: Activation) -> Callable[[Tensor], Tensor] | None:
    if isinstance(activation, str):
        return get_activation(activation)
    if activation is not None and not callable(activation):
        raise DTypeError(f"needs a name, a Cell or a Primitive as 'activation', got {activation!r}")
    return activation


class _Connected(Cell):
    """The weight is [outputs, inputs, ...]."""

    def __init__(
        self, shape: Ints, weight_init: Any, bias_init: Any, has_bias: bool, dtype: Any
    ) -> None:
        super().__init__()
        for size in shape:
            positive(size, "channels")
        self.has_bias = has_bias
        self.weight = weight_named("weight", weight_init, shape, shape[1], dtype)
        self.bias = (
            weight_named("bias", bias_init, shape[:1], shape[1], dtype) if has_bias else None
        )


class Dense(_Connected):
    """activation(x @ weight.T + bias)."""

    matmul, bias_add = Part("MatMul", INPUT, "weight"), Part("BiasAdd", OUTPUT, "bias")

    @public("Dense")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Activation = None,
        dtype: Any = float32,
    ) -> None:
        super().__init__((out_channels, in_channels), weight_init, bias_init, has_bias, dtype)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.activation, self.activation_flag = activation_of(activation), activation is not None

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        y = F.dense(x, self.weight, self.bias)
        return y if self.activation is None else converted(self.activation)(y)

    def extend_repr(self) -> str:
        sizes = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return sizes + ", has_bias=True" * self.has_bias


class Linear(_Connected):
    @public("Linear")
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = None,
    ) -> None:
        shape = out_features, in_features
        super().__init__(shape, weight_init, bias_init, bias, dtype or float32)
        self.in_features, self.out_features = in_features, out_features

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return F.dense(x, self.weight, self.bias)


class BiDense(_Connected):
    @public("BiDense")
    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = float32,
    ) -> None:
        shape = out_channels, in1_channels, in2_channels
        super().__init__(shape, weight_init, bias_init, has_bias, dtype)
        self.out_channels, self.in1_channels, self.in2_channels = shape

    @replayed
    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return bidense(input1, input2, self.weight, self.bias)
