"""Losses of scores for classes."""

from typing import Literal

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._activations import log_softmax, logsigmoid, relu, rounded_once
from sporec.ops._arguments import Probability, within
from sporec.ops._arithmetic import exp, log
from sporec.ops._creation import marks, ones_like
from sporec.ops._cumulative import cumsum
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._losses import Reduction, check_same_shape, reduced
from sporec.ops._operands import convert, dtype_of, fitted, real, spread
from sporec.ops._reductions import mean, reduce
from sporec.ops._regions import in_range, integer_indices
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import FLOATS, I32

_TINY = 1e-12  # keeps the logarithm of a probability finite


def _class_axis(scores: Tensor) -> int:
    if not scores.ndim:
        raise ShapeError(f"needs an axis of classes, got {scores._type}")
    return min(scores.ndim - 1, 1)


def _hot(labels: Tensor, scores: Tensor, axis: int) -> Tensor:
    """Marks each label's score."""
    if labels.shape != (expected := scores.shape[:axis] + scores.shape[axis + 1 :]):
        raise ShapeError(f"needs labels of shape {list(expected)}, got {labels._type}")
    return marks(labels, scores.shape[axis], axis)


def _checked(labels: Tensor, classes: int) -> Tensor:
    return convert(in_range(labels, classes, " got a class label"), I32)


def picked(scores: Tensor, labels: Tensor, axis: int) -> Tensor:
    """Each label's score. A label that is no class raises an IndexError."""
    hot = _hot(_checked(labels, scores.shape[axis]), scores, axis)
    return reduce("sum", where(hot, scores, 0), axis)


