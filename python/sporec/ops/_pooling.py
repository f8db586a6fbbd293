"""Pooling over a window that slides."""

import functools
import math
from typing import Annotated, Any, Literal

import numpy as np

from sporec._tape import apply, public
from sporec.common.dtype import Type, int32, int64
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Count, PositiveSizes, Sizes, Widths, choice, integers, positive
from sporec.ops._arithmetic import pow
from sporec.ops._logic import isnan, where
from sporec.ops._operands import Operand, convert, dtype_of, floating, spread, widened
from sporec.ops._primitive import Prepared
from sporec.ops._reductions import reduce, restored, root
from sporec.ops._shapes import reshape
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import Window, any_batch, export_ranks
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I32, I64, INTEGERS, DType, Ints


def _checked(window: Window) -> Window:
    widths = window.low + window.high
    if any(2 * width > size for width, size in zip(widths, window.sizes * 2, strict=True)):
        raise ShapeError(f"needs 'padding' of at most half of {window.sizes}, got {window.low}")
    return window


@public("MaxPool")
def max_pool(x: Tensor, window: Window) -> Tensor:
    return maxima(x, _checked(window))


def maxima(x: Tensor, window: Window) -> Tensor:
    x = window.channels_last(x)
    geometry = window.strides, window.dilations, *window.padding(x.shape[1:-1])
    return window.in_format(apply(core.MaxPool(*geometry, window.sizes), x))


def first_at(largest: Tensor, values: Tensor, positions: Tensor, axes: Ints, end: int) -> Tensor:
    """The least of the positions, which lie up to `end`, at which a maximum over `axes` is."""
    wins = (values == restored(largest, axes, values)) | isnan(values)
    return convert(reduce("min", where(wins, positions, end), axes), I64)


