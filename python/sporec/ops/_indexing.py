"""Basic indexing: ints, slices, None and the ellipsis."""

from typing import Any

import numpy as np

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._shapes import reshape
from sporec_dialects import ops as core


def _expanded(key: Any, rank: int) -> list[Any]:
    """The key with one int or slice for each axis, and its Nones."""
    items = list(key) if isinstance(key, tuple) else [key]
    for item in items:
        basic = item is None or item is ... or isinstance(item, int | np.integer | slice)
        if isinstance(item, bool) or not basic:
            raise NotImplementedError(f"indexing by a {type(item).__name__} is not supported")
    if items.count(...) > 1:
        raise IndexError("an index can have only one ellipsis")
    used = len(items) - items.count(None) - items.count(...)
    if used > rank:
        raise IndexError(f"got {used} indices for a tensor of {rank} dimensions")
    at = items.index(...) if ... in items else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


@public("StridedSlice")
def getitem(x: Tensor, key: Any) -> Tensor:
    taken: list[range] = []
    shape = []
    for item in _expanded(key, x.ndim):
        if item is None:
            shape.append(1)
            continue
        axis, size = len(taken), x.shape[len(taken)]
        if isinstance(item, slice):
            taken.append(range(size)[item] or range(0))
            shape.append(len(taken[-1]))
        elif -size <= item < size:
            taken.append(range(int(item) % size, int(item) % size + 1))
        else:
            raise IndexError(f"index {item} is out of bounds for axis {axis} of size {size}")
    if taken != [range(size) for size in x.shape]:
        starts, steps = tuple(r.start for r in taken), tuple(r.step for r in taken)
        x = apply(core.Slice(starts, steps, tuple(map(len, taken))), x)
    return reshape(x, shape)