def _weighted(scores: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return scores
    axis = _class_axis(scores)
    if weight.shape != (classes := scores.shape[axis],):
        raise ShapeError(f"needs a weight for each of {classes} classes, got {weight._type}")
    return scores * spread(convert(weight, dtype_of(scores)), (axis,), scores.shape)


def _smoothed(score: Tensor, scores: Tensor, smoothing: float) -> Tensor:
    within("[0, 1]", label_smoothing=smoothing)
    if not smoothing:
        return score
    return score * (1 - smoothing) + mean(scores, _class_axis(scores)) * smoothing


def _likelihood(
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The negative log-likelihood, and the total weight of the labels that count."""
    axis, scores = _class_axis(scores), _weighted(scores, weight)
    if target.ndim == scores.ndim and target.shape[axis] == 1:
        target = target.squeeze(axis)
    counted = integer_indices(target) != ignore_index
    labels = where(counted, target, 0)
    losses = where(counted, -_smoothed(picked(scores, labels, axis), scores, smoothing), 0)
    shares = (
        ones_like(losses)
        if weight is None
        else picked(_weighted(ones_like(scores), weight), labels, axis)
    )
    total = reduced(where(counted, shares, 0), "sum")
    loss = reduced(losses, "sum") / total if reduction == "mean" else reduced(losses, reduction)
    return loss, total


@op()
@rounded_once
def nll_loss(
    inputs: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    return _likelihood(inputs, target, weight, ignore_index, reduction, label_smoothing)[0]


@primitive("NLLLoss")
def _nll_loss(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor,
    *,
    reduction: Reduction = "mean",
    ignore_index: int = -100,
) -> tuple[Tensor, Tensor]:
    loss, total = _likelihood(real(logits), labels, stop_gradient(weight), ignore_index, reduction)
    return convert(loss, dtype_of(logits)), convert(total, dtype_of(weight))


@op()
@rounded_once
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: Probability = 0.0,
) -> Tensor:
    """Targets are class indices if they are integers, and probabilities otherwise."""
    axis = _class_axis(input)
    scores = log_softmax(input, axis)
    if dtype_of(target) not in FLOATS:
        return nll_loss(scores, target, weight, ignore_index, reduction, label_smoothing)
    check_same_shape(input, target)
    scores = _weighted(scores, weight)
    score = reduce("sum", scores * target, axis)
    return reduced(-_smoothed(score, scores, label_smoothing), reduction)


def _row_scores(logits: Tensor) -> Tensor:
    if logits.ndim != 2:
        raise ShapeError(f"needs logits of shape [batch, classes], got {logits._type}")
    return log_softmax(real(logits))


@public("SoftmaxCrossEntropyWithLogits")
@rounded_once
def softmax_cross_entropy(
    logits: Tensor, labels: Tensor, sparse: bool = False, reduction: Reduction = "none"
) -> Tensor:
    """Labels are class indices if `sparse`, and constant probabilities otherwise.

    Unless the losses are averaged, an index that is no class has the loss 0, and so can pad.
    """
    scores = _row_scores(logits)
    if sparse and reduction == "mean":
        return -mean(picked(scores, labels, 1))
    if sparse:
        return reduced(-reduce("sum", where(_hot(labels, scores, 1), scores, 0), 1), reduction)
    check_same_shape(logits, labels)
    labels, log_total = stop_gradient(real(labels)), mean(logits - scores, 1)
    # This zero makes the gradient softmax - labels, as MindSpore's is, whatever the labels' sum.
    zero = (1 - labels.sum(1)) * (log_total - stop_gradient(log_total))
    return reduced(zero - reduce("sum", scores * labels, 1), reduction)


@primitive("SoftmaxCrossEntropyWithLogits")
def _softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient."""
    loss = softmax_cross_entropy(logits, labels)
    return loss, stop_gradient(convert(exp(_row_scores(logits)) - labels, dtype_of(logits)))


@primitive("SparseSoftmaxCrossEntropyWithLogits")
@rounded_once
def _sparse_cross_entropy(logits: Tensor, labels: Tensor, *, is_grad: bool = False) -> Tensor:
    """The mean loss, or its gradient."""
    if not is_grad:
        return softmax_cross_entropy(logits, labels, True, "mean")
    scores = _row_scores(logits)
    return (exp(scores) - _hot(_checked(labels, scores.shape[1]), scores, 1)) / scores.shape[0]


@primitive("SparseSoftmaxCrossEntropyWithLogitsV2")
def _sparse_cross_entropies(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient."""
    hot = _hot(_checked(labels, _row_scores(logits).shape[1]), logits, 1)
    return _softmax_cross_entropy(logits, convert(hot, dtype_of(logits)))


def _scaled(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else losses * fitted(weight, dtype_of(losses), losses.shape)


@op("BinaryCrossEntropy", attributes=["reduction"])
@rounded_once
def binary_cross_entropy(
    logits: Tensor, labels: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """Despite their name, the `logits` are probabilities. The weight gets no gradient."""
    check_same_shape(logits, labels)
    labels, weight = real(labels), stop_gradient(weight)
    losses = -labels * log(logits + _TINY) - (1 - labels) * log(1 - logits + _TINY)
    return reduced(_scaled(losses, weight), reduction)


@op("BCEWithLogitsLoss", attributes=["reduction"])
@rounded_once
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    check_same_shape(input, target)
    target = convert(target, dtype_of(input))
    hits = _scaled(target * logsigmoid(input), pos_weight)
    return reduced(_scaled(-hits - (1 - target) * logsigmoid(-input), weight), reduction)


@primitive("SigmoidCrossEntropyWithLogits")
def _sigmoid_cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, stop_gradient(label), reduction="none")


@op()
@rounded_once
def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return reduced(mean(losses, -1), reduction)


@op()
@rounded_once
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: Literal[1, 2] = 1,
    margin: float = 1,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    if input.ndim != 2:
        raise ShapeError(f"needs scores of shape [batch, classes], got {input._type}")
    target = _checked(target, input.shape[1])
    gaps = relu(margin - picked(input, target, 1).expand_dims(1) + input) ** p
    losses = mean(where(_hot(target, input, 1), 0, gaps), 1)
    if weight is not None:
        losses = losses * picked(_weighted(ones_like(input), weight), target, 1)
    return reduced(losses, reduction)


@primitive("MultiMarginLoss")
def _multi_margin_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    p: Literal[1, 2] = 1,
    margin: float = 1.0,
    reduction: Reduction = "mean",
) -> Tensor:
    return multi_margin_loss(x, target, p, margin, weight, reduction)


@primitive("MultilabelMarginLoss")
def _multilabel_margin_loss(
    x: Tensor, target: Tensor, *, reduction: Reduction = "mean"
) -> tuple[Tensor, Tensor]:
    """The loss, and which classes are targets. A row's targets end at its first negative one."""
    check_same_shape(x, target)
    if x.ndim not in (1, 2):
        raise ShapeError(f"needs one or two axes, got {x._type}")
    scores, classes, listed = real(x), x.shape[-1], cumsum(target < 0, -1) == 0
    hot = marks(_checked(where(listed, target, 0), classes), classes, x.ndim)
    is_target = (hot & listed.expand_dims(-1)).any(-2)
    pairs = is_target.expand_dims(-1) & ~is_target.expand_dims(-2)
    gaps = relu(1 - scores.expand_dims(-1) + scores.expand_dims(-2))
    loss = reduced(reduce("sum", where(pairs, gaps, 0), (-2, -1)) / classes, reduction)
    return convert(loss, dtype_of(x)), convert(is_target, I32)


@op()
def multilabel_margin_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    return _multilabel_margin_loss(input, target, reduction=reduction)[0]