@public("MaxPoolWithArgmax")
def max_pool_with_argmax(x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
    pooled = max_pool(x, window)
    return pooled, places_of(pooled, x, window)


def places_of(pooled: Tensor, x: Tensor, window: Window) -> Tensor:
    """Where each maximum first is in its channel: h * W + w."""
    x = window.channels_last(x)
    area = math.prod(space := x.shape[1:-1])
    flat = reshape(apply(core.Iota(0, (area,), I32 if area < 2**31 else I64)), space)
    # Padding has a position past the last, so that it loses any tie.
    positions = window.seen(spread(flat, range(1, x.ndim - 1), x.shape), area)
    largest = window.channels_last(pooled)
    first = first_at(largest, window.seen(x), positions, window.view.tap_axes, area)
    return window.in_format(first)


def _counts(window: Window, space: Ints, positions: Ints, with_pad: bool, dtype: DType) -> Operand:
    """How many elements each window has. What `ceil_mode` adds never counts."""
    # MindSpore counts what "same" adds only in three dimensions.
    counts, with_pad = [], with_pad and (window.pad_mode == "pad" or window.rank == 3)
    for axis, (low, high) in enumerate(
        zip(*window._replace(ceil_mode=False).padding(space), strict=True)
    ):
        first, end = -low * with_pad, space[axis] + high * with_pad
        starts = np.arange(positions[axis]) * window.strides[axis] - low
        taps = starts[:, None] + np.arange(window.sizes[axis]) * window.dilations[axis]
        counts.append(((taps >= first) & (taps < end)).sum(1))
    table = functools.reduce(np.multiply.outer, counts)
    return (
        int(table.max()) if table.min() == table.max() else Tensor(table[..., None].astype(dtype))
    )


@public("AvgPool")
def averages(
    x: Tensor, window: Window, count_include_pad: bool = True, divisor_override: int | None = None
) -> Tensor:
    return means(x, _checked(window), count_include_pad, divisor_override)


def summable(x: Tensor) -> Tensor:
    """In a dtype that holds the sum of a window."""
    dtype = dtype_of(x)
    return convert(x, I64) if dtype in INTEGERS and dtype.itemsize < I64.itemsize else widened(x)


def means(
    x: Tensor, window: Window, count_include_pad: bool, divisor_override: int | None = None
) -> Tensor:
    image = summable(window.channels_last(x))
    total = reduce("sum", window.seen(image), window.view.tap_axes)
    if divisor_override is None:
        sizes = image.shape[1:-1], total.shape[1:-1]
        divisor = _counts(window, *sizes, count_include_pad, dtype_of(image))
    else:
        divisor = positive(divisor_override, "divisor_override")
    return window.in_format(convert(total / divisor, dtype_of(x)))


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
    window = Window.of(2, kernel_size, stride, "pad", padding, dilation, ceil_mode)
    return (max_pool_with_argmax if return_indices else max_pool)(x, window)


@op()
def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    window = Window.of(3, kernel_size, stride, "pad", padding, dilation, ceil_mode)
    return (max_pool_with_argmax if return_indices else max_pool)(x, window)


@public("AvgPool")
def avg_pool(
    rank: int,
    input_x: Tensor,
    kernel_size: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
) -> Tensor:
    window = Window.of(rank, kernel_size, stride, "pad", padding, 1, ceil_mode)
    return averages(input_x, window, count_include_pad, divisor_override or None)


@public("LPPool")
def lp_pool(
    rank: int,
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """A window that `ceil_mode` cuts short is scaled up to a whole one."""
    if norm_type == 0:
        raise ShapeError("needs a 'norm_type' other than 0")
    window = Window.of(rank, kernel_size, stride, "pad", 0, 1, ceil_mode)
    powers = pow(widened(convert(x, floating(dtype_of(x)))), norm_type)
    mean = any_batch(averages, rank, powers, window)
    return convert(root(mean * math.prod(window.sizes), norm_type), dtype_of(x))


export_ranks(avg_pool, 1, 2, 3)
export_ranks(lp_pool, 1, 2)


class _Pool(Prepared):
    @public("Pool")
    def __init__(
        self,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "valid",
        data_format: str = "NCHW",
    ) -> None:
        choice(pad_mode.lower(), "pad_mode", ("same", "valid"))
        self._window = Window.of(2, kernel_size, strides, pad_mode, data_format=data_format)


@primitive("MaxPool")
class MaxPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return max_pool(x, self._window)


@primitive("AvgPool")
class AvgPool(_Pool):
    def __call__(self, x: Tensor) -> Tensor:
        return averages(x, self._window)


@primitive("MaxPoolWithArgmax")
class MaxPoolWithArgmax(_Pool):
    """The int32 indices count within a sample: (c * H + h) * W + w."""

    @public("MaxPoolWithArgmax")
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self._window.channel_axis != 1:
            raise ShapeError("needs the 'data_format' NCHW")
        pooled, first = max_pool_with_argmax(x, self._window)
        channels = apply(core.Iota(1, first.shape, I64))
        return pooled, convert(first + channels * math.prod(x.shape[2:]), I32)


def _indexed(x: Tensor, window: Window, argmax_type: Type) -> tuple[Tensor, Tensor]:
    choice(argmax_type, "argmax_type", (int32, int64))
    pooled, first = max_pool_with_argmax(x, window)
    return pooled, convert(first, I32 if argmax_type == int32 else I64)


@primitive("MaxPoolWithArgmaxV2")
def _max_pool_with_argmax_v2(
    x: Tensor,
    *,
    kernel_size: PositiveSizes,
    strides: Annotated[Sizes | None, "[1, inf)"] = None,
    pads: Widths = 0,
    dilation: PositiveSizes = (1, 1),
    ceil_mode: bool = False,
    argmax_type: Type = int64,
) -> tuple[Tensor, Tensor]:
    if len(integers(pads, "pads")) > 2:
        raise ShapeError(f"needs one or two widths for 'pads', got {pads}")
    window = Window.of(2, kernel_size, strides, "pad", pads, dilation, ceil_mode)
    return _indexed(x, window, argmax_type)


@primitive("MaxPool3DWithArgmax")
def _max_pool3d_with_argmax(
    x: Tensor,
    *,
    ksize: PositiveSizes,
    strides: PositiveSizes,
    pads: Widths,
    dilation: PositiveSizes = (1, 1, 1),
    ceil_mode: bool = False,
    data_format: Literal["NCDHW"] = "NCDHW",
    argmax_type: Type = int64,
) -> tuple[Tensor, Tensor]:
    return _indexed(x, Window.of(3, ksize, strides, "pad", pads, dilation, ceil_mode), argmax_type)


@primitive("MaxPool3D")
def _max_pool3d(
    x: Tensor,
    *,
    kernel_size: PositiveSizes = 1,
    strides: PositiveSizes = 1,
    pad_mode: str = "valid",
    pad_list: Widths = 0,
    ceil_mode: bool | None = None,
    data_format: Literal["NCDHW"] = "NCDHW",
) -> Tensor:
    if ceil_mode is not None and pad_mode.lower() != "pad":
        raise ShapeError("takes 'ceil_mode' only when 'pad_mode' is 'pad'")
    return max_pool(x, Window.of(3, kernel_size, strides, pad_mode, pad_list, 1, bool(ceil_mode)))


@primitive("AvgPool3D")
def _avg_pool3d(
    x: Tensor,
    *,
    kernel_size: PositiveSizes = 1,
    strides: PositiveSizes = 1,
    pad_mode: str = "valid",
    pad: Widths = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Count = 0,
    data_format: Literal["NCDHW"] = "NCDHW",
) -> Tensor:
    window = Window.of(3, kernel_size, strides, pad_mode, pad, 1, ceil_mode)
    return averages(x, window, count_include_pad, divisor_override or None)
