"""Ops that cut a tensor at fixed positions."""

import builtins
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integers
from sporec.ops._indexing import getitem
from sporec.ops._regions import along, window
from sporec.ops._shapes import view_op
from sporec.ops._spellings import op
from sporec_dialects import ShapeError

_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")


@op("StridedSlice", attributes=[f"{name}_mask" for name in _MASKS])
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
    return getitem(input_x, tuple(key))


def _span(x: Tensor, axis: int, start: int, length: int) -> range:
    if not 0 <= start <= start + length <= x.shape[axis]:
        raise ShapeError(f"cannot take {length} elements from {start} on axis {axis} of {x._type}")
    return range(start, start + length)


@op("Slice", also=["tensor_slice"])
def slice(input_x: Tensor, begin: Sizes, size: Sizes) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    starts, lengths = integers(begin, "begin"), integers(size, "size")
    if not len(starts) == len(lengths) == input_x.ndim:
        raise ShapeError(
            f"needs a begin and a size for each axis of {input_x._type}, got {starts} and {lengths}"
        )
    ranges = [
        _span(input_x, axis, start, input_x.shape[axis] - start if length == -1 else length)
        for axis, (start, length) in enumerate(zip(starts, lengths, strict=True))
    ]
    return window(input_x, ranges)


@view_op(reorders=True, method=True)
def narrow(input: Tensor, axis: int, start: int, length: int) -> Tensor:
    axis, start = axis_of(axis, input.ndim), int(start)
    start += input.shape[axis] if start < 0 else 0
    return along(input, axis, _span(input, axis, start, int(length)))
