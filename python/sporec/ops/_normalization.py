"""Normalization over a batch, a layer, groups of channels or neighbouring channels."""

import math
from typing import Literal

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Count, Sizes, axis_of, integers, positive, within
from sporec.ops._arithmetic import pow, rsqrt, sqrt
from sporec.ops._effects import assign, stop_gradient
from sporec.ops._operands import convert, dtype_of, real, spread, widened
from sporec.ops._reductions import reduce, restored
from sporec.ops._shapes import reshape
from sporec.ops._spellings import op, primitive
from sporec.ops._windows import Window
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, Ints


def _mean(x: Tensor, axes: Ints) -> Tensor:
    return reduce("sum", x, axes) / math.prod(x.shape[axis] for axis in axes)


def moments(x: Tensor, axes: Ints) -> tuple[Tensor, Tensor]:
    return _mean(x, axes), apply(core.Variance(axes), x)


def _standardized(x: Tensor, first: int, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Over the axes from `first`. Also their mean and variance."""
    axes = tuple(range(first, x.ndim))
    mean, variance = moments(x, axes)
    y = (x - restored(mean, axes, x)) * restored(rsqrt(variance + eps), axes, x)
    return y, mean, variance


def _along(parameter: Tensor, axes: range, x: Tensor) -> Tensor:
    if not axes or axes.start < 0 or parameter.shape != x.shape[axes.start : axes.stop]:
        raise ShapeError(f"cannot apply a parameter of {parameter._type} to {x._type}")
    return spread(convert(parameter, dtype_of(x)), axes, x.shape)


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, axes: range) -> Tensor:
    y = y if weight is None else y * _along(weight, axes, y)
    return y if bias is None else y + _along(bias, axes, y)


def _kept(statistic: Tensor, x: Tensor) -> Tensor:
    """A statistic of the last axes of x as a result, which has its rank and no gradient."""
    return reshape(
        convert(stop_gradient(statistic), F32), (statistic.shape + (1,) * x.ndim)[: x.ndim]
    )


@op()
def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    shape = integers(normalized_shape, "normalized_shape")
    if not shape or input.shape[-len(shape) :] != shape:
        raise ShapeError(f"needs an input that ends in {list(shape)}, got {input._type}")
    axes = range(input.ndim - len(shape), input.ndim)
    y, _, _ = _standardized(real(input), axes.start, eps)
    return convert(_affine(y, weight, bias, axes), dtype_of(input))


@primitive("LayerNorm")
def layer_norm_with_moments(
    input_x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-7,
) -> tuple[Tensor, Tensor, Tensor]:
    rank = input_x.ndim
    y, mean, variance = _standardized(real(input_x), axis_of(begin_norm_axis, rank), epsilon)
    y = _affine(y, gamma, beta, range(axis_of(begin_params_axis, rank), rank))
    return convert(y, dtype_of(input_x)), _kept(mean, y), _kept(variance, y)


@op("RmsNorm", attributes=["epsilon"])
def rms_norm(x: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Over the last axes, which gamma has. Also the reciprocal of the root mean square."""
    wide, axes = real(x), range(x.ndim - gamma.ndim, x.ndim)
    weight = _along(gamma, axes, wide)
    scale = rsqrt(_mean(wide * wide, tuple(axes)) + epsilon)
    return convert(wide * restored(scale, tuple(axes), x) * weight, dtype_of(x)), _kept(scale, x)


@op()
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if input.ndim < 2 or input.shape[1] % positive(num_groups, "num_groups"):
        raise ShapeError(f"cannot split the channels of {input._type} in {num_groups} groups")
    batch, channels, *space = input.shape
    grouped = reshape(real(input), (batch, num_groups, channels // num_groups, *space))
    y = reshape(_standardized(grouped, 2, eps)[0], input.shape)
    return convert(_affine(y, weight, bias, range(1, 2)), dtype_of(input))


def track(
    running: tuple[Tensor, Tensor], mean: Tensor, variance: Tensor, count: int, momentum: float
) -> None:
    """Moves a running mean and variance towards those of `count` elements, without their bias."""
    for old, new in zip(running, (mean, variance * (count / max(count - 1, 1))), strict=True):
        moved = old * (1 - momentum) + new * momentum
        assign(old, convert(stop_gradient(moved), dtype_of(old)))


def by_channel(x: Tensor, axis: int, mean: Tensor, factor: Tensor, bias: Tensor) -> Tensor:
    axes = range(axis, axis + 1)
    return _affine(x - _along(mean, axes, x), factor, bias, axes)


@primitive("BatchNorm")
def batch_norm_with_moments(
    input_x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> tuple[Tensor, ...]:
    """The result, and then twice the mean and the variance that gave it."""
    within("[0, 1]", momentum=momentum)
    x, axis = real(input_x), 1 if data_format == "NCHW" else input_x.ndim - 1
    running = mean, variance
    for given in (scale, bias, *running):
        if x.ndim < 2 or given.shape != x.shape[axis : axis + 1]:
            raise ShapeError(f"needs an input of {given.size} channels, got {input_x._type}")
    if is_training and x.size:  # an empty batch has no statistics
        mean, variance = moments(x, tuple(a for a in range(x.ndim) if a != axis))
        track(running, mean, variance, x.size // max(x.shape[axis], 1), momentum)
    else:
        mean, variance = stop_gradient((widened(mean), widened(variance)))
    y = by_channel(x, axis, mean, scale / sqrt(variance + epsilon), bias)
    return convert(y, dtype_of(input_x)), *stop_gradient((mean, variance) * 2)


@op()
def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of [N, C, ...]. `momentum` is the weight of the new batch."""
    state = weight, bias, running_mean, running_var
    return batch_norm_with_moments(
        input_x, *state, is_training=training, epsilon=eps, momentum=momentum
    )[0]


@op("LRN", attributes=["depth_radius", "bias", "alpha", "beta", "norm_region"])
def lrn(
    x: Tensor,
    depth_radius: Count = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: Literal["ACROSS_CHANNELS"] = "ACROSS_CHANNELS",
) -> Tensor:
    if x.ndim != 4:
        raise ShapeError(f"needs a 4-dimensional input, got {x._type}")
    wide, window = real(x), Window.of(1, 2 * depth_radius + 1, 1, "same")
    squares = reshape(wide * wide, (*x.shape[:2], math.prod(x.shape[2:])))
    total = reshape(reduce("sum", window.seen(squares), 2), x.shape)
    return convert(wide * pow(total * alpha + bias, -beta), dtype_of(x))
