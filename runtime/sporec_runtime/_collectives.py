"""The collectives, each as rounds in which ranks swap blocks.

Every sum is made once, by one rank and in the group's order, so all ranks see the same bits.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

Arrays = Sequence[np.ndarray]
Swap = Callable[[Mapping[int, np.ndarray], Mapping[int, np.ndarray]], None]
"""Sends a contiguous array to each of some ranks, and fills one from each of some."""
Layout = Sequence[Sequence[int]]
Box = tuple[slice, ...]

_COMBINERS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def box_of(mesh: Sequence[int], layout: Layout, shape: Sequence[int], rank: int) -> Box:
    """Where a rank's slice lies in the whole tensor."""
    coordinates, box = np.unravel_index(rank, mesh) if mesh else (), []
    for size, axes in zip(shape, layout, strict=True):
        start = 0
        for axis in axes:
            size //= mesh[axis]
            start += int(coordinates[axis]) * size
        box.append(slice(start, start + size))
    return tuple(box)


def common_part(box: Box, other: Box) -> Box | None:
    """What two boxes share, counted from the corner of the first."""
    ends = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, other, strict=True)]
    if any(start >= stop for start, stop in ends):
        return None
    pairs = zip(ends, box, strict=True)
    return tuple(slice(start - own.start, stop - own.start) for (start, stop), own in pairs)


def members(fields: Mapping[str, Any], rank: int, size: int) -> list[int]:
    """The ranks of the group in which this one does a collective."""
    mesh, ranks = fields["mesh"], fields["ranks"]
    if (max(ranks) >= size) if ranks else (math.prod(mesh) != size):
        wanted = max(ranks) + 1 if ranks else math.prod(mesh)
        raise RuntimeError(
            f"{label(fields)} was compiled for {wanted} devices, but {size} were launched: "
            f"use mpiexec -n {wanted}"
        )
    if ranks and rank not in ranks:
        raise RuntimeError(
            f"{label(fields)} runs on rank {rank}, which is not in its group {ranks}"
        )
    own = np.unravel_index(ranks.index(rank) if ranks else rank, mesh)
    grid = np.array(ranks or range(size)).reshape(mesh)
    others = [axis for axis in range(len(mesh)) if axis not in fields["axes"]]
    found: list[int] = (
        grid.transpose(*others, *fields["axes"])[tuple(own[axis] for axis in others)]
        .ravel()
        .tolist()
    )
    return found


def label(fields: Mapping[str, Any]) -> str:
    first, *more = fields["tensors"]
    text = f"{fields['op']} of {first}" + (f" and {len(more)} more" if more else "")
    return f"{fields['where']}: {text}" if fields.get("where") else text


