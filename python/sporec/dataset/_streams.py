"""What the operations of a dataset do to a stream of rows."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sporec.dataset._rows import Row, Rows, each_array
from sporec_dialects.tensors import Array

Shape = Sequence[int | None]
PadInfo = Mapping[str, tuple[Shape | None, Any] | None]


@dataclass
class BatchInfo:
    """Tells a function which batch it is called for. Both numbers start at 0."""

    _batch: int
    _epoch: int

    def get_batch_num(self) -> int:
        return self._batch

    def get_epoch_num(self) -> int:
        return self._epoch


def shuffled(rows: Rows, buffer_size: int, generator: np.random.Generator) -> Rows:
    buffer = list(itertools.islice(rows, buffer_size))
    for row in rows:
        place = generator.integers(buffer_size)
        yield buffer[place]
        buffer[place] = row
    generator.shuffle(buffer)
    yield from buffer


def groups(
    rows: Rows, size: Callable[[BatchInfo], int], drop_remainder: bool, epoch: int, skipped: int
) -> Iterator[tuple[list[Row], BatchInfo]]:
    for number, first in enumerate(rows, skipped):
        info = BatchInfo(number, epoch)
        wanted = size(info)
        group = [first, *itertools.islice(rows, wanted - 1)]
        if len(group) == wanted or not drop_remainder:
            yield group, info


def buckets(
    rows: Rows,
    length: Callable[[Row], int],
    boundaries: Sequence[int],
    sizes: Sequence[int],
    drop_remainder: bool,
) -> Iterator[tuple[list[Row], int]]:
    """Each full group of rows of like length, with the number of its bucket."""
    waiting: list[list[Row]] = [[] for _ in sizes]
    for row in rows:
        bucket = bisect.bisect_right(boundaries, length(row))
        waiting[bucket].append(row)
        if len(waiting[bucket]) == sizes[bucket]:
            yield waiting[bucket], bucket
            waiting[bucket] = []
    if not drop_remainder:
        yield from ((group, bucket) for bucket, group in enumerate(waiting) if group)


def stacked(columns: Sequence[Sequence[Any]], names: Sequence[str]) -> Row:
    """A `per_batch_map` may also give a column as a dict of columns, or as one value for all."""

    def stack(name: str, cells: Any) -> Any:
        if isinstance(cells, dict):
            return {key: stack(name, part) for key, part in cells.items()}
        if np.isscalar(cells) or getattr(cells, "shape", None) == ():
            return np.array(cells)
        if isinstance(cells[0], dict):
            return each_array(lambda *parts: stack(name, parts), *cells)
        if len(shapes := {np.shape(cell) for cell in cells}) > 1:
            raise ValueError(f"column '{name}' has rows of different shapes: {sorted(shapes)[:4]}")
        return np.stack(cells)

    return tuple(map(stack, names, columns))


def spelled_as(array: Array, value: Any) -> Any:
    """Text as the array holds it, in bytes of UTF-8 or in characters. Numpy takes only ASCII."""
    if array.dtype.kind == "S" and isinstance(value, str):
        return value.encode()
    return value.decode() if array.dtype.kind == "U" and isinstance(value, bytes) else value


def padded_to(array: Array, shape: Shape, value: Any, open_shape: Shape | None = None) -> Array:
    """Fills up or cuts off the end of each axis. `open_shape` has the sizes that `shape` lacks."""
    if len(shape) != array.ndim:
        raise RuntimeError(f"cannot pad shape {array.shape} to {list(shape)}, of another rank")
    others = open_shape or array.shape
    sizes: Any = [others[axis] if size in (None, -1) else size for axis, size in enumerate(shape)]
    is_text = array.dtype.kind in "SU"
    fill = np.array(spelled_as(array, ("" if is_text else 0) if value is None else value))
    if is_text != (fill.dtype.kind in "SU"):
        raise RuntimeError(f"cannot pad elements of {array.dtype} with {value!r}")
    result = np.full(sizes, fill, np.result_type(array, fill) if is_text else array.dtype)
    shared = tuple(map(slice, map(min, sizes, array.shape)))
    result[shared] = array[shared]
    return result


def padded(group: list[Row], names: list[str], pad_info: PadInfo, length: int | None = None) -> Row:
    """One batch. An open axis becomes as long as `length`, or as the longest in the group."""
    columns = []
    for name, cells in zip(names, zip(*group, strict=True), strict=True):
        if not pad_info or name in pad_info:
            shape, value = pad_info.get(name) or (None, None)
            longest = np.max([cell.shape for cell in cells], 0).tolist()
            open_shape = [length or size for size in longest]
            wanted = longest if shape is None else shape
            dtype = max(cells, key=np.size).dtype  # an empty list has become float64
            typed = (cell if cell.size else np.empty(cell.shape, dtype) for cell in cells)
            cells = tuple(padded_to(cell, wanted, value, open_shape) for cell in typed)
        columns.append(cells)
    return stacked(columns, names)
