"""Convolution and its transpose."""

from collections.abc import Sequence
from typing import Any, Literal

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops import operations
from sporec.ops._arguments import PositiveInt, PositiveSizes, Sizes, Widths, integers, positive
from sporec.ops._primitive import Prepared
from sporec.ops._regions import merged, moved
from sporec.ops._shapes import expand_dims, swapaxes
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import Window, any_batch, check_rank, export_ranks, padded, per_axis
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import Ints


def _operands(x: Tensor, weight: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    """In the dialect's layouts. The weight has that of the image, with filters for the batch."""
    image, filters = window.channels_last(x), window.channels_last(weight)
    if filters.shape[1:-1] != window.sizes:
        raise ShapeError(f"needs a weight of size {window.sizes}, got {weight._type}")
    if x.dtype != weight.dtype:
        raise DTypeError(f"needs one dtype, got {x._type} and a weight of {weight._type}")
    return image, moved(filters, 0, x.ndim - 1)


def _biased(y: Tensor, bias: Tensor | None, window: Window) -> Tensor:
    if bias is not None and bias.shape != y.shape[-1:]:
        raise ShapeError(f"needs {y.shape[-1]} biases, got {bias._type}")
    return window.in_format(y if bias is None else y + bias)


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int) -> Tensor:
    image, filters = _operands(x, weight, window)
    channels = filters.shape[-2] * positive(groups, "group")
    if image.shape[-1] != channels:
        raise ShapeError(f"needs {channels} input channels, got {image.shape[-1]} in {x._type}")
    conv = core.Conv(window.strides, window.dilations, *window.padding(image.shape[1:-1]), groups)
    return _biased(apply(conv, image, filters), bias, window)


def _spread_over(
    image: Tensor, filters: Tensor, window: Window, groups: int, space: Ints
) -> Tensor:
    """The transpose of the convolution of an image of size `space`."""
    shape = (image.shape[0], *space, filters.shape[-2] * positive(groups, "group"))
    geometry = window.strides, window.dilations, *window.padding(space), groups
    return apply(core.ConvInputGrad(*geometry, shape), image, filters)


def _input_gradient(
    dout: Tensor, weight: Tensor, input_size: Sequence[int], window: Window, groups: int
) -> Tensor:
    shape = integers(input_size, "input_size")
    space = shape[2:] if window.channel_axis == 1 else shape[1:-1]
    y = _spread_over(*_operands(dout, weight, window), window, groups, space)
    if (y := window.in_format(y)).shape != shape:
        raise ShapeError(f"cannot make {list(shape)} of {dout._type} and {weight._type}")
    return y


def extra_output(output_padding: Sizes, window: Window) -> Ints:
    extra = per_axis(output_padding, "output_padding", window.rank, least=0)
    if any(extra) and window.pad_mode != "pad":
        raise ShapeError("takes 'output_padding' only when 'pad_mode' is 'pad'")
    return extra


def convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    window: Window,
    groups: int,
    output_padding: Sizes = 0,
) -> Tensor:
    image, filters = _operands(x, weight, window)
    extra = extra_output(output_padding, window)
    axes = list(zip(image.shape[1:-1], window.strides, extra, strict=True))
    strided, covered = tuple(n * stride for n, stride, _ in axes), window.covered(image.shape[1:-1])
    space = {
        "same": strided,
        "valid": tuple(map(max, strided, covered)),
        "pad": tuple(map(int.__add__, covered, extra)),
    }[window.pad_mode]
    # Each whole stride of extra output makes room for one more input, which is zero.
    image = padded(image, (0,) * window.rank, tuple(more // stride for _, stride, more in axes))
    return _biased(_spread_over(image, filters, window, groups, space), bias, window)


def conv(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    check_rank(weight, rank)
    window = Window.of(rank, weight.shape[2:], stride, pad_mode, padding, dilation)
    return convolve(input, weight, bias, window, groups)


export_ranks(conv, 1, 2, 3)


@op()
def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Any:
    check_rank(weight, 2)
    window = Window.of(2, weight.shape[2:], stride, "pad", padding, dilation)
    return any_batch(convolve_transposed, 2, input, weight, bias, window, groups, output_padding)


@op()
def conv3d_transpose(
    inputs: Tensor,
    weight: Tensor,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    group: int = 1,
    output_padding: Sizes = 0,
) -> Tensor:
    check_rank(weight, 3)
    window = Window.of(3, weight.shape[2:], stride, pad_mode, padding, dilation)
    return convolve_transposed(inputs, weight, None, window, group, output_padding)


def _primitive(rank: int, usual_format: str) -> None:
    name = f"Conv{rank}D"

    class Convolution(Prepared):
        @public(name)
        def __init__(
            self,
            out_channel: int,
            kernel_size: Sizes,
            mode: Literal[1] = 1,
            pad_mode: str = "valid",
            pad: Sizes = 0,
            stride: Sizes = 1,
            dilation: Sizes = 1,
            group: int = 1,
            data_format: str = usual_format,
        ) -> None:
            self.out_channel = positive(out_channel, "out_channel")
            self.group = positive(group, "group")
            geometry = kernel_size, stride, pad_mode, pad, dilation
            self._window = Window.of(rank, *geometry, data_format=data_format)

        @public(name)
        def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
            if weight.shape[:1] != (self.out_channel,):
                raise ShapeError(f"needs {self.out_channel} filters, got {weight._type}")
            return convolve(x, weight, None, self._window, self.group)

    Convolution.__name__ = Convolution.__qualname__ = name
    Convolution.__module__ = operations.__name__  # for `pickle`
    primitive(name)(Convolution)


_primitive(2, "NCHW")
_primitive(3, "NCDHW")


@primitive("Conv2DTranspose", "Conv2DBackpropInput")
class Conv2DTranspose(Prepared):
    """`pad_list` is the widths of the padding, whatever the mode."""

    @public("Conv2DTranspose")
    def __init__(
        self,
        out_channel: int,
        kernel_size: Sizes,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        pad_list: Sequence[int] | None = None,
        mode: Literal[1] = 1,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        data_format: str = "NCHW",
    ) -> None:
        self.out_channel = positive(out_channel, "out_channel")
        self.group = positive(group, "group")
        if pad_list is not None and any(pad_list):
            pad_mode, pad = "pad", pad_list
        self._window = Window.of(
            2, kernel_size, stride, pad_mode, pad, dilation, False, data_format
        )

    @public("Conv2DTranspose")
    def __call__(self, dout: Tensor, weight: Tensor, input_size: Sequence[int]) -> Tensor:
        return _input_gradient(dout, weight, input_size, self._window, self.group)


@primitive("Conv3DTranspose")
class Conv3DTranspose(Prepared):
    @public("Conv3DTranspose")
    def __init__(
        self,
        in_channel: int,
        out_channel: int,
        kernel_size: Sizes,
        mode: Literal[1] = 1,
        pad_mode: str = "valid",
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        group: int = 1,
        output_padding: Sizes = 0,
        data_format: Literal["NCDHW"] = "NCDHW",
    ) -> None:
        self.in_channel = positive(in_channel, "in_channel")
        self.out_channel = positive(out_channel, "out_channel")
        self.group, self.output_padding = positive(group, "group"), output_padding
        self._window = Window.of(3, kernel_size, stride, pad_mode, pad, dilation)

    @public("Conv3DTranspose")
    def __call__(self, dout: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return convolve_transposed(
            dout, weight, bias, self._window, self.group, self.output_padding
        )


@primitive("Conv3DBackpropInput")
def _conv3d_backprop_input(
    weight: Tensor,
    dout: Tensor,
    input_size: Sequence[int],
    *,
    out_channel: PositiveInt,
    kernel_size: PositiveSizes,
    mode: Literal[1] = 1,
    pad_mode: str = "valid",
    pad: Widths = 0,
    stride: PositiveSizes = 1,
    dilation: PositiveSizes = 1,
    group: PositiveInt = 1,
    data_format: Literal["NCDHW"] = "NCDHW",
) -> Tensor:
    if weight.shape[:1] != (out_channel,):
        raise ShapeError(f"needs {out_channel} filters, got {weight._type}")
    window = Window.of(3, kernel_size, stride, pad_mode, pad, dilation)
    return _input_gradient(dout, weight, input_size, window, group)


@primitive("DepthwiseConv2dNative")
def _depthwise(
    x: Tensor,
    weight: Tensor,
    *,
    channel_multiplier: int,
    kernel_size: PositiveSizes,
    mode: Literal[3] = 3,
    pad_mode: str = "valid",
    pad: Widths = 0,
    stride: PositiveSizes = 1,
    dilation: PositiveSizes = 1,
    group: Literal[1] = 1,
) -> Tensor:
    """The weight is [multiplier, C, height, width]."""
    if weight.ndim != 4 or weight.shape[0] != channel_multiplier:
        raise ShapeError(f"needs {channel_multiplier} filters for a channel, got {weight._type}")
    filters = expand_dims(merged(swapaxes(weight, 0, 1), 0, 2), 1)
    window = Window.of(2, kernel_size, stride, pad_mode, pad, dilation)
    return convolve(x, filters, None, window, weight.shape[1])
