"""Connectionist temporal classification: its loss in both of MindSpore's forms, and decoding."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

from sporec.common.api import value_and_grad
from sporec.common.tensor import Tensor
from sporec.ops._activations import log_softmax
from sporec.ops._arguments import within
from sporec.ops._arithmetic import exp, log, maximum
from sporec.ops._creation import full, zeros
from sporec.ops._cumulative import cumsum
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._losses import Reduction, reduced
from sporec.ops._masks import argwhere
from sporec.ops._operands import convert, dtype_of, real
from sporec.ops._ranges import arange
from sporec.ops._recurrent import frames_within
from sporec.ops._reductions import reduce
from sporec.ops._regions import along, in_range, integer_indices, put, taken
from sporec.ops._scan import Tensors, scan
from sporec.ops._shapes import concat, stack
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import I64

Lengths = Tensor | Sequence[int]

_NEVER = -math.inf  # the logarithm of a probability of 0


def _either(*logarithms: Tensor) -> Tensor:
    """The logarithm of a sum of probabilities, with a finite gradient where they all are 0."""
    peak = stop_gradient(functools.reduce(maximum, logarithms))
    is_never = peak == _NEVER
    peak = where(is_never, 0, peak)
    total = sum(exp(each - peak) for each in logarithms)
    return where(is_never, _NEVER, log(where(is_never, 1, total)) + peak)


def _delayed(x: Tensor, steps: int, fill: float, axis: int = 1) -> Tensor:
    """Moves the elements on along an axis."""
    start = full((*x.shape[:axis], steps, *x.shape[axis + 1 :]), fill, dtype=x.dtype)
    return along(concat([start, x], axis), axis, range(x.shape[axis]))


def _lengths(lengths: Lengths, batch: int, most: int) -> Tensor:
    lengths = integer_indices(Tensor(lengths))
    if lengths.shape != (batch,):
        raise ShapeError(f"needs a length for each of {batch} rows, got {lengths._type}")
    # A negative length must not count from the end.
    return in_range(where(lengths < 0, lengths - most - 1, lengths), most + 1, " got a length")


def _live_frames(scores: Tensor, lengths: Lengths) -> Tensor:
    if scores.ndim != 3:
        raise ShapeError(f"needs scores of shape [time, batch, classes], got {scores._type}")
    return frames_within(_lengths(lengths, scores.shape[1], scores.shape[0]), scores)


def _alignments(
    log_probs: Tensor,
    live: Tensor,
    targets: Tensor,
    counts: Tensor,
    blank: int,
    merges: bool = True,
) -> tuple[Tensor, Tensor]:
    """Each row's loss, and the forward variables as [time, batch, state].

    The states are a row's labels, with a blank before each and one after all. A path may stay in
    its state, move to the next, or skip a blank. If repeats merge, it cannot skip between equal
    labels; if not, it cannot stay in a label.
    """
    _, batch, classes = log_probs.shape
    places, ends = arange(2 * targets.shape[1] + 1), 2 * counts.expand_dims(1)
    is_label = (places % 2 == 1) & (places < ends)
    labels = taken(integer_indices(targets), 1, places // 2)
    labels = in_range(where(is_label, labels, blank), classes, " got a class label")
    may_skip = is_label & (labels != _delayed(labels, 2, -1)) if merges else is_label
    emitted = taken(log_probs.transpose(1, 0, 2), 2, labels, 1).transpose(1, 0, 2)

    def step(carried: Tensors, frame: Tensors) -> tuple[Tensors, Tensors]:
        (before,), (scores, is_live) = carried, frame
        stayed = before if merges else where(is_label, _NEVER, before)
        skipped = where(may_skip, _delayed(before, 2, _NEVER), _NEVER)
        after = _either(stayed, _delayed(before, 1, _NEVER), skipped) + scores
        after = where(is_live & (places <= ends), after, _NEVER)
        return [where(is_live, after, before)], [after]

    start = where(places == 0, zeros((batch, places.size), log_probs.dtype), _NEVER)
    (last,), (alphas,) = scan(step, [start], [emitted, live.expand_dims(2)], len(live))
    endings = (taken(x, 1, 2 * counts, 1) for x in (last, _delayed(last, 1, _NEVER)))
    return -_either(*endings), alphas


def _with_softmax_gradient(losses: Tensor, log_probs: Tensor, live: Tensor) -> Tensor:
    """MindSpore's gradient is that for logits: it has each frame's probabilities added."""
    mass = reduce("sum", exp(where(live.expand_dims(2), log_probs, _NEVER)), (0, 2))
    return losses + (mass - stop_gradient(mass))


@op()
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The loss, and the forward variables. A mean first divides by each target's length."""
    scores, live = real(log_probs), _live_frames(log_probs, input_lengths)
    _, batch, classes = scores.shape
    within(f"[0, {classes})", blank=blank)
    if targets.ndim != 2 or len(targets) != batch:
        raise ShapeError(f"needs a row of targets for each of {batch} rows, got {targets._type}")
    counts = _lengths(target_lengths, batch, targets.shape[1])
    losses, alphas = _alignments(scores, live, targets, counts, blank)
    losses = _with_softmax_gradient(losses, scores, live)
    if zero_infinity:
        losses = where(losses == math.inf, 0, losses)
    loss = reduced(losses / maximum(counts, 1) if reduction == "mean" else losses, reduction)
    alphas = stop_gradient(alphas.transpose(1, 0, 2))
    return convert(loss, dtype_of(log_probs)), convert(alphas, dtype_of(log_probs))


