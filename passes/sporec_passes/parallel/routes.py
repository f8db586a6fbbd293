"""The steps that take a tensor from one layout to another, and the bytes that they move."""

import functools
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sporec_dialects import Op, TensorType, Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.mesh import Layout, parts, slice_shape, whole_shape
from sporec_dialects.tensors import Array, Ints
from sporec_passes.parallel.forms import Side


class Step(NamedTuple):
    """It adds up along `summed`. With none, it cuts a slice or fetches what is lacking."""

    before: Layout
    after: Layout
    summed: Ints = ()

    @property
    def changed(self) -> list[int]:
        return [at for at, axes in enumerate(self.before) if axes != self.after[at]]

    @property
    def is_local(self) -> bool:
        pairs = zip(self.before, self.after, strict=True)
        return not self.summed and all(new[: len(old)] == old for old, new in pairs)


def _with(layout: Layout, dimension: int, axes: Ints) -> Layout:
    return (*layout[:dimension], layout[dimension] + axes, *layout[dimension + 1 :])


def _next_cut(layout: Layout, target: Layout, among: set[int]) -> tuple[int, Ints] | None:
    """A dimension that axes from `among` bring closer to the target, and those axes."""
    for dimension, (own, wanted) in enumerate(zip(layout, target, strict=True)):
        axes = tuple(takewhile(among.__contains__, wanted[len(own) :]))
        if axes and wanted[: len(own)] == own:
            return dimension, axes
    return None


def route(mesh: Ints, shape: Ints, source: Side, target: Layout) -> Iterator[Step]:
    """Slices first, which is free, and adds up while the slices are small."""
    layout, partial = source.layout, set(source.others)
    repeated = {*sum(target, ())} - {*sum(layout, ()), *partial}
    while cut := _next_cut(layout, target, repeated) or _next_cut(layout, target, partial):
        yield (step := Step(layout, _with(layout, *cut), cut[1] if cut[1][0] in partial else ()))
        layout = step.after
        partial.difference_update(step.summed)
    if summed := tuple(sorted(partial)):
        # If the slices must move anyway, it is enough to add up a part on each device.
        sizes = slice_shape(mesh, shape, layout) if layout != target else ()
        fitting = [at for at, size in enumerate(sizes) if size % parts(mesh, summed) == 0]
        fitting.sort(key=lambda at: partial.isdisjoint(target[at]))
        yield (
            step := Step(layout, _with(layout, fitting[0], summed) if fitting else layout, summed)
        )
        layout = step.after
    if layout != target:
        yield Step(layout, target)


@functools.lru_cache(1 << 16)
def _overlap(mesh: Ints, pairs: tuple[tuple[Ints, Ints], ...]) -> float:
    """The share of a tensor that a device holds both before and after, as a mean over devices."""
    coordinates = np.indices(mesh, sparse=True)

    def start(axes: Ints) -> Array:
        return start(axes[:-1]) * mesh[axes[-1]] + coordinates[axes[-1]] if axes else np.array(0)

    shared = np.ones(())
    for old, new in pairs:
        i, m, j, n = start(old), parts(mesh, old), start(new), parts(mesh, new)
        both = np.minimum((i + 1) * n, (j + 1) * m) - np.maximum(i * n, j * m)
        shared = shared * np.maximum(both, 0) / (m * n)
    return float(shared.mean())


def _received(mesh: Ints, step: Step) -> float:
    """The share of the whole tensor that a device receives."""
    after = 1 / parts(mesh, sum(step.after, ()))
    if step.summed:
        count = parts(mesh, step.summed)
        return after * (count - 1) * (1 if step.changed else 2 / count)
    # Numbered by first use, layouts that differ only in their axes' numbers share an answer.
    scale, numbers, pairs = 1, dict[int, int](), []
    for old, new in zip(step.before, step.after, strict=True):
        while old and new and old[0] == new[0]:
            scale, old, new = scale * mesh[old[0]], old[1:], new[1:]
        if old or new:
            first, second = ([numbers.setdefault(a, len(numbers)) for a in x] for x in (old, new))
            pairs.append((tuple(first), tuple(second)))
    return after - _overlap(tuple([mesh[axis] for axis in numbers]), tuple(pairs)) / scale


def traffic(mesh: Ints, shape: Ints, source: Side, target: Layout) -> tuple[float, int]:
    """The share of the tensor that a device receives on average, and in how many collectives."""
    if source.layout == target and not source.others:
        return 0, 0
    steps = [step for step in route(mesh, shape, source, target) if not step.is_local]
    return sum([_received(mesh, step) for step in steps]), len(steps)


def coordinate(mesh: Ints, axes: Ints) -> Value:
    """The number of this rank's slice among those that the axes make."""
    rank = ops.Rank()()
    total = rank.like(0)
    for axis in axes:
        above, own = (
            ops.FloorDiv()(rank, rank.like(parts(mesh, range(first, len(mesh)))))
            for first in (axis, axis + 1)
        )
        total = (total - above) * mesh[axis] + own
    return total


class Redistribute(Op):
    """A change of layout. It lasts only until derivatives are expanded, and is never written.

    The gradient of a partial sum is needed on every device, and that of an operand which devices
    share is a partial sum. So the adjoint is the same op, with the sides swapped.
    """

    mesh: Ints
    source: Side
    target: Side
    combiner: str = "sum"
    buckets: tuple[int, int] = (0, 0)  # of this direction, and of the other
    name = "redistribute"

    def infer(self, x: TensorType) -> TensorType:
        shape = whole_shape(self.mesh, x.shape, self.source.layout)
        return x._replace(shape=slice_shape(self.mesh, shape, self.target.layout))

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        swapped = Redistribute(self.mesh, self.target, self.source, "sum", self.buckets[::-1])
        return swapped(cotangent)

    def fold(self, x: Value) -> Value | None:
        return x if self.source == self.target and not self.source.others else None

    def as_collectives(self, x: Value) -> Value:
        shape = whole_shape(self.mesh, x.shape, self.source.layout)
        for step in route(self.mesh, shape, self.source, self.target.layout):
            x = self._sliced(step, x) if step.is_local else self._collective(step, shape)(x)
        return x

    def _sliced(self, step: Step, x: Value) -> Value:
        """A gather, so that it fuses, and so that one program serves every rank."""
        for at in step.changed:
            axes = step.after[at][len(step.before[at]) :]
            count = parts(self.mesh, axes)
            x = x.reshape(*x.shape[:at], count, x.shape[at] // count, *x.shape[at + 1 :])
            x = ops.Gather()(with_axis_moved(x, at, 0), coordinate(self.mesh, axes))
        return x

    def _collective(self, step: Step, shape: Ints) -> Op:
        (before, after, summed), mesh, bucket = step, self.mesh, self.buckets[0]
        if summed and step.changed:
            at = step.changed[0]
            return ops.ReduceScatter(self.combiner, at, mesh=mesh, axes=summed, bucket=bucket)
        if summed:
            return ops.AllReduce(self.combiner, mesh=mesh, axes=summed, bucket=bucket)
        for join in step.changed:
            axes = before[join][len(after[join]) :]
            if _with(after, join, axes) == before:
                return ops.AllGather(join, mesh=mesh, axes=axes)
            for split in step.changed:
                if split != join and _with(after, join, axes) == _with(before, split, axes):
                    return ops.AllToAll(split, join, mesh=mesh, axes=axes)
        return ops.Exchange.on(mesh, before, after, slice_shape(mesh, shape, after))
