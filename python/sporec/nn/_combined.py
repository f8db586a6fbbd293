"""A layer with weights, followed by batch normalization and an activation."""

from typing import Any

from sporec._capture import converted
from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._convolution import Conv2d
from sporec.nn._linear import Activation, Dense, activation_of
from sporec.nn._normalization import BatchNorm1d, BatchNorm2d
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes

__all__ = ["Conv2dBnAct", "DenseBnAct"]


class _Combined(Cell):
    """`after_fake` is only a note for a tool that quantizes the network."""

    def _add_rest(
        self, batchnorm: Cell | None, activation: Activation, alpha: float, after_fake: bool
    ) -> None:
        self.has_bn, self.has_act = batchnorm is not None, activation is not None
        self.batchnorm, self.after_fake = batchnorm, after_fake
        self.activation = activation_of(activation)
        if activation == "leakyrelu" and isinstance(self.activation, Cell):
            self.activation.alpha = alpha

    def _finish(self, x: Tensor) -> Tensor:
        x = x if self.batchnorm is None else self.batchnorm(x)
        return x if self.activation is None else converted(self.activation)(x)


class Conv2dBnAct(_Combined):
    @public("Conv2dBnAct")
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
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float = 0.997,
        eps: float = 1e-5,
        activation: Activation = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        self.conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        batchnorm = BatchNorm2d(out_channels, eps, momentum) if has_bn else None
        self._add_rest(batchnorm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finish(self.conv(x))


class DenseBnAct(_Combined):
    @public("DenseBnAct")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: float = 0.9,
        eps: float = 1e-5,
        activation: Activation = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        batchnorm = BatchNorm1d(out_channels, eps, momentum) if has_bn else None
        self._add_rest(batchnorm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finish(self.dense(x))
