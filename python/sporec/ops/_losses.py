"""Loss functions.

Compiled code cannot raise, so a class index that is out of range makes the loss NaN.
"""

import math

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._activations import log_softmax
from sporec.ops._arguments import choice
from sporec.ops._arithmetic import abs, add, div, mul, neg, square, sub
from sporec.ops._creation import marks, ones_like
from sporec.ops._logic import greater_equal, less, logical_and, not_equal, where
from sporec.ops._operands import convert, dtype_of, spread, tensor, widened
from sporec.ops._reductions import mean, reduce
from sporec.ops._spellings import op
from sporec_dialects import ShapeError
from sporec_dialects.tensors import FLOATS

REDUCTIONS = ("none", "mean", "sum")


def reduced(losses: Tensor, reduction: str) -> Tensor:
    choice(reduction, "reduction", REDUCTIONS)
    if reduction == "none":
        return losses
    return mean(losses) if reduction == "mean" else reduce("sum", losses, None)


@op()
def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return reduced(square(sub(tensor(input), tensor(target))), reduction)


@op()
def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    return reduced(abs(sub(tensor(input), tensor(target))), reduction)


def _picked(scores: Tensor, labels: Tensor, axis: int) -> Tensor:
    classes, expected = scores.shape[axis], scores.shape[:axis] + scores.shape[axis + 1 :]
    if tensor(labels).shape != expected:
        raise ShapeError(f"needs labels of shape {list(expected)}, got {labels._type}")
    score = reduce("sum", where(marks(labels, classes, axis), scores, 0), axis)
    return where(logical_and(greater_equal(labels, 0), less(labels, classes)), score, math.nan)


@public("SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy(logits: Tensor, labels: Tensor, sparse: bool) -> Tensor:
    """The loss of each row."""
    if tensor(logits).ndim != 2:
        raise ShapeError(f"needs logits of shape [batch, classes], got {logits._type}")
    scores = log_softmax(widened(logits))
    if sparse:
        score = _picked(scores, labels, 1)
    elif tensor(labels)._type == logits._type:
        score = reduce("sum", mul(scores, labels), 1)
    else:
        raise ShapeError(f"needs labels of {logits._type} unless sparse, got {labels._type}")
    return convert(neg(score), dtype_of(logits))


@op()
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    if not 0 <= label_smoothing <= 1:
        raise ShapeError(f"needs 'label_smoothing' in [0, 1], got {label_smoothing}")
    if tensor(input).ndim == 0:
        raise ShapeError(f"needs an axis of classes, got {input._type}")
    axis = min(input.ndim - 1, 1)
    classes, scores = input.shape[axis], log_softmax(widened(input), axis)
    if weight is not None:
        if tensor(weight).shape != (classes,):
            raise ShapeError(f"needs a weight for each of {classes} classes, got {weight._type}")
        weight = spread(convert(weight, dtype_of(scores)), (axis,), input.shape)
        scores = mul(scores, weight)

    def smoothed(score: Tensor) -> Tensor:
        if label_smoothing:
            score = add(mul(score, 1 - label_smoothing), mul(mean(scores, axis), label_smoothing))
        return neg(score)

    if dtype_of(target) in FLOATS:
        if target.shape != input.shape:
            raise ShapeError(
                f"needs probabilities of shape {list(input.shape)}, got {target._type}"
            )
        loss = reduced(smoothed(reduce("sum", mul(scores, target), axis)), reduction)
        return convert(loss, dtype_of(input))
    counted = not_equal(target, ignore_index)
    losses = where(counted, smoothed(_picked(scores, target, axis)), 0)
    if reduction != "mean":
        return convert(reduced(losses, reduction), dtype_of(input))
    shares = ones_like(losses) if weight is None else _picked(weight, target, axis)
    loss = div(reduced(losses, "sum"), reduced(where(counted, shares, 0), "sum"))
    return convert(loss, dtype_of(input))
