"""What stands between the brackets of x[...], checked and brought to one item an axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from sporec.common.tensor import Tensor
from sporec.ops._operands import convert, dtype_of
from sporec.ops._regions import in_range
from sporec.ops._runs import Run, run_of
from sporec.ops._shapes import reshape, stack
from sporec_dialects.tensors import BOOL, FLOATS, I64, DType, Ints

# A Tensor is a mask of one axis, or int64 indices that are in range.
Item = int | range | Run | Tensor


class Key(NamedTuple):
    """Items for the axes of `shape`.

    That is the indexed tensor's shape, with an axis of size 1 for each None, and with the axes
    under each mask merged into one.
    """

    shape: Ints
    items: tuple[Item, ...]

    def replaced(self, axis: int, item: Item, size: int | None = None) -> "Key":
        shape, items = list(self.shape), list(self.items)
        shape[axis], items[axis] = shape[axis] if size is None else size, item
        return Key(tuple(shape), tuple(items))


def is_mask(item: object) -> bool:
    return isinstance(item, Tensor) and dtype_of(item) == BOOL


def _is_int(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _listed(key: Any) -> list[Any]:
    """As in MindSpore, a list that holds more than numbers is read as a tuple."""
    if isinstance(key, list):
        is_array = all(isinstance(item, int | float | np.generic) for item in key)
        return [key] if is_array else key
    return list(key) if isinstance(key, tuple) else [key]


def is_basic(key: Any) -> bool:
    """Whether x[key] is a view of x."""
    return all(
        item._is_number and not is_mask(item)
        if isinstance(item, Tensor)
        else item is None or item is ... or isinstance(item, slice) or _is_int(item)
        for item in _listed(key)
    )


def as_tensor(data: Any, dtype: DType | None = None) -> Tensor:
    """From a tensor, a number, an array, or nested sequences of those."""
    if isinstance(data, Tensor):
        return data if dtype is None else convert(data, dtype)
    if _holds_tensor(data):
        return stack([as_tensor(part, dtype) for part in data])
    array = np.asarray(data)
    if array.dtype.kind not in "biuf" and array.dtype not in FLOATS:
        raise TypeError(f"needs numbers or tensors, got {type(data).__name__} of {array.dtype}")
    return Tensor(array if dtype is None else array.astype(dtype))


def _holds_tensor(data: Any) -> bool:
    if isinstance(data, tuple | list):
        return any(map(_holds_tensor, data))
    return isinstance(data, Tensor)


def _checked(item: Any) -> Any:
    """None, the ellipsis, an int, a slice, or a tensor of integers or bools."""
    if item is None or item is ... or isinstance(item, slice) or _is_int(item):
        return item
    if not isinstance(item, Tensor | np.ndarray | list | tuple | range | bool | np.bool_):
        raise IndexError(
            f"needs ints, slices, None, ..., bools, lists or tensors, got a {type(item).__name__}"
        )
    indices = as_tensor(item)
    if isinstance(item, list | tuple | range) and not indices.size:
        return as_tensor(item, I64)
    if dtype_of(indices) in FLOATS:
        raise IndexError(f"needs indices that are integers or bools, got {indices._type}")
    return indices


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if is_mask(item) else 1


def _expanded(key: Any, rank: int) -> list[Any]:
    """With whole slices for the ellipsis, which is at the end if it is not written."""
    items = [_checked(item) for item in _listed(key)]
    at, *others = [at for at, item in enumerate(items) if item is ...] or [len(items)]
    if others:
        raise IndexError("an index can have only one ellipsis")
    used = sum(map(_axes_used, items))
    if used > rank:
        raise IndexError(f"got {used} indices for a tensor of {rank} dimensions")
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


def _item(item: Any, sizes: Ints, axis: int) -> Item:
    size = math.prod(sizes)
    if item is None:
        return range(1)
    if isinstance(item, slice):
        return run_of(item, size) or range(size)[item]
    if is_mask(item):
        if item.shape != sizes:
            raise ValueError(
                f"needs a mask of shape {list(sizes)} at axis {axis}, got {item._type}"
            )
        return reshape(item, (size,))
    if isinstance(item, Tensor):
        return in_range(item, size)
    if not -size <= item < size:
        raise IndexError(f"index {item} is out of bounds for axis {axis} of size {size}")
    return int(item) % size


def parse(key: Any, shape: Ints) -> Key:
    sizes, items, axis = [], [], 0
    for item in _expanded(key, len(shape)):
        covered = shape[axis : axis + _axes_used(item)]
        sizes.append(math.prod(covered))
        items.append(_item(item, covered, axis))
        axis += len(covered)
    return Key(tuple(sizes), tuple(items))
