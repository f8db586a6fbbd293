"""Pooling."""

from typing import Any

import numpy as np

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, positive
from sporec.ops._arithmetic import add, div, mul
from sporec.ops._logic import equal, isnan, logical_or, where
from sporec.ops._operands import Operand, convert, dtype_of, spread, widened
from sporec.ops._shapes import reshape
from sporec.ops._spellings import op
from sporec.ops._windows import Window, channels_last, in_format
from sporec_dialects import Literal, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I32, I64, DType, Ints


def _padding(window: Window, x: Tensor, ceil_mode: bool) -> tuple[Ints, Ints]:
    widths = window.low + window.high
    if any(2 * width > size for width, size in zip(widths, window.sizes * 2, strict=True)):
        raise ShapeError(f"needs 'padding' of at most half of {window.sizes}, got {window.low}")
    return window.padding(x.shape[1:3], ceil_mode)


@public("MaxPool")
def max_pool(x: Tensor, window: Window, data_format: str, ceil_mode: bool = False) -> Tensor:
    x = channels_last(x, data_format)
    low, high = _padding(window, x, ceil_mode)
    y = apply(core.MaxPool(window.strides, window.dilations, low, high, window.sizes), x)
    return in_format(y, data_format)


@public("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Tensor, window: Window, data_format: str, ceil_mode: bool = False, per_sample: bool = False
) -> tuple[Tensor, Tensor]:
    """Also where each maximum first is: h * W + w, or `per_sample` (c * H + h) * W + w."""
    pooled, x = max_pool(x, window, data_format, ceil_mode), channels_last(x, data_format)
    low, high = _padding(window, x, ceil_mode)
    windows = core.Windows(window.sizes, window.strides, window.dilations)

    def seen(image: Tensor, fill: int) -> Tensor:
        pad = core.Pad((0, *low, 0), (0, *high, 0), (0,) * 4, Literal.splat(fill, dtype_of(image)))
        return apply(windows, apply(pad, image))

    # Padding has a position past the last, so that it loses any tie.
    area = x.shape[1] * x.shape[2]
    flat = apply(core.Iota(0, (area,), I32 if area < 2**31 else I64))
    positions = seen(spread(reshape(flat, x.shape[1:3]), (1, 2), x.shape), area)
    values = seen(x, 0)
    largest = spread(channels_last(pooled, data_format), (0, 1, 2, 5), values.shape)
    wins = logical_or(equal(values, largest), isnan(values))
    first = convert(apply(core.Reduce("min", windows.tap_axes), where(wins, positions, area)), I64)
    if per_sample:
        first = add(first, mul(apply(core.Iota(3, first.shape, I64)), area))
    return pooled, in_format(first, data_format)


def _counts(window: Window, first: Ints, end: Ints, positions: Ints, dtype: DType) -> Operand:
    """How many elements of each window lie in [first, end) of the padded image."""
    counts = []
    for axis in range(2):
        starts = np.arange(positions[axis]) * window.strides[axis]
        ends = np.minimum(starts + window.sizes[axis], end[axis])
        counts.append(ends - np.maximum(starts, first[axis]))
    table = np.outer(*counts)
    if table.min() == table.max():
        return int(table.max())
    return Tensor(table[..., None].astype(dtype))


@public("AvgPool")
def avg_pool(
    x: Tensor,
    window: Window,
    data_format: str,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    dtype, x = dtype_of(x), widened(channels_last(x, data_format))
    low, high = _padding(window, x, ceil_mode)
    first, end = low, (low[0] + x.shape[1], low[1] + x.shape[2])
    if count_include_pad and window.pad_mode == "pad":  # what "same" adds never counts
        first, end = (0, 0), (end[0] + window.high[0], end[1] + window.high[1])
    if any(low + high):
        x = apply(core.Pad((0, *low, 0), (0, *high, 0), (0,) * 4, Literal.splat(0, dtype_of(x))), x)
    windows = core.Windows(window.sizes, window.strides, window.dilations)
    total = apply(core.Reduce("sum", windows.tap_axes), apply(windows, x))
    if divisor_override is None:
        divisor = _counts(window, first, end, total.shape[1:3], dtype_of(x))
    else:
        divisor = positive(divisor_override, "divisor_override")
    return in_format(convert(div(total, divisor), dtype), data_format)


@op()
def max_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    stride = kernel_size if stride is None else stride
    pool = max_pool_with_argmax if return_indices else max_pool
    return pool(x, Window.of(kernel_size, stride, "pad", padding, dilation), "NCHW", ceil_mode)


@op()
def avg_pool2d(
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    window = Window.of(kernel_size, stride, "pad", padding)
    return avg_pool(input_x, window, "NCHW", ceil_mode, count_include_pad, divisor_override or None)
