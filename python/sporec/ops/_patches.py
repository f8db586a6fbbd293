"""Ops that lay out the windows of an image, or add them back together."""

import math
from collections.abc import Sequence

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveSizes, Sizes, Widths, choice
from sporec.ops._operands import tensor
from sporec.ops._regions import merged, moved, window
from sporec.ops._shapes import reshape, transpose
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import Window, any_batch, check_rank, per_axis
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import TensorType


@primitive("Im2Col")
def _im2col(
    x: Tensor,
    *,
    ksizes: PositiveSizes,
    strides: PositiveSizes = 1,
    dilations: PositiveSizes = 1,
    pads: Widths = 0,
) -> Tensor:
    """[N, C, H, W] to [N, C, taps, positions]."""
    sliding = Window.of(2, ksizes, strides, "pad", pads, dilations)
    seen = transpose(sliding.seen(sliding.channels_last(x)), (0, 5, 3, 4, 1, 2))
    return merged(merged(seen, 4, 2), 2, 2)


@op(method=True)
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    columns = _im2col(input, ksizes=kernel_size, strides=stride, dilations=dilation, pads=padding)
    return merged(columns, 1, 2)


@op(method=True)
def col2im(
    input_x: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes,
    padding_value: Sizes,
    stride: Sizes,
) -> Tensor:
    """[N, C, taps, positions] to [N, C, H, W], adding what overlaps."""
    check_rank(input_x, 2)
    sliding = Window.of(2, kernel_size, stride, "pad", padding_value, dilation)
    (batch, channels), space = input_x.shape[:2], per_axis(output_size, "output_size", 2)
    shape = (batch, *map(sum, zip(sliding.low, space, sliding.high, strict=True)), channels)
    positions = sliding.view.infer(TensorType(shape, input_x._type.dtype)).shape[1:3]
    if input_x.shape[2:] != (wanted := (math.prod(sliding.sizes), math.prod(positions))):
        raise ShapeError(f"needs {wanted[1]} windows of {wanted[0]} elements, got {input_x._type}")
    seen = reshape(input_x, (batch, channels, *sliding.sizes, *positions))
    overlap = core.OverlapAdd(sliding.sizes, sliding.strides, sliding.dilations, shape)
    total = sliding.in_format(apply(overlap, transpose(seen, (0, 4, 5, 2, 3, 1))))
    inside = (range(low, low + size) for low, size in zip(sliding.low, space, strict=True))
    return window(total, [range(batch), range(channels), *inside])


@primitive("Col2Im")
def _col2im(
    x: Tensor,
    output_size: Sizes,
    *,
    kernel_size: PositiveSizes,
    dilation: PositiveSizes = 1,
    padding: Widths = 0,
    stride: PositiveSizes = 1,
) -> Tensor:
    return col2im(x, output_size, kernel_size, dilation, padding, stride)


@op(method=True)
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    if tensor(input).ndim == 2:
        return any_batch(fold, 1, input, output_size, kernel_size, dilation, padding, stride)
    check_rank(input, 1)
    (batch, rows, count), taps = input.shape, math.prod(per_axis(kernel_size, "kernel_size", 2))
    columns = reshape(input, (batch, rows // taps, taps, count))
    return col2im(columns, output_size, kernel_size, dilation, padding, stride)


def _patches(x: Tensor, sliding: Window) -> Tensor:
    """Each window becomes channels, tap by tap."""
    choice(sliding.pad_mode, "padding", ("same", "valid"))
    seen = sliding.seen(sliding.channels_last(x))
    return moved(merged(seen, x.ndim - 1, x.ndim - 1), x.ndim - 1, 1)


@primitive("ExtractImagePatches")
def image_patches(
    input_x: Tensor,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str = "valid",
) -> Tensor:
    return _patches(input_x, Window.of(2, ksizes, strides, padding, 0, rates))


@primitive("ExtractVolumePatches")
def _volume_patches(
    x: Tensor, *, kernel_size: PositiveSizes, strides: PositiveSizes, padding: str
) -> Tensor:
    return _patches(x, Window.of(3, kernel_size, strides, padding))
