"""Loss functions as cells."""

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import choice
from sporec.ops._losses import REDUCTIONS, reduced, softmax_cross_entropy
from sporec.ops._operands import Operand, convert, dtype_of, widened

__all__ = ["CrossEntropyLoss", "L1Loss", "LossBase", "MSELoss", "SoftmaxCrossEntropyWithLogits"]


class LossBase(Cell):
    """A subclass passes its elementwise loss through `get_loss`."""

    @public("Loss")
    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = "none" if reduction is None else reduction
        choice(self.reduction, "reduction", REDUCTIONS)

    def get_loss(self, x: Tensor, weights: Operand = 1.0) -> Tensor:
        return convert(reduced(F.mul(widened(x), weights), self.reduction), dtype_of(x))


class MSELoss(LossBase):
    @replayed
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.mse_loss(logits, labels, self.reduction)


class L1Loss(LossBase):
    @replayed
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.l1_loss(logits, labels, self.reduction)


class SoftmaxCrossEntropyWithLogits(LossBase):
    """Labels are class indices if `sparse`, and probabilities otherwise."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    @replayed
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return reduced(softmax_cross_entropy(logits, labels, self.sparse), self.reduction)


class CrossEntropyLoss(LossBase):
    """Labels are class indices if they are integers, and probabilities otherwise."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index, self.label_smoothing = weight, ignore_index, label_smoothing

    @replayed
    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(
            logits, labels, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )
