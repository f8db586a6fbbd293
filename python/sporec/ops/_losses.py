"""Losses that compare values or distances, and how any loss is reduced."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._activations import rounded_once, softplus
from sporec.ops._arguments import PositiveFloat, within
from sporec.ops._arithmetic import abs, clamp, exp, log, maximum, minimum, square
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._norms import vector_norm
from sporec.ops._operands import in_floats, real
from sporec.ops._reductions import mean, reduce
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError

Reduction = Literal["none", "mean", "sum"]


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return mean(losses) if reduction == "mean" else reduce("sum", losses, None)


def check_same_shape(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.shape != first.shape:
            raise ShapeError(f"needs tensors of one shape, got {first._type} and {other._type}")


@op()
@in_floats
def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    return reduced(square(input - target), reduction)


@op()
def l1_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    return reduced(abs(input - target), reduction)


def _huber(error: Tensor, delta: float) -> Tensor:
    return where(abs(error) < delta, square(error) / 2, (abs(error) - delta / 2) * delta)


@op()
@in_floats
def huber_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    within("(0, inf)", delta=delta)
    return reduced(_huber(input - target, delta), reduction)


@op("SmoothL1Loss", attributes=["beta", "reduction"])
@rounded_once
def smooth_l1_loss(
    input: Tensor, target: Tensor, beta: float = 1.0, reduction: Reduction = "none"
) -> Tensor:
    within("[0, inf)", beta=beta)
    check_same_shape(input, target)
    return reduced(_huber(input - target, beta) / beta if beta else abs(input - target), reduction)


@op("KLDivLoss", attributes=["reduction"])
@rounded_once
def kl_div(
    logits: Tensor, labels: Tensor, reduction: Reduction | Literal["batchmean"] = "mean"
) -> Tensor:
    """`logits` are the logarithms of probabilities, and `labels` constant probabilities."""
    check_same_shape(logits, labels)
    labels = stop_gradient(real(labels))
    counts = labels > 0
    losses = labels * (log(where(counts, labels, 1)) - where(counts, logits, 0))
    if reduction == "batchmean":
        return reduced(losses, "sum") / math.prod(logits.shape[:1])
    return reduced(losses, reduction)


@public("PoissonNLLLoss")
@in_floats
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    eps: float = 1e-8,
    reduction: Reduction = "mean",
) -> Tensor:
    """If `full`, it adds Stirling's approximation of log(target!)."""
    losses = exp(input) - target * input if log_input else input - target * log(input + eps)
    if full:
        count = maximum(target, 1)
        stirling = count * log(count) - count + log(count * 2 * math.pi) / 2
        losses = losses + where(target > 1, stirling, 0)
    return reduced(losses, reduction)


@op()
@in_floats
def gaussian_nll_loss(
    x: Tensor,
    target: Tensor,
    var: Tensor,
    full: bool = False,
    eps: PositiveFloat = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    """A `var` that lacks the last axis of `x` holds one variance for each row."""
    var = maximum(var, eps)
    if var.ndim and var.shape == x.shape[:-1]:
        var = var.expand_dims(-1)
    losses = (log(var) + square(x - target) / var) / 2
    return reduced(losses + math.log(2 * math.pi) / 2 if full else losses, reduction)


@op("SoftMarginLoss", attributes=["reduction"])
@rounded_once
def soft_margin_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    check_same_shape(input, target)
    return reduced(softplus(-input * target), reduction)


@op()
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """A pair on the margin keeps its gradient, so that equal scores move apart."""
    check_same_shape(input1, input2, target)
    return reduced(clamp(margin - target * (input1 - input2), 0), reduction)


def _paired(target: Tensor, alike: Tensor, apart: Tensor) -> Tensor:
    """A target of 1 marks a pair that is alike, and -1 one that should lie apart."""
    check_same_shape(target, alike)
    return where(target > 0, alike, where(target < 0, maximum(apart, 0), 0))


@op()
@rounded_once
def hinge_embedding_loss(
    inputs: Tensor, targets: Tensor, margin: float = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    return reduced(_paired(targets, inputs, margin - inputs), reduction)


@op()
@rounded_once
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: Annotated[float, "[-1, 1]"] = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    check_same_shape(input1, input2)
    norms = vector_norm(input1, 2, 1) * vector_norm(real(input2), 2, 1)
    cosine = (input1 * input2).sum(1) / where(norms == 0, 1, norms)
    return reduced(_paired(target, 1 - cosine, cosine - margin), reduction)


def triplet_losses(
    distance: Callable[[Tensor, Tensor], Tensor],
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float | Tensor,
    swap: bool,
) -> Tensor:
    """With `swap`, the positive stands in for the anchor where it is nearer to the negative."""
    if not anchor.ndim == positive.ndim == negative.ndim > 0:
        given = ", ".join(str(x._type) for x in (anchor, positive, negative))
        raise ShapeError(f"needs tensors with equally many axes, and at least one, got {given}")
    apart = distance(anchor, negative)
    if swap:
        apart = minimum(apart, distance(positive, negative))
    return maximum(distance(anchor, positive) - apart + margin, 0)


@op()
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float | Tensor = 1.0,
    p: int = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> Tensor:
    def distance(a: Tensor, b: Tensor) -> Tensor:
        return vector_norm(a - b + eps, p, min(a.ndim - 1, 1))

    return reduced(triplet_losses(distance, anchor, positive, negative, margin, swap), reduction)


@primitive("TripletMarginLoss")
def _triplet_margin_loss(
    x: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: Tensor,
    *,
    p: int = 2,
    swap: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    return triplet_margin_loss(x, positive, negative, margin, p, eps, swap, reduction)
