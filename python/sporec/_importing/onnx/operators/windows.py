"""Convolution and pooling."""

import math

import numpy as np

from sporec._importing.onnx.rules import Ints, choice, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._convolution import convolve, convolve_transposed
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._pooling import maxima, means, places_of
from sporec.ops._scatters import at_elements
from sporec.ops._windows import Window
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64

Sizes = tuple[int, ...]


def window_of(
    space: Sizes | None,
    sizes: Sizes,
    auto_pad: str = "NOTSET",
    pads: Sizes = (),
    strides: Sizes = (),
    dilations: Sizes = (),
    ceil_mode: int = 0,
) -> Window:
    """The image's `space` may be unknown, unless the padding is SAME_LOWER."""
    choice(auto_pad, "auto_pad", ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    choice(rank := len(sizes), "a rank", (1, 2, 3))
    if auto_pad.startswith("SAME"):
        window = Window.of(rank, sizes, strides or 1, "same", 0, dilations or 1)
        if space is None:
            return window
        low, high = window.padding(space)[:: 1 if auto_pad == "SAME_UPPER" else -1]
        return window._replace(pad_mode="pad", low=low, high=high)
    pads = pads if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
    widths = [width for pair in zip(pads[:rank], pads[rank:], strict=True) for width in pair]
    return Window.of(rank, sizes, strides or 1, "pad", widths, dilations or 1, rounds_up)


@rule("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape or w.shape[2:], auto_pad, pads, strides, dilations)
    return convolve(x, w, b, window, group)


@rule("ConvTranspose")
def _conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    sizes, space, is_same = kernel_shape or w.shape[2:], x.shape[2:], auto_pad.startswith("SAME")
    if not (output_shape or is_same):
        window = window_of(None, sizes, auto_pad, pads, strides, dilations)
        return convolve_transposed(x, w, b, window, group, output_padding or 0)
    window = window_of(None, sizes, "VALID", (), strides, dilations)
    wanted = output_shape[-len(space) :] or np.multiply(space, window.strides)
    surplus = np.add(window.covered(space), output_padding or 0) - wanted
    total, lacking = surplus.clip(0), (-surplus).clip(0)
    low = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    window = window._replace(low=tuple(low.tolist()), high=tuple((total - low).tolist()))
    return convolve_transposed(x, w, b, window, group, (lacking + (output_padding or 0)).tolist())


@rule("MaxPool")
def _max_pool(
    x: Tensor,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    kernel_shape: Sizes,
    pads: Sizes = (),
    storage_order: int = 0,
    strides: Sizes = (),
    outputs: int,
) -> Tensor | tuple[Tensor, Tensor]:
    """A position counts through the whole tensor."""
    space = x.shape[2:]
    window = window_of(space, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    pooled = maxima(x, window)
    if outputs == 1:
        return pooled
    places = places_of(pooled, x, window)
    if storage_order:
        places = F.gather(
            Tensor(np.arange(math.prod(space)).reshape(space[::-1]).T.ravel()), places, 0
        )
    channels = apply(core.Iota(0, (math.prod(x.shape[:2]),), I64))
    return pooled, places + F.reshape(channels, x.shape[:2] + (1,) * len(space)) * math.prod(space)


@rule("MaxUnpool")
def _max_unpool(
    x: Tensor,
    places: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Sizes,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    space = window_of(None, kernel_shape, "NOTSET", pads, strides).covered(x.shape[2:])
    if (output_shape or x.shape[:2] + space) != (shape := x.shape[:2] + space):
        # The standard's reference and ONNX Runtime put the maxima in different places.
        raise ValueError(f"sporec does not support an output_shape other than {list(shape)}")
    zeros = F.zeros(math.prod(shape), x.dtype)
    return F.reshape(at_elements("set", zeros, F.ravel(places), F.ravel(x), 0), shape)


@rule("AveragePool")
def _average_pool(
    x: Tensor,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    kernel_shape: Sizes,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    overhangs = window.padding(x.shape[2:]) != (window.low, window.high)
    if count_include_pad and overhangs and window.spans != window.sizes:
        # The standard's reference counts the overhang then, and ONNX Runtime does not.
        raise ValueError("sporec does not support dilations with ceil_mode and count_include_pad")
    return means(x, window, bool(count_include_pad))


@rule("LpPool")
def _lp_pool(
    x: Tensor,
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sizes = (),
    kernel_shape: Sizes,
    p: int = 2,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    return convert(means(F.abs(widened(x)) ** p, window, False, 1) ** (1 / p), dtype_of(x))


@rule("GlobalLpPool")
def _global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return F.vector_norm(x, p, tuple(range(2, x.ndim)), True)


@rule("Col2Im")
def _col2im(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    choice(len(image_shape), "a rank", (2,))
    window = window_of(None, block_shape, "NOTSET", pads, strides, dilations)
    return F.fold(x, image_shape, block_shape, window.dilations, window.widths, window.strides)
