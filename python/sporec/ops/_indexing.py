"""x[key], and x with x[key] replaced, for any mix of ints, slices, indices and masks."""

from typing import Any

import numpy as np

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._keys import Key, as_tensor, is_basic, is_mask, parse
from sporec.ops._logic import where
from sporec.ops._operands import Operand, common_shape, dtype_of, fitted, shape_of, spread
from sporec.ops._regions import flat_index, merged, put, taken, window, with_window
from sporec.ops._runs import Run
from sporec.ops._shapes import reshape, transpose
from sporec_dialects.tensors import Ints

__all__ = ["getitem", "is_basic", "keeps_order", "updated"]


class _Selection:
    """A key with no run, as a window and the indices to take from that."""

    def __init__(self, key: Key) -> None:
        has_tensor = any(isinstance(item, Tensor) for item in key.items)
        self.ranges: list[range] = []
        self.indices: dict[int, Tensor | int] = {}
        for axis, (item, size) in enumerate(zip(key.items, key.shape, strict=True)):
            if isinstance(item, int) and not has_tensor:
                item = range(item, item + 1)
            elif isinstance(item, int | Tensor):
                self.indices[axis] = _positions(item)
            self.ranges.append(item if isinstance(item, range) else range(size))

        # The indexed axes stay in place if they are neighbours, and otherwise go first.
        indexed = list(self.indices)
        are_neighbours = indexed and indexed[-1] - indexed[0] < len(indexed)
        self.axis = indexed[0] if are_neighbours else 0
        sliced = [axis for axis, item in enumerate(key.items) if isinstance(item, range)]
        self.order = [*sliced[: self.axis], *indexed, *sliced[self.axis :]]
        sizes = [len(self.ranges[axis]) for axis in sliced]
        block = common_shape(*map(shape_of, self.indices.values()))
        self.shape = (*sizes[: self.axis], *block, *sizes[self.axis :])

    def _flat_index(self) -> Tensor:
        sizes = tuple(len(self.ranges[axis]) for axis in self.indices)
        return flat_index(list(self.indices.values()), sizes)

    def read(self, x: Tensor) -> Tensor:
        part = window(x, self.ranges)
        if not self.indices:
            return reshape(part, self.shape)
        table = merged(transpose(part, self.order), self.axis, len(self.indices))
        return taken(table, self.axis, self._flat_index())

    def write(self, x: Tensor, value: Operand) -> Tensor:
        if isinstance(value, Tensor) and (value.shape, self.shape) == ((1,), ()):
            value = reshape(value, ())
        value = fitted(value, dtype_of(x), self.shape)
        if not self.indices:
            return with_window(x, self.ranges, reshape(value, [len(r) for r in self.ranges]))
        part = transpose(window(x, self.ranges), self.order)
        table = merged(part, self.axis, len(self.indices))
        part = reshape(put("set", table, self.axis, self._flat_index(), value), part.shape)
        return with_window(x, self.ranges, transpose(part, np.argsort(self.order).tolist()))


def _positions(item: Tensor | int) -> Tensor | int:
    """How many a mask selects is a shape, and so needs its value."""
    if isinstance(item, Tensor) and is_mask(item):
        return Tensor(np.flatnonzero(item.asnumpy()))
    return item


def _first_run(key: Key) -> tuple[int, Tensor, Key] | None:
    """Its axis and indices, and the key that is left to apply to what they select."""
    for axis, item in enumerate(key.items):
        if isinstance(item, Run):
            count = item.indices.size
            return axis, item.indices, key.replaced(axis, range(count), count)
    return None


def _read(x: Tensor, key: Key) -> Tensor:
    if run := _first_run(key):
        axis, indices, rest = run
        return _read(taken(x, axis, indices), rest)
    return _Selection(key).read(x)


def _write(x: Tensor, key: Key, value: Operand) -> Tensor:
    if run := _first_run(key):
        axis, indices, rest = run
        return put("set", x, axis, indices, _write(taken(x, axis, indices), rest, value))
    selected = _write_by_select(x, key, value)
    return _Selection(key).write(x, value) if selected is None else selected


def _write_by_select(x: Tensor, key: Key, value: Operand) -> Tensor | None:
    """Needs no mask's value, if there is one mask and the value is the same all along it."""
    tensors = {axis: item for axis, item in enumerate(key.items) if isinstance(item, Tensor)}
    masks = [(axis, item) for axis, item in tensors.items() if is_mask(item)]
    if len(masks) != 1 or any(item.ndim and not is_mask(item) for item in tensors.values()):
        return None
    ((axis, mask),) = masks
    one = _Selection(key.replaced(axis, Tensor([0])))
    sizes = (1,) * len(one.shape) + shape_of(value)
    if sizes[one.axis - len(one.shape)] != 1:
        return None
    # With a slice in the mask's place, its axis of size 1 may stand elsewhere in the selection.
    unit = _Selection(key.replaced(axis, range(1))).shape
    value = reshape(fitted(value, dtype_of(x), one.shape), unit)
    filled = _Selection(key.replaced(axis, range(mask.size))).write(x, value)
    return where(spread(mask, [axis], x.shape), filled, x)


@public("GetItem")
def getitem(x: Tensor, key: Any) -> Tensor:
    parsed = parse(key, x.shape)
    return _read(reshape(x, parsed.shape), parsed)


@public("SetItem")
def updated(x: Tensor, key: Any, value: Any) -> Tensor:
    """What x is after `x[key] = value`. Among repeated indices, the last wins."""
    parsed = parse(key, x.shape)
    if not isinstance(value, bool | int | float):
        value = as_tensor(value, dtype_of(x))
    return reshape(_write(reshape(x, parsed.shape), parsed, value), x.shape)


@public("GetItem")
def keeps_order(shape: Ints, key: Any) -> bool:
    """Whether a basic key selects one contiguous run of the elements, in their order."""
    parsed = parse(key, shape)
    expected = stride = 1
    is_contiguous = True
    for item, size in zip(reversed(parsed.items), reversed(parsed.shape), strict=True):
        if isinstance(item, Run):
            item = range(0, item.indices.size * item.step, item.step)
        if isinstance(item, range) and len(item) != 1:
            is_contiguous &= item.step * stride == expected
            expected *= len(item)
        stride *= size
    return is_contiguous or not expected
