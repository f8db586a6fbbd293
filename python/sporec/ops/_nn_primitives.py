"""Primitives for activations, convolution and pooling."""

from typing import Any

from sporec._tape import public
from sporec.common.dtype import int32, int64
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, choice, integers
from sporec.ops._convolution import convolve
from sporec.ops._operands import tensor
from sporec.ops._pooling import avg_pool, max_pool, max_pool_with_argmax
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive
from sporec.ops._windows import Window
from sporec_dialects import ShapeError


@primitive("GeLU", "Gelu")
class GeLU(Primitive):
    def __call__(self, x: Tensor) -> Tensor:
        return F.gelu(x, "tanh")


@primitive("Softmax")
class Softmax(Primitive):
    def __init__(self, axis: Sizes = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return F.softmax(x, self.axis)


@primitive("LogSoftmax")
class LogSoftmax(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self.axis)


@primitive("Conv2D")
class Conv2D(Primitive):
    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        mode: int = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        choice(mode, "mode", (1,))
        self.out_channel, self.group, self.format = out_channel, group, data_format
        self._window = Window.of(kernel_size, stride, pad_mode, pad, dilation)

    @public("Conv2D")
    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        if tensor(weight).shape[:1] != (self.out_channel,):
            raise ShapeError(f"needs {self.out_channel} filters, got {weight._type}")
        return convolve(x, weight, None, self._window, self.group, self.format)


class _Pool(Primitive):
    def __init__(
        self,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:
        self._window, self.format = Window.of(kernel_size, strides, pad_mode), data_format


@primitive("MaxPool")
class MaxPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return max_pool(x, self._window, self.format)


@primitive("AvgPool")
class AvgPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return avg_pool(x, self._window, self.format)


@primitive("MaxPoolWithArgmax")
class MaxPoolWithArgmax(_Pool):
    """The int32 indices count within a sample: (c * H + h) * W + w."""

    @public("MaxPoolWithArgmax")
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        choice(self.format, "data_format", ("NCHW",))
        pooled, indices = max_pool_with_argmax(x, self._window, self.format, per_sample=True)
        return pooled, F.cast(indices, int32)


@primitive("MaxPoolWithArgmaxV2")
class MaxPoolWithArgmaxV2(Primitive):
    """The indices count within a channel: h * W + w."""

    @public("MaxPoolWithArgmaxV2")
    def __init__(
        self,
        kernel_size: Sizes,
        strides: Sizes | None = None,
        pads: Sizes = 0,
        dilation: Sizes = (1, 1),
        ceil_mode: bool = False,
        argmax_type: Any = int64,
    ) -> None:
        choice(argmax_type, "argmax_type", (int32, int64))
        if len(widths := integers(pads, "pads")) == 4:
            raise ShapeError(f"needs one or two widths for 'pads', got {pads}")
        strides = kernel_size if strides is None else strides
        self._window = Window.of(kernel_size, strides, "pad", widths, dilation)
        self.ceil_mode, self.argmax_type = ceil_mode, argmax_type

    @public("MaxPoolWithArgmaxV2")
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        pooled, indices = max_pool_with_argmax(x, self._window, "NCHW", self.ceil_mode)
        return pooled, F.cast(indices, self.argmax_type)