class Group:
    """A method for each op, whose keywords are the op's attributes."""

    def __init__(self, ranks: Sequence[int], rank: int, swap: Swap) -> None:
        self._ranks, self._own, self._swap = ranks, ranks.index(rank), swap

    def _swapped(self, sends: Arrays, receives: Arrays) -> None:
        """Both have an entry for each member. This rank's own are left alone."""
        self._swap(
            *(
                {
                    r: x
                    for at, (r, x) in enumerate(zip(self._ranks, each, strict=True))
                    if at != self._own and x.size
                }
                for each in (sends, receives)
            )
        )

    def _dealt(self, parts: Arrays) -> list[np.ndarray]:
        """Gives part i to member i, and returns what each member gave this one."""
        own = parts[self._own]
        received = [
            own if at == self._own else np.empty(own.shape, own.dtype) for at in range(len(parts))
        ]
        self._swapped(parts, received)
        return received

    def _combined(self, kind: str, parts: Arrays) -> np.ndarray:
        first, *rest = self._dealt(parts)
        is_half = first.dtype.name in ("float16", "bfloat16")
        total = first.astype(np.float32) if is_half else first
        with np.errstate(all="ignore"):
            for part in rest:
                _COMBINERS[kind](total, part, out=total)
            return total.astype(first.dtype, copy=False)

    def all_reduce(self, arrays: Arrays, kind: str, **_: Any) -> Arrays:
        flat = _joined(arrays)
        parts = np.array_split(flat, len(self._ranks))
        parts[self._own][...] = self._combined(kind, parts)
        self._swapped([parts[self._own]] * len(parts), parts)
        return _taken_apart(flat, [x.shape for x in arrays])

    def reduce_scatter(self, arrays: Arrays, kind: str, axis: Sequence[int], **_: Any) -> Arrays:
        pieces = [np.split(x, len(self._ranks), at) for x, at in zip(arrays, axis, strict=True)]
        total = self._combined(kind, [_joined(each) for each in zip(*pieces, strict=True)])
        return _taken_apart(total, [each[0].shape for each in pieces])

    def all_gather(self, arrays: Arrays, axis: Sequence[int], **_: Any) -> Arrays:
        own, shapes = _joined(arrays), [x.shape for x in arrays]
        received = [_taken_apart(x, shapes) for x in self._dealt([own] * len(self._ranks))]
        return list(map(np.concatenate, zip(*received, strict=True), axis))

    def all_to_all(self, arrays: Arrays, split: int, join: int, **_: Any) -> Arrays:
        parts = (np.split(x, len(self._ranks), split) for x in arrays)
        return [np.concatenate(self._dealt([*map(np.ascontiguousarray, p)]), join) for p in parts]

    def broadcast_from(self, arrays: Arrays, root: int, **_: Any) -> Arrays:
        flat, nothing, everyone = _joined(arrays), np.empty(0), range(len(self._ranks))
        self._swapped(
            [flat if self._own == root else nothing for _ in everyone],
            [flat if at == root else nothing for at in everyone],
        )
        return _taken_apart(flat, [x.shape for x in arrays])

    def exchange(
        self,
        arrays: Arrays,
        mesh: Sequence[int],
        source: Layout,
        target: Layout,
        shape: Sequence[int],
        **_: Any,
    ) -> Arrays:
        (x,), result = arrays, np.empty(shape, arrays[0].dtype)
        old, new = _Cut.of(mesh, source, x.shape), _Cut.of(mesh, target, shape)
        rank, nothing = self._ranks[self._own], np.empty(0)
        sends = [
            nothing if key is None else np.ascontiguousarray(x[key])
            for key in old.shared_with(new, rank, self._ranks)
        ]
        places = new.shared_with(old, rank, self._ranks)
        receives = [
            nothing if key is None else np.empty_like(result[key], order="C") for key in places
        ]
        self._swapped(sends, receives)
        receives[self._own] = sends[self._own]
        for key, block in zip(places, receives, strict=True):
            if key is not None:
                result[key] = block
        return [result]


class _Cut(NamedTuple):
    mesh: tuple[int, ...]
    layout: tuple[tuple[int, ...], ...]
    shape: tuple[int, ...]  # of the whole

    @staticmethod
    def of(mesh: Sequence[int], layout: Layout, slice_shape: Sequence[int]) -> "_Cut":
        counts = (math.prod(mesh[axis] for axis in axes) for axes in layout)
        shape = tuple(map(math.prod, zip(slice_shape, counts, strict=True)))
        return _Cut(tuple(mesh), tuple(map(tuple, layout)), shape)

    def box(self, rank: int) -> Box:
        return box_of(*self, rank)

    def slice_numbers(self, index: Sequence[Any]) -> Any:
        """Which slice holds each of those elements."""
        counts = [math.prod(self.mesh[axis] for axis in axes) for axes in self.layout]
        sides = zip(index, self.shape, counts, strict=True)
        return np.ravel_multi_index([at // (size // count) for at, size, count in sides], counts)

    def shared_with(self, other: "_Cut", rank: int, ranks: Sequence[int]) -> list[Any]:
        """Keys into one rank's slice, for what each of some ranks holds under the other cut."""
        if other.shape == self.shape:
            return [common_part(self.box(rank), other.box(each)) for each in ranks]
        numbers, corners = _owners(self, other, rank), (other.box(each) for each in ranks)
        return [numbers == other.slice_numbers([side.start for side in box]) for box in corners]


@functools.lru_cache(64)
def _owners(cut: _Cut, other: _Cut, rank: int) -> np.ndarray:
    index = np.ix_(*(np.arange(side.start, side.stop) for side in cut.box(rank)))
    flat = np.ravel_multi_index(index, cut.shape)
    # numpy 2.4 unravels wrongly where a large array ends in an axis of size 1.
    numbers = other.slice_numbers(np.unravel_index(np.ravel(flat), other.shape))
    return np.asarray(numbers, np.uint16).reshape(np.shape(flat))


OPS = frozenset(name for name in vars(Group) if not name.startswith("_"))


def _joined(arrays: Arrays) -> np.ndarray:
    return arrays[0].ravel() if len(arrays) == 1 else np.concatenate(arrays, None)


def _taken_apart(flat: np.ndarray, shapes: Sequence[tuple[int, ...]]) -> Arrays:
    ends = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    return [
        flat[start:end].reshape(shape) for (start, end), shape in zip(ends, shapes, strict=True)
    ]
