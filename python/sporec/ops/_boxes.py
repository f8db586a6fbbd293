"""Bounding boxes, whose last axis is (x1, y1, x2, y2)."""

import math
from collections.abc import Callable, Sequence

from sporec._tape import apply, full
from sporec.common.tensor import Tensor
from sporec.ops._arguments import integer
from sporec.ops._arithmetic import exp, log, maximum, minimum
from sporec.ops._effects import stop_gradient
from sporec.ops._grids import columns
from sporec.ops._operands import convert, dtype_of, real
from sporec.ops._regions import taken
from sporec.ops._scan import Tensors, scan
from sporec.ops._shapes import expand_dims, stack
from sporec.ops._sorting import order_of
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, I32, I64

_ZEROS, _ONES = (0.0,) * 4, (1.0,) * 4


def _corners(boxes: Tensor, count: int = 4) -> list[Tensor]:
    """Boxes are targets and proposals, through which no gradient passes."""
    if boxes.ndim != 2:
        raise ShapeError(f"needs a matrix with a box in each row, got {boxes._type}")
    return columns(stop_gradient(real(boxes)), count)


def _area(box: Tensors, border: int) -> Tensor:
    """With a border of 1, a box includes the pixels of its far edges."""
    return (box[2] - box[0] + border) * (box[3] - box[1] + border)


def _overlap(a: Tensors, b: Tensors, border: int) -> Tensor:
    width, height = (
        maximum(minimum(a[n + 2], b[n + 2]) - maximum(a[n], b[n]) + border, 0) for n in (0, 1)
    )
    return width * height


@op("IOU", attributes=["mode"])
def iou(anchor_boxes: Tensor, gt_boxes: Tensor, mode: str = "iou") -> Tensor:
    """A row for each true box. "iof" divides by that box's area, and not by the union's."""
    if mode not in ("iou", "iof"):
        raise KeyError(f"the mode must be 'iou' or 'iof', got {mode!r}")
    anchors, truths = _corners(anchor_boxes), [expand_dims(c, 1) for c in _corners(gt_boxes)]
    shared, whole = _overlap(anchors, truths, 1), _area(truths, 1)
    if mode == "iou":
        whole = whole + _area(anchors, 1) - shared
    return convert(shared / (whole + 1e-10), dtype_of(anchor_boxes))