@primitive("CTCLossV2")
def _ctc_loss_v2(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    *,
    blank: int = 0,
    reduction: Literal["none"] = "none",
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    lengths = input_lengths, target_lengths
    return ctc_loss(log_probs, targets, *lengths, blank, reduction, zero_infinity)


def _as_rows(
    rows: Tensor, values: Tensor, kept: Tensor, batch: int, width: int
) -> tuple[Tensor, Tensor]:
    """The kept values, which are in the order of their rows, as a table and a count for each."""
    counts = put("sum", zeros(batch, rows.dtype), 0, rows, convert(kept, I64))
    columns = cumsum(convert(kept, I64), 0) - 1 - taken(cumsum(counts, 0) - counts, 0, rows)
    places = where(kept & (columns < width), rows * width + columns, -1)
    table = put("set", zeros(batch * width, values.dtype), 0, places, values)
    return table.reshape(batch, width), counts


@primitive("CTCLoss")
def _ctc_loss(
    x: Tensor,
    labels_indices: Tensor,
    labels_values: Tensor,
    sequence_length: Tensor,
    *,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its gradient. x holds logits, and its last class is the blank."""
    live, labels = _live_frames(x, sequence_length), integer_indices(labels_values)
    time, batch, classes = x.shape
    if labels.ndim != 1 or labels_indices.shape != (labels.size, 2):
        raise ShapeError(f"needs a pair of indices for each label, got {labels_indices._type}")
    rows = in_range(labels_indices[:, 0], batch)
    kept = labels != classes - 1  # blanks pad a row
    if preprocess_collapse_repeated:
        kept &= (labels != _delayed(labels, 1, -1, 0)) | (rows != _delayed(rows, 1, -1, 0))
    targets, counts = _as_rows(rows, labels, kept, batch, min(time, labels.size))
    fits = counts <= live.sum(0)

    def losses(logits: Tensor) -> Tensor:
        scores, used = log_softmax(logits), where(fits, counts, 0)
        each, _ = _alignments(scores, live, targets, used, classes - 1, ctc_merge_repeated)
        return where(fits, each, 0 if ignore_longer_outputs_than_inputs else math.inf)

    loss, gradient = value_and_grad(losses)(real(x))
    return convert(loss, dtype_of(x)), convert(stop_gradient(gradient), dtype_of(x))


@op("CTCGreedyDecoder", attributes=["merge_repeated"])
def ctc_greedy_decoder(
    inputs: Tensor, sequence_length: Tensor, merge_repeated: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The best path's labels as indices, values and a shape, and its negated score.

    The last class is the blank.
    """
    live = _live_frames(inputs, sequence_length).transpose(1, 0)
    scores = real(inputs).transpose(1, 0, 2)
    best = convert(scores.argmax(2), I64)
    kept = live & (best != scores.shape[2] - 1)
    if merge_repeated:
        kept &= best != _delayed(best, 1, -1)
    counts = cumsum(convert(kept, I64), 1)
    indices = stack([argwhere(kept)[:, 0], counts[kept] - 1], 1)
    shape = stack([Tensor(len(kept)), reduce("max", counts, None)])
    cost = -reduce("sum", where(live, reduce("max", scores, 2), 0), 1, keep=True)
    return indices, best[kept], shape, convert(cost, dtype_of(inputs))
