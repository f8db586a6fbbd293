"""Loss functions as cells."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._capture import converted
from sporec._tape import public
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec.nn._activations import get_activation
from sporec.nn._functions import layer_class, layers_in
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._activations import rounded_once
from sporec.ops._arguments import PositiveFloat, PositiveInt, choice, within
from sporec.ops._classification import picked, softmax_cross_entropy
from sporec.ops._ctc import Lengths
from sporec.ops._losses import (
    Reduction,
    check_same_shape,
    poisson_nll_loss,
    reduced,
    triplet_losses,
)
from sporec.ops._operands import Operand, convert, dtype_of, in_floats, widened
from sporec.ops._reductions import power, root
from sporec_dialects import ShapeError


class LossBase(Cell):
    """A subclass passes its elementwise loss through `get_loss`."""

    @public("Loss")
    def __init__(self, reduction: Reduction | None = "mean") -> None:
        super().__init__()
        self.reduction = reduction or "none"
        self.reduce_mean, self.reduce_sum = P.ReduceMean(), P.ReduceSum()
        self.mul, self.cast = P.Mul(), P.Cast()

    def get_axis(self, x: Tensor) -> tuple[int, ...]:
        return tuple(range(x.ndim))

    def get_loss(self, x: Tensor, weights: Operand = 1.0) -> Tensor:
        return convert(reduced(widened(x) * weights, self.reduction), dtype_of(x))


def _loss(
    name: str, function: Callable[..., Tensor], settings: str, inputs: str = "logits labels"
) -> type[Cell]:
    return layer_class(name, function, settings, LossBase, inputs)


@public("RMSELoss")
@in_floats
def _rmse_loss(logits: Tensor, label: Tensor) -> Tensor:
    return root(F.mse_loss(logits, label))


@public("CTCLoss")
def _ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths | int,
    target_lengths: Lengths | int,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`log_probs` may lack the axis of the batch."""
    lengths = [Tensor(each).reshape(-1) for each in (input_lengths, target_lengths)]
    if is_single := log_probs.ndim == 2:
        log_probs, targets = log_probs.expand_dims(1), targets.reshape(1, -1)
    loss, _ = F.ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)
    return loss.reshape(()) if is_single else loss


@public("DiceLoss")
@in_floats
def _dice_loss(logits: Tensor, label: Tensor, smooth: PositiveFloat = 1e-5) -> Tensor:
    check_same_shape(logits, label)
    return 1 - 2 * (logits * label).sum() / ((logits * logits + label * label).sum() + smooth)


