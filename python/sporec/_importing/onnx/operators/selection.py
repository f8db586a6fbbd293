"""Operators whose results have as many elements as the data decides."""

import numpy as np

from sporec._importing.onnx.constants import constant, value_of
from sporec._importing.onnx.rules import Float, Int, Known, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import widened
from sporec.ops._regions import taken
from sporec_dialects.tensors import I64, Array


@rule("NonZero")
def _non_zero(x: Known) -> Tensor:
    return constant(np.argwhere(x).T, I64)


@rule("Compress")
def _compress(x: Tensor, condition: Known, *, axis: int | None = None) -> Tensor:
    return F.gather(
        F.ravel(x) if axis is None else x, constant(np.flatnonzero(condition)), axis or 0
    )


@rule("Unique")
def _unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (F.ravel(x), 0) if axis is None else (x, axis_of(axis, x.ndim))
    _, first, groups, counts = np.unique(value_of(widened(x)), True, True, True, axis)
    order = np.arange(len(first)) if sorted else np.argsort(first)
    found = first[order], np.argsort(order)[groups.ravel()], counts[order]
    return taken(x, axis, constant(found[0], I64)), *(constant(each, I64) for each in found)


@rule("NonMaxSuppression")
def _suppress(
    boxes: Known,
    scores: Known,
    most: Int = 0,
    iou_threshold: Float = 0,
    score_threshold: Float = -np.inf,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Gives rows of an image, a class and a box."""
    a, b = boxes[..., :2], boxes[..., 2:]
    a, b = (a - b / 2, a + b / 2) if center_point_box else (a, b)
    low, high, rows = np.minimum(a, b), np.maximum(a, b), []
    for image, kind in np.ndindex(scores.shape[:2]):
        left = np.argsort(-scores[image, kind], kind="stable")
        left = left[scores[image, kind, left] > score_threshold]
        for _ in range(min(most, len(left))):
            if len(left):
                rows.append((image, kind, left[0]))
                left = left[1:][~(_overlaps(low[image, left], high[image, left]) > iou_threshold)]
    return constant(np.reshape(rows, (-1, 3)), I64)


def _overlaps(low: Array, high: Array) -> Array:
    """Of the first box with each other one, as a share of their union."""
    shared = (np.minimum(high[0], high[1:]) - np.maximum(low[0], low[1:])).clip(0).prod(1)
    areas = (high - low).prod(1)
    return shared / (areas[0] + areas[1:] - shared).clip(np.finfo(areas.dtype).tiny)
