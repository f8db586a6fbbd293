"""The functions behind the layers."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from sporec import _lacking
from sporec.common.dtype import int64
from sporec.common.tensor import Tensor
from sporec.mint import _arrays
from sporec.mint._spellings import borrowed, defined_in, op
from sporec.mint.nn import _activations, _losses, _windows
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec.ops._operands import widened
from sporec.ops._resizing import Mode, Scales, target
from sporec.ops._windows import check_rank
from sporec_dialects import ShapeError

_AS_IN_OPS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d
    adaptive_max_pool2d conv_transpose2d cosine_embedding_loss cross_entropy embedding fold gelu
    grid_sample group_norm hardshrink hardsigmoid hardswish l1_loss layer_norm logsigmoid
    max_unpool2d mish mse_loss nll_loss pixel_shuffle prelu relu selu sigmoid soft_margin_loss
    softplus softshrink tanh unfold
"""
_gathered = borrowed(_AS_IN_OPS, linear="dense")
_gathered |= {"flatten": _arrays.flatten, "max_pool2d": _windows.max_pool2d}
_gathered |= {name: getattr(m, name) for m in (_activations, _losses) for name in m.__all__}
_gathered |= {
    f"{function.__name__}{rank}d": functools.partial(function, rank)
    for function in (_windows.conv, _windows.avg_pool)
    for rank in (1, 2, 3)
}
globals().update(_gathered)


@op
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
) -> Tensor:
    """Its bicubic kernel is that of `grid_sample`, and not that of `ops.interpolate`."""
    if mode != "bicubic":
        return F.interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor)
    check_rank(input, 2)
    sizes, scales = target(input, size, scale_factor)
    extents = (
        sizes if recompute_scale_factor or not scales else np.multiply(input.shape[2:], scales)
    )
    rows, columns = (
        np.linspace(-1, 1, count) if align_corners else (2 * np.arange(count) + 1) / extent - 1
        for count, extent in zip(sizes, extents, strict=True)
    )
    x = widened(input)
    grid = Tensor(np.stack(np.meshgrid(columns, rows), -1), x.dtype)
    grids = F.broadcast_to(grid, (len(x), *grid.shape))
    return F.grid_sample(x, grids, mode, "border", bool(align_corners)).astype(input.dtype)


upsample = interpolate


@op
def pad(
    input: Tensor,
    pad: Sequence[int],
    mode: Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: float | None = None,
) -> Tensor:
    return F.pad(input, pad, mode, value or None)


@op
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Without `num_classes`, the largest index decides the shape."""
    depth = int(F.amax(tensor)) + 1 if num_classes == -1 else num_classes
    return F.one_hot(tensor, depth).astype(int64)


@op
def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    return input / F.vector_norm(input, p, dim, True).clamp(eps)


@op
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training and (running_mean is None or running_var is None):
        raise ShapeError("needs the running mean and variance, unless it is training")
    neutral = (running_mean, F.zeros), (running_var, F.ones), (weight, F.ones), (bias, F.zeros)
    state = [make(input.shape[1:2]) if given is None else given for given, make in neutral]
    return F.batch_norm(input, *state, training, momentum, eps)


__all__ = list(_gathered)
__all__ += list(defined_in(globals()))
__getattr__ = _lacking.in_module(__name__)
