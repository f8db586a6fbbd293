"""Gradient primitives of the ops that work channel by channel or normalize."""

from typing import Literal

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._normalization import moments
from sporec.ops._operands import (
    convert,
    dtype_of,
    spread,
    widened,
)
from sporec.ops._private.namespace import Namespace
from sporec.ops._reductions import reduce, restored
from sporec_dialects import ShapeError
from sporec_dialects.tensors import Ints

Format = Literal["NCHW", "NHWC", "NCDHW"]

_primitive = Namespace(globals()).primitive


def _other_axes(x: Tensor, data_format: Format) -> tuple[int, Ints]:
    """The axis of the channels, and the rest."""
    if x.ndim < 2:
        raise ShapeError(f"needs a batch and channels, got {x._type}")
    channels = x.ndim - 1 if data_format == "NHWC" else 1
    return channels, tuple(axis for axis in range(x.ndim) if axis != channels)


@_primitive("BiasAddGrad")
def _bias_add(dy: Tensor, *, data_format: Format = "NCHW") -> Tensor:
    return reduce("sum", dy, _other_axes(dy, data_format)[1])


def _moving_with(x: Tensor, axes: Ints, *saved: Tensor) -> list[Tensor]:
    """A saved mean and variance, with the derivatives that they have as functions of x."""
    own = (restored(moment, axes, x) for moment in moments(widened(x), axes))
    pairs = zip(saved, own, strict=True)
    return [F.stop_gradient(old) + (new - F.stop_gradient(new)) for old, new in pairs]


def _through_moments(dy: Tensor, standard: Tensor, axes: Ints) -> Tensor:
    """What is left of a standardized tensor's cotangent, once its mean and variance move too."""
    return dy - F.mean(dy, axes, True) - standard * F.mean(dy * standard, axes, True)


@_primitive("BatchNormGrad")
def batch_norm_grad(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    reserve: Tensor,
    *,
    is_training: bool = False,
    epsilon: float = 1e-5,
    data_format: Format = "NCHW",
) -> tuple[Tensor, ...]:
    """`reserve` is a device's scratch space, which holds nothing that is needed here."""
    channels, axes = _other_axes(x, data_format)
    gain, mean, variance = (spread(v, (channels,), x.shape) for v in (scale, mean, variance))
    saved = mean, variance
    mean, variance = _moving_with(x, axes, *saved) if is_training else F.stop_gradient(saved)
    dy, factor = widened(dy), F.rsqrt(widened(variance) + epsilon)
    standard = (widened(x) - mean) * factor
    dx = (_through_moments(dy, standard, axes) if is_training else dy) * gain * factor
    sums = (convert(F.sum(term, axes), dtype_of(scale)) for term in (dy * standard, dy))
    return convert(dx, dtype_of(x)), *sums


@_primitive("LayerNormGrad")
def layer_norm_grad(
    x: Tensor,
    dy: Tensor,
    variance: Tensor,
    mean: Tensor,
    gamma: Tensor,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
) -> tuple[Tensor, ...]:
    """It has no attribute for the forward op's epsilon, and so takes MindSpore's constant."""
    axes = tuple(range(axis_of(begin_norm_axis, x.ndim), x.ndim))
    mean, variance = _moving_with(x, axes, mean, variance)
    dy, factor = widened(dy), F.rsqrt(variance + 1e-12)
    standard = (widened(x) - mean) * factor
    dx = _through_moments(dy * gamma, standard, axes) * factor
    leading = tuple(range(axis_of(begin_params_axis, x.ndim)))
    sums = (F.sum(term, leading) if leading else term for term in (dy * standard, dy))
    return convert(dx, dtype_of(x)), *(convert(total, dtype_of(gamma)) for total in sums)
