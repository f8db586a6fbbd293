"""Normalization over a batch or a layer."""

import math

from sporec._importing.onnx.model import dtype_for
from sporec._importing.onnx.rules import Fixed, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._normalization import by_channel, moments
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._reductions import restored
from sporec.ops._windows import Window
from sporec_dialects.tensors import F64


@rule("BatchNormalization")
def _batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Fixed,
    variance: Fixed,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    wide, old = widened(F.expand_dims(x, 1) if x.ndim == 1 else x), (mean, variance)
    if training_mode:
        mean, variance = moments(wide, (0, *range(2, x.ndim)))
    factor = widened(scale) / F.sqrt(widened(variance) + epsilon)
    y = convert(F.reshape(by_channel(wide, 1, mean, factor, bias), x.shape), dtype_of(x))
    pairs = zip(old, (mean, variance), strict=True) if training_mode else ()
    return y, *(convert(a * momentum + b * (1 - momentum), dtype_of(a)) for a, b in pairs)


@rule("LayerNormalization")
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, ...]:
    first, stash = axis_of(axis, x.ndim), dtype_for(stash_type)
    axes, wide = tuple(range(first, x.ndim)), convert(x, F64) if stash == F64 else widened(x)
    mean, variance = moments(wide, axes)
    factor = F.rsqrt(variance + epsilon)
    y = (wide - restored(mean, axes, x)) * restored(factor, axes, x) * scale
    kept = x.shape[:first] + (1,) * len(axes)
    statistics = (F.reshape(convert(each, stash), kept) for each in (mean, factor))
    return convert(y if bias is None else y + bias, dtype_of(x)), *statistics


@rule("InstanceNormalization")
def _instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@rule("LpNormalization")
def _lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = F.vector_norm(wide := widened(x), p, axis, True)
    return convert(wide / F.where(norm == 0, 1, norm), dtype_of(x))


@rule("LRN")
def _lrn(
    x: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1, size: int
) -> Tensor:
    squares = F.reshape(F.square(wide := widened(x)), (*x.shape[:2], math.prod(x.shape[2:])))
    total = F.reshape(F.sum(Window.of(1, size, 1, "same").seen(squares), 2), x.shape)
    return convert(wide * (total * (alpha / size) + bias) ** -beta, dtype_of(x))
