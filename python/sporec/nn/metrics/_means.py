"""Metrics that average a loss, an error or a similarity."""

from typing import Any, Literal

import numpy as np

from sporec._public import public
from sporec.nn.metrics._base import Gathering, Summing, check_shapes, widened
from sporec_dialects.tensors import Array

__all__ = ["MAE", "MSE", "CosineSimilarity", "Dice", "Loss"]


class Loss(Summing):
    """The mean of the batches' mean losses."""

    _input_count = 1

    def _measure(self, loss: Array) -> tuple[Any, ...]:
        if loss.ndim > 1:
            raise ValueError(f"a loss has at most one dimension, got the shape {loss.shape}")
        return widened(loss).mean(), 1


class MAE(Summing):
    """The sum of a sample's absolute errors, averaged over the samples."""

    _power = 1

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        check_shapes(self, y.ndim > 0 and y.size == y_pred.size, y_pred, y)
        return (np.abs(y.reshape(y_pred.shape) - widened(y_pred)) ** self._power).sum(), len(y)


class MSE(MAE):
    """The sum of a sample's squared errors, averaged over the samples."""

    _power = 2


class Dice(Summing):
    """The sum of each batch's Dice coefficient, over the number of samples."""

    @public("Dice")
    def __init__(self, smooth: float = 1e-5) -> None:
        if not smooth > 0:
            raise ValueError(f"'smooth' must be positive, got {smooth}")
        super().__init__()
        self.smooth = smooth

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        check_shapes(self, y.shape == y_pred.shape, y_pred, y)
        a, b = widened(y_pred).ravel(), widened(y).ravel()
        return 2 * float(a @ b) / float(a @ a + b @ b + self.smooth), len(y)

    def eval(self) -> float:
        return float(super().eval())


class CosineSimilarity(Gathering):
    """The similarity of each pair of rows, in the last batch."""

    _input_count = 1

    @public("CosineSimilarity")
    def __init__(
        self,
        similarity: Literal["cosine", "dot"] = "cosine",
        reduction: Literal["none", "sum", "mean"] = "none",
        zero_diagonal: bool = True,
    ) -> None:
        super().__init__()
        self.similarity, self.reduction, self.zero_diagonal = similarity, reduction, zero_diagonal

    def _measure(self, rows: Array) -> tuple[Any, ...]:
        rows = widened(rows)
        if self.similarity == "cosine":
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            rows = rows / np.where(norms == 0, 1, norms)
        matrix = rows @ rows.T
        if self.zero_diagonal:
            np.fill_diagonal(matrix, 0)
        return (matrix if self.reduction == "none" else getattr(matrix, self.reduction)(-1),)

    def _keep(self, statistics: tuple[Any, ...]) -> None:
        self._batches = [statistics]

    def eval(self) -> Array:
        return self._columns()[0][0]
