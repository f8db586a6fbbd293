"""The layers with a weight and a bias."""

import math
from collections.abc import Callable
from typing import Any

from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.initializer import Uniform, initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._activations import get_activation
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, choice, positive
from sporec.ops._convolution import convolve
from sporec.ops._windows import Window
from sporec_dialects import ShapeError
from sporec_dialects.tensors import Ints

__all__ = ["Conv2d", "Dense"]


def _parameter(name: str, init: Any, shape: Ints, fan_in: int, dtype: Any) -> Parameter:
    init = Uniform(1 / math.sqrt(fan_in)) if init is None else init
    return Parameter(initializer(init, shape, dtype), name=name)


class Dense(Cell):
    """activation(x @ weight.T + bias)."""

    @public("Dense")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: str | Callable[[Tensor], Tensor] | None = None,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        self.in_channels = positive(in_channels, "in_channels")
        self.out_channels = positive(out_channels, "out_channels")
        self.has_bias = has_bias
        shape = (self.out_channels, self.in_channels)
        self.weight = _parameter("weight", weight_init, shape, in_channels, dtype)
        self.bias = (
            _parameter("bias", bias_init, shape[:1], in_channels, dtype) if has_bias else None
        )
        self.activation = get_activation(activation) if isinstance(activation, str) else activation

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        y = F.dense(x, self.weight, self.bias)
        return y if self.activation is None else self.activation(y)


class Conv2d(Cell):
    @public("Conv2d")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCHW",
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        choice(data_format, "data_format", ("NCHW", "NHWC"))
        self.in_channels = positive(in_channels, "in_channels")
        self.out_channels = positive(out_channels, "out_channels")
        self.group = positive(group, "group")
        if in_channels % group or out_channels % group:
            raise ShapeError(
                f"cannot split {in_channels} and {out_channels} channels in {group} groups"
            )
        window = Window.of(kernel_size, stride, pad_mode, padding, dilation)
        self.kernel_size, self.stride, self.dilation = (
            window.sizes,
            window.strides,
            window.dilations,
        )
        self.pad_mode, self.padding = pad_mode, padding
        self.has_bias, self.data_format = has_bias, data_format
        inputs = self.in_channels // self.group
        one = (inputs, *window.sizes) if data_format == "NCHW" else (*window.sizes, inputs)
        shape, fan_in = (self.out_channels, *one), math.prod(one)
        self.weight = _parameter("weight", weight_init, shape, fan_in, dtype)
        self.bias = _parameter("bias", bias_init, shape[:1], fan_in, dtype) if has_bias else None

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        window = Window.of(
            self.kernel_size, self.stride, self.pad_mode, self.padding, self.dilation
        )
        return convolve(x, self.weight, self.bias, window, self.group, self.data_format)
