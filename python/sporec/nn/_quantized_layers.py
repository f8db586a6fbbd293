"""Layers that round their weights. Each is made of a float layer, whose parameters it keeps."""

from typing import Any, Self

from sporec._capture import converted
from sporec._state import state
from sporec._tape import public
from sporec.common.dtype import QuantDtype
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._convolution import Conv2d
from sporec.nn._linear import Activation, Dense, Linear
from sporec.nn._normalization import BatchNorm2d
from sporec.nn._quantized_observer import QuantConfig, observer_of, quant_config_default
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec.ops._convolution import convolve
from sporec.ops._operands import convert, dtype_of
from sporec.ops._windows import Window
from sporec_dialects import DTypeError, ShapeError

__all__ = ["Conv2dBnWithoutFoldQuant", "Conv2dQuant", "DenseQuant"]

_GEOMETRY = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group"


def check_replaceable(layer: Cell, *kinds: type[Cell]) -> None:
    """That the layer does just what one of those kinds does, so that nothing is lost with it."""
    own = type(layer)
    if not any(isinstance(layer, kind) and own.construct is kind.construct for kind in kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise DTypeError(f"needs a {wanted} with that layer's own construct, got {own.__name__}")
    if layer._cell_hooks or hasattr(layer, "bprop"):
        raise ShapeError(f"cannot keep the hooks or the bprop of a {own.__name__}")


class _Weighted(Cell):
    """The weight has the output channels first."""

    weight: Parameter
    bias: Parameter | None

    @classmethod
    def _blank(cls) -> Self:
        """For `from_float`, which must draw no initial weights."""
        self = cls.__new__(cls)
        Cell.__init__(self)
        return self

    def _adopt(self, layer: Any, config: QuantConfig, quant_dtype: QuantDtype | None) -> None:
        self.weight, self.bias, self.has_bias = layer.weight, layer.bias, layer.has_bias
        self.fake_quant_weight = observer_of(
            config,
            "weight",
            channel_axis=0,
            num_channels=layer.weight.shape[0],
            quant_dtype=quant_dtype,
        )
        for cell in (self, self.fake_quant_weight):
            cell.set_train(layer.training).add_flags(**layer.get_flags())


class ConvQuant(_Weighted):
    """What the quantized convolutions share."""

    _window: Window
    group: int

    def _adopt(self, layer: Any, config: QuantConfig, quant_dtype: QuantDtype | None) -> None:
        check_replaceable(layer, Conv2d)
        for name in ("in_channels", "out_channels", *_GEOMETRY, "data_format", "_window"):
            setattr(self, name, getattr(layer, name))
        super()._adopt(layer, config, quant_dtype)

    @public("Conv2D")
    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if state.precision:  # which casts only what is stored, and these are computed
            weight = convert(weight, dtype_of(x))
            bias = None if bias is None else convert(bias, dtype_of(x))
        return convolve(x, weight, bias, self._window, self.group)

    def extend_repr(self) -> str:
        names = "in_channels", "out_channels", *_GEOMETRY, "has_bias"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class Conv2dQuant(ConvQuant):
    """conv(x, fake_quant(weight)) + bias."""

    @public("Conv2dQuant")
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
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        self._adopt(conv, quant_config, quant_dtype)

    @classmethod
    @public("Conv2dQuant")
    def from_float(
        cls,
        conv: Conv2d,
        *,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> Self:
        """One with the layer's settings and its very parameters."""
        self = cls._blank()
        self._adopt(conv, quant_config, quant_dtype)
        return self

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._convolve(x, self.fake_quant_weight(self.weight), self.bias)


class Conv2dBnWithoutFoldQuant(ConvQuant):
    """batchnorm(conv(x, fake_quant(weight)) + bias)."""

    batchnorm: Cell

    @public("Conv2dBnWithoutFoldQuant")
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
        eps: float = 1e-5,
        momentum: float = 0.997,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        self._adopt(conv, quant_config, quant_dtype)
        self.batchnorm = BatchNorm2d(out_channels, eps, momentum)

    @classmethod
    @public("Conv2dBnWithoutFoldQuant")
    def from_float(
        cls,
        conv: Conv2d,
        batchnorm: Cell,
        *,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> Self:
        """One with the convolution's settings and its very parameters, which holds `batchnorm`."""
        if not isinstance(batchnorm, Cell):
            raise DTypeError(f"needs a Cell as 'batchnorm', got {type(batchnorm).__name__}")
        self = cls._blank()
        self._adopt(conv, quant_config, quant_dtype)
        self.batchnorm = batchnorm
        return self

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self.batchnorm(self._convolve(x, self.fake_quant_weight(self.weight), self.bias))


class DenseQuant(_Weighted):
    """activation(x @ fake_quant(weight).T + bias)."""

    @public("DenseQuant")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        activation: Activation = None,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias, activation)
        self._adopt(dense, quant_config, quant_dtype)

    @classmethod
    @public("DenseQuant")
    def from_float(
        cls,
        dense: Dense | Linear,
        *,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> Self:
        """One with the layer's activation and its very parameters."""
        self = cls._blank()
        self._adopt(dense, quant_config, quant_dtype)
        return self

    def _adopt(self, layer: Any, config: QuantConfig, quant_dtype: QuantDtype | None) -> None:
        check_replaceable(layer, Dense, Linear)
        super()._adopt(layer, config, quant_dtype)
        self.out_channels, self.in_channels = self.weight.shape
        self.activation = layer.activation if isinstance(layer, Dense) else None
        self.activation_flag = self.activation is not None

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        y = F.dense(x, self.fake_quant_weight(self.weight), self.bias)
        return y if self.activation is None else converted(self.activation)(y)

    def extend_repr(self) -> str:
        sizes = f"in_channels={self.in_channels}, out_channels={self.out_channels}"
        return f"{sizes}, has_bias={self.has_bias}"