@public("FocalLoss")
@rounded_once
def _focal_loss(
    logits: Tensor,
    labels: Tensor,
    weight: Tensor | None = None,
    gamma: float = 2.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """Along their second axis, the labels have one index or a probability for each class."""
    if not 2 <= logits.ndim <= 4 or labels.ndim != logits.ndim or logits.shape[1] < 2:
        raise ShapeError(f"cannot compare the logits {logits._type} with {labels._type}")
    logits, labels = (x.reshape(*x.shape[:2], -1) for x in (logits, labels))
    scores = F.log_softmax(logits, 1)
    shares = F.ones_like(scores) * (1 if weight is None else weight.reshape(-1, 1))
    if labels.shape[1] == 1:  # picked first, since another class may be masked with -inf
        scores, shares = (picked(x, labels.squeeze(1).astype(int32), 1) for x in (scores, shares))
    else:
        check_same_shape(logits, labels)
        shares = shares * labels
    return reduced((-power(1 - F.exp(scores), gamma) * scores * shares).mean(-1), reduction)


BCELoss = _loss("BCELoss", F.binary_cross_entropy, "weight reduction")
BCEWithLogitsLoss = _loss(
    "BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, "reduction weight pos_weight"
)
CTCLoss = _loss("CTCLoss", _ctc_loss, "blank reduction zero_infinity")
CosineEmbeddingLoss = _loss(
    "CosineEmbeddingLoss", F.cosine_embedding_loss, "margin reduction", "logits_x1 logits_x2 labels"
)
CrossEntropyLoss = _loss(
    "CrossEntropyLoss", F.cross_entropy, "weight ignore_index reduction label_smoothing"
)
DiceLoss = _loss("DiceLoss", _dice_loss, "smooth")
FocalLoss = _loss("FocalLoss", _focal_loss, "weight gamma reduction")
GaussianNLLLoss = _loss("GaussianNLLLoss", F.gaussian_nll_loss, "full eps reduction")
HingeEmbeddingLoss = _loss("HingeEmbeddingLoss", F.hinge_embedding_loss, "margin reduction")
HuberLoss = _loss("HuberLoss", F.huber_loss, "reduction delta")
KLDivLoss = _loss("KLDivLoss", F.kl_div, "reduction")
L1Loss = _loss("L1Loss", F.l1_loss, "reduction")
MAELoss = _loss("MAELoss", F.l1_loss, "reduction", "logits label")
MSELoss = _loss("MSELoss", F.mse_loss, "reduction")
MarginRankingLoss = _loss("MarginRankingLoss", F.margin_ranking_loss, "margin reduction")
MultiLabelSoftMarginLoss = _loss(
    "MultiLabelSoftMarginLoss", F.multilabel_soft_margin_loss, "weight reduction", "x"
)
MultiMarginLoss = _loss("MultiMarginLoss", F.multi_margin_loss, "p margin reduction weight", "x")
MultilabelMarginLoss = _loss("MultilabelMarginLoss", F.multilabel_margin_loss, "reduction", "x")
NLLLoss = _loss("NLLLoss", F.nll_loss, "weight ignore_index reduction")
PoissonNLLLoss = _loss("PoissonNLLLoss", poisson_nll_loss, "log_input full eps reduction")
RMSELoss = _loss("RMSELoss", _rmse_loss, "")
SmoothL1Loss = _loss("SmoothL1Loss", F.smooth_l1_loss, "beta reduction")
SoftMarginLoss = _loss("SoftMarginLoss", F.soft_margin_loss, "reduction")
SoftmaxCrossEntropyWithLogits = layer_class(
    "SoftmaxCrossEntropyWithLogits",
    softmax_cross_entropy,
    "sparse reduction",
    LossBase,
    "logits labels",
    parts="softmax_cross_entropy one_hot",
)


class TripletMarginLoss(LossBase):
    """A call may give a margin of its own."""

    @public("TripletMarginLoss")
    def __init__(
        self,
        p: int = 2,
        swap: bool = False,
        eps: float = 1e-6,
        reduction: Reduction = "mean",
        margin: float | Tensor = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.p, self.swap, self.eps, self.margin = p, swap, eps, margin

    def construct(
        self, x: Tensor, positive: Tensor, negative: Tensor, margin: Operand | None = None
    ) -> Tensor:
        settings = self.margin if margin is None else margin, self.p, self.eps, self.swap
        return F.triplet_margin_loss(x, positive, negative, *settings, self.reduction)


class TripletMarginWithDistanceLoss(LossBase):
    @public("TripletMarginWithDistanceLoss")
    def __init__(
        self,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        swap: bool = False,
        reduction: Reduction = "mean",
        margin: float = 1.0,
    ) -> None:
        super().__init__(reduction)
        self.distance_function, self.swap, self.margin = distance_function, swap, margin

    def construct(self, x: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        distance = converted(self.distance_function or _euclidean)
        return self.get_loss(
            triplet_losses(distance, x, positive, negative, self.margin, self.swap)
        )


def _euclidean(a: Tensor, b: Tensor) -> Tensor:
    return F.vector_norm(a - b, 2, min(a.ndim - 1, 1))


class MultiClassDiceLoss(LossBase):
    """The mean over the classes of their Dice losses. A row of `weights` scales each."""

    @public("MultiClassDiceLoss")
    def __init__(
        self,
        weights: Tensor | None = None,
        ignore_indiex: int | None = None,
        activation: Any = "softmax",
    ) -> None:
        super().__init__()
        if weights is not None and weights.ndim != 2:
            raise ShapeError(f"needs a row of weights for each class, got {weights._type}")
        if isinstance(activation, str):
            known = ["softmax", "logsoftmax", "relu", "relu6", "tanh", "sigmoid"]
            choice(activation, "activation", known)
            activation = get_activation(activation)
        self.weights, self.ignore_indiex, self.activation = weights, ignore_indiex, activation

    def construct(self, logits: Tensor, label: Tensor) -> Tensor:
        logits = logits if self.activation is None else converted(self.activation)(logits)
        return _class_dice_loss(logits, label, self.weights, self.ignore_indiex)


@public("MultiClassDiceLoss")
def _class_dice_loss(
    scores: Tensor, label: Tensor, weights: Tensor | None, ignored: int | None
) -> Tensor:
    check_same_shape(scores, label)
    if scores.ndim < 2 or (weights is not None and len(weights) != scores.shape[1]):
        raise ShapeError(f"needs an axis of classes that any weights match, got {scores._type}")
    losses = F.vmap(_dice_loss, 1)(scores, label)
    if ignored is not None:
        losses = F.where(F.arange(len(losses)) == ignored, 0, losses)
    return (losses if weights is None else losses.expand_dims(1) * weights).mean(0)


class SampledSoftmaxLoss(LossBase):
    """The cross entropy over the true classes and a sample of the others.

    `sampled_values` stands for the three results of a candidate sampler.
    """

    @public("SampledSoftmaxLoss")
    def __init__(
        self,
        num_sampled: PositiveInt,
        num_classes: PositiveInt,
        num_true: PositiveInt = 1,
        sampled_values: Sequence[Tensor] | None = None,
        remove_accidental_hits: bool = True,
        seed: int = 0,
        reduction: Reduction = "none",
    ) -> None:
        super().__init__(reduction)
        within(f"[1, {num_classes}]", num_sampled=num_sampled, num_true=num_true)
        if sampled_values is not None and len(sampled_values) != 3:
            raise ShapeError(f"needs three 'sampled_values', got {len(sampled_values)}")
        self.sampled_values = sampled_values
        self.sampler = P.UniformCandidateSampler(
            num_true, num_sampled, True, num_classes, seed, remove_accidental_hits
        )

    def construct(self, weights: Tensor, biases: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
        sampled, true_counts, sampled_counts = self.sampled_values or self.sampler(labels)
        true = (weights[labels] * logits[:, None]).sum(-1) + biases[labels] - true_counts.log()
        others = logits @ weights[sampled].T + biases[sampled] - sampled_counts.log()
        scores = F.log_softmax(F.concat([true, others], 1), 1)
        return self.get_loss(-scores[:, : labels.shape[1]].mean(1))


class L1Regularizer(Cell):
    @public("L1Regularizer")
    def __init__(self, scale: float) -> None:
        super().__init__()
        within("(0, inf)", scale=scale)
        self.scale = scale

    def construct(self, weights: Tensor) -> Tensor:
        return F.abs(widened(weights)).sum() * float(self.scale)


__all__ = list(layers_in(globals()))
