"""Convolution."""

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, positive
from sporec.ops._arithmetic import add
from sporec.ops._operands import tensor
from sporec.ops._shapes import transpose
from sporec.ops._spellings import op
from sporec.ops._windows import Window, channels_last, in_format
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core


@public("Conv2D")
def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, data_format: str
) -> Tensor:
    """The weight has the layout of the image, with output channels for the batch."""
    given, x = tensor(x)._type, channels_last(x, data_format)
    order = (2, 3, 1, 0) if data_format == "NCHW" else (1, 2, 3, 0)
    if tensor(weight).ndim != 4 or tuple(weight.shape[a] for a in order[:2]) != window.sizes:
        raise ShapeError(f"needs a 4-dimensional weight of size {window.sizes}, got {weight._type}")
    channels = weight.shape[order[2]] * positive(groups, "group")
    if x.shape[3] != channels:
        raise ShapeError(f"needs {channels} input channels, got {x.shape[3]} in {given}")
    if x.dtype != weight.dtype:
        raise DTypeError(f"needs one dtype, got {given} and a weight of {weight._type}")
    low, high = window.padding(x.shape[1:3])
    op = core.Conv(window.strides, window.dilations, low, high, groups)
    y = apply(op, x, transpose(weight, order))
    if bias is not None:
        if tensor(bias).shape != weight.shape[:1]:
            raise ShapeError(f"needs {weight.shape[0]} biases, got {bias._type}")
        y = add(y, bias)
    return in_format(y, data_format)


@op()
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    pad_mode: str = "valid",
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    if tensor(weight).ndim != 4:
        raise ShapeError(f"needs a 4-dimensional weight, got {weight._type}")
    window = Window.of(weight.shape[2:], stride, pad_mode, padding, dilation)
    return convolve(input, weight, bias, window, groups, "NCHW")
