"""Reading and writing the parts of a tensor that ranges or integer indices name."""

import math
from collections.abc import Sequence

import numpy as np

from sporec._tape import apply, current_site, full, known
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add, minimum, mul
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of
from sporec.ops._shapes import reshape, transpose
from sporec_dialects import DTypeError, Literal
from sporec_dialects import ops as core
from sporec_dialects.errors import BoundsError
from sporec_dialects.tensors import BOOL, I64, INTEGERS, Ints


def integer_indices(indices: Tensor) -> Tensor:
    """As int64."""
    if dtype_of(indices) not in INTEGERS:
        raise DTypeError(f"needs integer indices, got {indices._type}")
    if dtype_of(indices) == np.uint64:  # a huge index must not become a negative one
        indices = minimum(indices, np.iinfo(I64).max)
    return convert(indices, I64)


def in_range(indices: Tensor, size: int, note: str = "") -> Tensor:
    """Indices as int64 in [0, size): negative ones wrap, and others raise an IndexError."""
    wide, values = integer_indices(indices), known(indices)
    if values is None:
        return apply(core.InRange(size, f"{current_site('Gather')}{note}"), wide)
    low, high = (int(values.min()), int(values.max())) if values.size else (0, -1)
    if low < -size or high >= size:
        index = high if high >= size else low
        raise BoundsError(f"index {index} is out of bounds for an axis of size {size}")
    return Tensor(values.astype(I64) % size) if low < 0 else wide


def flat_index(indices: Sequence[Tensor | int], sizes: Ints) -> Tensor:
    """Positions along several axes, as positions along the one axis that merges them."""
    flat = convert(indices[0] if indices else 0, I64)
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        flat = add(mul(flat, size), index)
    return flat


def merged(x: Tensor, start: int, count: int) -> Tensor:
    """Makes one axis of the `count` from `start`."""
    end = start + count
    return reshape(x, (*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:]))


def moved(x: Tensor, start: int, to: int, count: int = 1) -> Tensor:
    """Moves the `count` axes from `start` so that they begin at `to`."""
    order = [*range(start), *range(start + count, x.ndim)]
    order[to:to] = range(start, start + count)
    return transpose(x, order)


def taken(x: Tensor, axis: int, indices: Tensor, batch: int = 0) -> Tensor:
    """The axes of `indices`, but for the `batch` that it shares with x, replace `axis`."""
    rows = apply(core.Gather(batch), moved(x, axis, batch), indices)
    return moved(rows, batch, axis, indices.ndim - batch)


def put(kind: str, x: Tensor, axis: int, indices: Tensor, updates: Tensor) -> Tensor:
    """Combines `updates` into the elements that `taken` would read."""
    rows = moved(updates, axis, 0, indices.ndim)
    return moved(apply(core.Scatter(kind), moved(x, axis, 0), indices, rows), 0, axis)


def whole(shape: Ints) -> list[range]:
    return [range(size) for size in shape]


def window(x: Tensor, ranges: Sequence[range]) -> Tensor:
    if list(ranges) == whole(x.shape):
        return x
    starts = tuple(taken.start if taken else 0 for taken in ranges)
    steps = tuple(taken.step if len(taken) > 1 else 1 for taken in ranges)
    return apply(core.Slice(starts, steps, tuple(map(len, ranges))), x)


def along(x: Tensor, axis: int, positions: range) -> Tensor:
    return window(x, [positions if a == axis else range(n) for a, n in enumerate(x.shape)])


def with_window(x: Tensor, ranges: Sequence[range], value: Tensor) -> Tensor:
    """Puts `value` where `window` would read."""
    if list(ranges) == whole(x.shape):
        return value
    if not value.size:
        return x
    rows, *others = ranges
    if others == whole(x.shape[1:]) and 2 * len(rows) <= x.shape[0]:
        # A scatter costs only the rows that it touches, and a select the whole table.
        return put("set", x, 0, Tensor(np.array(rows, I64)), value)
    value = window(value, [range(len(r))[:: 1 if r.step > 0 else -1] for r in ranges])
    low = tuple(min(r[0], r[-1]) for r in ranges)
    high = tuple(size - 1 - max(r[0], r[-1]) for r, size in zip(ranges, x.shape, strict=True))
    gaps = tuple(abs(r.step) - 1 if len(r) > 1 else 0 for r in ranges)
    inside, placed = (
        apply(core.Pad(low, high, gaps, Literal.splat(0, dtype_of(part))), part)
        for part in (full(True, BOOL, value.shape), value)
    )
    return where(inside, placed, x)