def _centres_and_sizes(boxes: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    x1, y1, x2, y2 = _corners(boxes)
    return [(x1 + x2) / 2, (y1 + y2) / 2], [x2 - x1 + 1, y2 - y1 + 1]


def _check_coding(a: Tensor, b: Tensor, means: Sequence[float], stds: Sequence[float]) -> None:
    if a.shape != b.shape or not len(means) == len(stds) == 4:
        raise ShapeError(f"needs one shape and 4 means and stds, got {a._type} and {b._type}")


@op("BoundingBoxEncode", attributes=["means", "stds"])
def bounding_box_encode(
    anchor_box: Tensor,
    groundtruth_box: Tensor,
    means: Sequence[float] = _ZEROS,
    stds: Sequence[float] = _ONES,
) -> Tensor:
    _check_coding(anchor_box, groundtruth_box, means, stds)
    (centre, size), (goal, goal_size) = map(_centres_and_sizes, (anchor_box, groundtruth_box))
    deltas = [(goal[n] - centre[n]) / size[n] for n in (0, 1)]
    deltas += [log(goal_size[n] / size[n]) for n in (0, 1)]
    scaled = [(delta - mean) / std for delta, mean, std in zip(deltas, means, stds, strict=True)]
    return convert(stack(scaled, 1), dtype_of(anchor_box))


@op("BoundingBoxDecode", attributes=["max_shape", "means", "stds", "wh_ratio_clip"])
def bounding_box_decode(
    anchor_box: Tensor,
    deltas: Tensor,
    max_shape: Sequence[int],
    means: Sequence[float] = _ZEROS,
    stds: Sequence[float] = _ONES,
    wh_ratio_clip: float = 0.016,
) -> Tensor:
    _check_coding(anchor_box, deltas, means, stds)
    (centre, size), most = _centres_and_sizes(anchor_box), abs(math.log(wh_ratio_clip))
    moves = [d * std + mean for d, mean, std in zip(_corners(deltas), means, stds, strict=True)]
    reach = [(size[n] * exp(moves[n + 2].clip(-most, most)) - 1) / 2 for n in (0, 1)]
    corners = [
        (centre[n] + size[n] * moves[n] + reach[n] * side).clip(0, max_shape[1 - n])
        for side in (-1, 1)
        for n in (0, 1)
    ]
    return convert(stack(corners, 1), dtype_of(anchor_box))


@op("CheckValid")
def check_valid(bboxes: Tensor, img_metas: Tensor) -> Tensor:
    """Whether each box lies in an image of (height, width, scale)."""
    (x1, y1, x2, y2), (height, width, scale) = columns(bboxes, 4), columns(img_metas, 3)
    return (x1 >= 0) & (y1 >= 0) & (x2 <= width * scale - 1) & (y2 <= height * scale - 1)


def _ordered(box: Tensors) -> list[Tensor]:
    return [pick(box[n], box[n + 2]) for pick in (minimum, maximum) for n in (0, 1)]


def _survivors(rows: Tensors, conflicts: Callable[[Tensors], Tensor]) -> Tensor:
    """Going down the rows, each that is still kept drops the later ones that it conflicts with."""
    count = len(rows[0])
    ranks = apply(core.Iota(0, (count,), I64))

    def step(carried: Tensors, row: Tensors) -> tuple[Tensors, Tensors]:
        (kept,), (rank, *rest) = carried, row
        return [kept & ~(taken(kept, 0, rank) & (ranks > rank) & conflicts(rest))], []

    return scan(step, [full(True, BOOL, (count,))], [ranks, *rows], count)[0][0]


def _unsuppressed(boxes: Tensors, threshold: float) -> Tensor:
    def conflicts(box: Tensors) -> Tensor:
        shared = _overlap(box, boxes, 0)
        return shared / (_area(box, 0) + _area(boxes, 0) - shared) > threshold

    return _survivors(boxes, conflicts)


@primitive("NMSWithMask")
def _nms_with_mask(bboxes: Tensor, *, iou_threshold: float = 0.5) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes from the best score (their fifth column), their ranks, and which to keep."""
    order = order_of(_corners(bboxes, 5)[4], 0, descending=True)
    ranked = stop_gradient(taken(bboxes, 0, order))
    is_kept = _unsuppressed(_corners(ranked, 5)[:4], iou_threshold)
    return ranked, apply(core.Iota(0, order.shape, I32)), is_kept


def _best(order: Tensor, is_kept: Tensor, max_output_size: int) -> Tensor:
    return convert(order[is_kept][: max(integer(max_output_size, "max_output_size"), 0)], I32)


@primitive("NonMaxSuppressionV3")
def _suppress(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float,
) -> Tensor:
    """The indices of the boxes to keep, whose number depends on the data."""
    if scores.shape != boxes.shape[:1] or not 0 <= iou_threshold <= 1:
        raise ShapeError(f"needs a score for each of {boxes._type}, and a threshold in [0, 1]")
    order = order_of(scores, 0, descending=True)
    is_kept = _unsuppressed(_ordered(_corners(taken(boxes, 0, order))), iou_threshold)
    return _best(order, is_kept & (taken(scores, 0, order) > score_threshold), max_output_size)


@primitive("NonMaxSuppressionWithOverlaps")
def _suppress_by_overlaps(
    overlaps: Tensor,
    scores: Tensor,
    max_output_size: int,
    overlap_threshold: float,
    score_threshold: float,
) -> Tensor:
    if scores.ndim != 1 or overlaps.shape != scores.shape * 2:
        raise ShapeError(f"needs an overlap for each pair of {scores._type}, got {overlaps._type}")
    order = order_of(scores, 0, descending=True)
    ranked = stop_gradient(taken(taken(overlaps, 0, order), 1, order))
    is_kept = _survivors([ranked.T], lambda row: row[0] > overlap_threshold)
    return _best(order, is_kept & (taken(scores, 0, order) > score_threshold), max_output_size)
