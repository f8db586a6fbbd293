"""Metrics of class scores, whose classes lie along axis 1."""

import sys
from typing import Any, Literal

import numpy as np

from sporec._public import public
from sporec.nn.metrics._base import Gathering, Summing, check_shapes
from sporec.ops._arguments import positive
from sporec_dialects.tensors import Array

__all__ = [
    "F1",
    "Accuracy",
    "ConfusionMatrix",
    "Fbeta",
    "Precision",
    "Recall",
    "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy",
    "TopKCategoricalAccuracy",
]

_TINY = sys.float_info.min  # makes 0 / 0 zero


def _is_binary(array: Array) -> bool:
    return bool(np.isin(array, (0, 1)).all())


def _labels(y_pred: Array, y: Array) -> Array:
    """Class numbers, which may have come one-hot or as a column."""
    if y.ndim != y_pred.ndim or y.ndim < 2:
        return y
    if y.shape[1] == 1:
        return y[:, 0]
    return y.argmax(1) if _is_binary(y) and (y.sum(1) == 1).all() else y


def _indices(labels: Array, classes: int) -> Array:
    if (wrong := labels[(labels < 0) | (labels >= classes) | (labels % 1 != 0)]).size:
        raise ValueError(f"a label must be an integer in [0, {classes}), got {wrong[0]}")
    return labels.astype(np.int64).ravel()


class _OfClasses(Gathering):
    def __init__(self, eval_type: str = "classification") -> None:
        if eval_type not in ("classification", "multilabel"):
            raise TypeError(f"'eval_type' is 'classification' or 'multilabel', got {eval_type!r}")
        self._is_multilabel = eval_type == "multilabel"
        super().__init__()

    def clear(self) -> None:
        super().clear()
        self._class_num = 0

    def _checked_labels(self, y_pred: Array, y: Array) -> Array:
        if self._is_multilabel:
            check_shapes(self, y_pred.ndim > 1 and y.shape == y_pred.shape, y_pred, y)
            if not (_is_binary(y_pred) and _is_binary(y)):
                raise ValueError("with 'multilabel', predictions and labels must be 0 or 1")
        else:
            y = _labels(y_pred, y)
            shape = y_pred.shape[:1] + y_pred.shape[2:]
            check_shapes(self, y_pred.ndim > 1 and y.shape == shape, y_pred, y)
        if self._class_num not in (0, y_pred.shape[1]):
            raise ValueError(
                f"earlier batches had {self._class_num} classes, not {y_pred.shape[1]}"
            )
        self._class_num = y_pred.shape[1]
        return y


class Accuracy(_OfClasses, Summing):
    """The share of samples whose best class is their label, or whose labels are all right."""

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        y = self._checked_labels(y_pred, y)
        is_right = (y_pred == y).all(1) if self._is_multilabel else y_pred.argmax(1) == y
        return is_right.sum(), is_right.size


class _OfPositives(_OfClasses):
    """True positives over a weighted mean of the predicted and the actual ones.

    There is one result for each class or, with "multilabel", for each sample.
    """

    _weight_of_actual: float

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        y = self._checked_labels(y_pred, y)
        if self._is_multilabel:
            return tuple(x.sum(1, dtype=np.float64).ravel() for x in (y * y_pred, y_pred, y))
        y, best = _indices(y, self._class_num), y_pred.argmax(1).ravel()
        return tuple(np.bincount(x, minlength=self._class_num) for x in (y[y == best], best, y))

    @public("eval")
    def eval(self, average: bool = False) -> Any:
        join = np.concatenate if self._is_multilabel else sum
        true, predicted, actual = (join(column) for column in self._columns())
        weight = self._weight_of_actual
        result = true / (weight * actual + (1 - weight) * predicted + _TINY)
        return np.mean(result) if average else result


class Precision(_OfPositives):
    _weight_of_actual = 0.0


class Recall(_OfPositives):
    _weight_of_actual = 1.0


class Fbeta(_OfPositives):
    def __init__(self, beta: float) -> None:
        if not beta > 0:
            raise ValueError(f"'beta' must be positive, got {beta}")
        super().__init__()
        self.beta, self._weight_of_actual = beta, beta**2 / (1 + beta**2)


class F1(Fbeta):
    def __init__(self) -> None:
        super().__init__(1.0)


class TopKCategoricalAccuracy(Summing):
    """The share of samples whose label is among their `k` best classes."""

    @public("TopKCategoricalAccuracy")
    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = positive(k, "k")

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        y = _labels(y_pred, y)
        check_shapes(self, y_pred.ndim == 2 and y.size == len(y_pred), y_pred, y)
        best = np.argsort(-y_pred.astype(np.float64), axis=1, kind="stable")[:, : self.k]
        return (best == y.reshape(-1, 1)).sum(), y.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    def __init__(self) -> None:
        super().__init__(5)


class ConfusionMatrix(Summing):
    """Counts by label (row) and prediction (column). Floats like the labels meet `threshold`."""

    @public("ConfusionMatrix")
    def __init__(
        self,
        num_classes: int,
        normalize: Literal["no_norm", "target", "prediction", "all"] = "no_norm",
        threshold: float = 0.5,
    ) -> None:
        super().__init__()
        self.num_classes, self.normalize, self.threshold = num_classes, normalize, threshold

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        if y_pred.ndim == y.ndim + 1:
            y_pred = y_pred.argmax(1)
        elif y_pred.dtype.kind == "f":
            y_pred = y_pred >= self.threshold
        check_shapes(self, y_pred.shape == y.shape, y_pred, y)
        classes = self.num_classes
        cells = _indices(y, classes) * classes + _indices(y_pred, classes)
        return (np.bincount(cells, minlength=classes**2).reshape(classes, classes),)

    def eval(self) -> Array:
        (counts,) = self._sums()
        if self.normalize == "no_norm":
            return counts.astype(np.float64)
        axis = {"target": 1, "prediction": 0, "all": None}[self.normalize]
        return counts / np.maximum(counts.sum(axis, keepdims=True), 1)
