"""Losses, which name their operands `input` and `target`."""

from typing import Literal

from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in, op
from sporec.ops import functional as F
from sporec.ops._losses import Reduction, reduced


@op
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    return F.binary_cross_entropy(input, target, weight, reduction)


@op
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    return F.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


@op
def smooth_l1_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    errors = input - target  # which broadcasts
    return F.smooth_l1_loss(errors, F.zeros_like(errors), beta, reduction)


@op
def kl_div(
    input: Tensor,
    target: Tensor,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """Unlike `ops.kl_div`, it broadcasts, and the target gets a gradient."""
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * (F.where(target == 0, 1, target).log() - input)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)


__all__ = list(defined_in(globals()))
