"""Convolution and pooling, of a batch or of one sample."""

from typing import Any, Literal

from sporec.common.tensor import Tensor
from sporec.mint._spellings import op
from sporec.ops import _pooling as pooling
from sporec.ops._arguments import Sizes
from sporec.ops._convolution import convolve
from sporec.ops._windows import Window, any_batch, check_rank
from sporec_dialects import ShapeError

Padding = Sizes | Literal["same", "valid"]


def window_of(
    rank: int, kernel_size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
) -> Window:
    mode, widths = (padding, 0) if isinstance(padding, str) else ("pad", padding)
    window = Window.of(rank, kernel_size, stride, mode, widths, dilation)
    if mode == "same" and max(window.strides) > 1:
        raise ShapeError(f"needs a stride of 1 for the padding 'same', got {stride}")
    return window


@op
def conv(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Any:
    check_rank(weight, rank)
    window = window_of(rank, weight.shape[2:], stride, padding, dilation)
    return any_batch(convolve, rank, input, weight, bias, window, groups)


@op
def avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    window = Window.of(rank, kernel_size, stride, "pad", padding, 1, ceil_mode)
    return any_batch(pooling.averages, rank, input, window, count_include_pad, divisor_override)


@op
def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    window = Window.of(2, kernel_size, stride, "pad", padding, dilation, ceil_mode)
    pool = pooling.max_pool_with_argmax if return_indices else pooling.max_pool
    return any_batch(pool, 2, input, window)
