"""Ops that cut a tensor at fixed positions."""

import builtins
import itertools
from functools import partial
from typing import Any

from sporec._state import state
from sporec._tape import public
from sporec._views import linked, viewing
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integer, integers, positive
from sporec.ops._indexing import getitem, keeps_order
from sporec.ops._operands import tensor
from sporec.ops._regions import along, window
from sporec.ops._shapes import squeeze
from sporec.ops._spellings import export, op
from sporec_dialects import ShapeError


@op()
def strided_slice(
    input_x: Tensor,
    begin: Sizes,
    end: Sizes,
    strides: Sizes,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Bit i of a mask speaks of item i of `begin`, `end` and `strides`."""
    bounds = integers(begin, "begin"), integers(end, "end"), integers(strides, "strides")
    if len(set(map(len, bounds))) != 1 or 0 in bounds[2]:
        raise ShapeError(
            f"needs as many begins, ends and strides, and no stride of 0, got {bounds}"
        )
    masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    if min(integers(masks, "mask")) < 0:
        raise ShapeError(f"needs masks of at least 0, got {masks}")
    key: list[Any] = []
    for at, (start, stop, step) in enumerate(zip(*bounds, strict=True)):
        no_start, no_stop, is_ellipsis, is_new, shrinks = (mask >> at & 1 for mask in masks)
        if is_ellipsis or is_new:
            key.append(... if is_ellipsis else None)
        elif shrinks:
            key.append(0 if no_start else start)
        else:
            key.append(builtins.slice(None if no_start else start, None if no_stop else stop, step))
    return getitem(tensor(input_x), tuple(key))


def _span(x: Tensor, axis: int, start: int, length: int) -> range:
    if not 0 <= start <= start + length <= x.shape[axis]:
        raise ShapeError(f"cannot take {length} elements from {start} on axis {axis} of {x._type}")
    return range(start, start + length)


@op("Slice")
def slice(input_x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    starts, lengths = integers(begin, "begin"), integers(size, "size")
    if not len(starts) == len(lengths) == tensor(input_x).ndim:
        raise ShapeError(
            f"needs a begin and a size for each axis of {input_x._type}, got {starts} and {lengths}"
        )
    ranges = [
        _span(input_x, axis, start, input_x.shape[axis] - start if length == -1 else length)
        for axis, (start, length) in enumerate(zip(starts, lengths, strict=True))
    ]
    return window(input_x, ranges)


@export()
@viewing(reorders=True)
@public("Narrow")
def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    axis = axis_of(axis, tensor(input).ndim)
    return along(
        input, axis, _span(input, axis, integer(start, "start"), integer(length, "length"))
    )


@public("Split")
def _pieces(x: Tensor, sections: Sizes, axis: int) -> tuple[Tensor, ...]:
    axis = axis_of(axis, tensor(x).ndim)
    size = x.shape[axis]
    if isinstance(sections, tuple | list):
        lengths = integers(sections, "split_size_or_sections")
        if sum(lengths) != size or min(lengths, default=0) < 0:
            raise ShapeError(f"needs sections that add up to {size}, got {list(lengths)}")
        cuts = [0, *itertools.accumulate(lengths)]
    else:
        cuts = [*range(0, size or 1, positive(sections, "split_size_or_sections")), size]
    return tuple(along(x, axis, range(*ends)) for ends in itertools.pairwise(cuts))


def as_views(pieces: tuple[Tensor, ...], x: Tensor, axis: int) -> tuple[Tensor, ...]:
    """For the user, the consecutive pieces of x along an axis share its elements."""
    if state.site:
        return pieces
    axis, start, views = axis_of(axis, x.ndim), 0, []
    for piece in pieces:
        has_axis = piece.ndim == x.ndim
        stop = start + (piece.shape[axis] if has_axis else 1)
        key = (*[builtins.slice(None)] * axis, builtins.slice(start, stop) if has_axis else start)
        select, is_one_run = partial(getitem, key=key), partial(keeps_order, x.shape, key)
        views.append(linked(Tensor(x) if piece is x else piece, x, select, is_one_run))
        start = stop
    return tuple(views)


@export()
def split(tensor: Tensor, split_size_or_sections: Sizes, axis: int = 0) -> tuple[Tensor, ...]:
    return as_views(_pieces(tensor, split_size_or_sections, axis), tensor, axis)


@export()
def chunk(input: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces, of one size but for the last."""
    return as_views(_chunks(input, chunks, axis), input, axis)


@public("Chunk")
def _chunks(x: Tensor, count: int, axis: int) -> tuple[Tensor, ...]:
    size = tensor(x).shape[axis_of(axis, x.ndim)]
    return _pieces(x, -(-size // positive(count, "chunks")) or 1, axis)


@export()
def unstack(input_x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    return as_views(_layers(input_x, axis), input_x, axis)


@public("Unstack")
def _layers(x: Tensor, axis: int) -> tuple[Tensor, ...]:
    size = tensor(x).shape[axis_of(axis, x.ndim)]
    return tuple(squeeze(piece, axis) for piece in _pieces(x, [1] * size, axis))


@export(method=True)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return unstack(input, dim)
