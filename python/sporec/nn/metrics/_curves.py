"""The ROC curve, and the area under a curve."""

from typing import Any

import numpy as np

from sporec._public import public
from sporec.nn.metrics._base import Gathering, check_shapes, widened
from sporec_dialects.tensors import Array

__all__ = ["ROC", "auc"]


class ROC(Gathering):
    """False and true positive rates and their thresholds: with `class_num`, a list of each."""

    @public("ROC")
    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        super().__init__()
        self.class_num, self.pos_label = class_num, pos_label

    def _measure(self, y_pred: Array, y: Array) -> tuple[Any, ...]:
        classes = y_pred.shape[1] if y_pred.ndim == y.ndim + 1 else 1
        check_shapes(self, y_pred.size == y.size * classes, y_pred, y)
        if classes != (self.class_num or 1):
            raise ValueError(f"'class_num' is {self.class_num}, but the scores have {classes}")
        if classes == 1:
            return y_pred.ravel(), y.ravel()
        if self.pos_label is not None:
            raise ValueError("'pos_label' is only for one class")
        return np.moveaxis(y_pred, 1, -1).reshape(-1, classes), y.ravel()

    def eval(self) -> tuple[Any, ...]:
        scores, labels = map(np.concatenate, self._columns())
        if scores.ndim == 1:
            return _curve(scores, labels == (1 if self.pos_label is None else self.pos_label))
        curves = [_curve(column, labels == label) for label, column in enumerate(scores.T)]
        return tuple(map(list, zip(*curves, strict=True)))


def _curve(scores: Array, is_positive: Array) -> tuple[Array, ...]:
    if is_positive.all() or not is_positive.any():
        raise ValueError("a ROC curve needs both positive and negative samples")
    thresholds, ranks = np.unique(scores, return_inverse=True)
    false, true = (
        np.bincount(ranks[kind], minlength=len(thresholds) + 1)[::-1].cumsum() / kind.sum()
        for kind in (~is_positive, is_positive)
    )
    if thresholds.itemsize < 4:  # which may hold nothing above the highest score
        thresholds = widened(thresholds)
    return false, true, np.append(thresholds, thresholds[-1] + 1)[::-1]


def auc(x: Array, y: Array, reorder: bool = False) -> Any:
    """By the trapezoid rule. Unless it is to `reorder`, `x` must rise or fall throughout."""
    if not isinstance(x, np.ndarray) or not isinstance(y, np.ndarray):
        raise TypeError(f"auc takes arrays, got a {type(x).__name__} and a {type(y).__name__}")
    if not 2 <= len(x) == x.size == len(y) == y.size:
        raise ValueError(
            f"auc needs two vectors of one length above 1, got {x.shape} and {y.shape}"
        )
    x, y = widened(x).ravel(), widened(y).ravel()
    if reorder:
        order = np.lexsort((y, x))
        x, y = x[order], y[order]
    if (x[1:] < x[:-1]).any() and (x[1:] > x[:-1]).any():
        raise ValueError("auc needs 'x' to rise or fall throughout, or reorder=True")
    return (np.abs(np.diff(x)) * (y[1:] + y[:-1]) / 2).sum()
