"""Loop nests: their order, their vector axis, and their split into blocks."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sporec_dialects.elements import Element
from sporec_dialects.index import Index, Variable, unflatten
from sporec_dialects.lanes import Lanes
from sporec_passes.kernel import Store, indices_in, offsets_in
from sporec_passes.targets.cpu.emitter import Bindings, Emitter, Vectors

_IRREGULAR = 1 << 10  # the stride assumed of an index with divisions


class Axis(NamedTuple):
    """A loop that gives `variable` the values `start + range(count)`."""

    variable: Variable
    start: Index
    count_: Index
    unit: int  # divides every count

    @staticmethod
    def whole(variable: Variable) -> "Axis":
        return Axis(variable, Index(), Index(variable.extent), variable.extent)

    @property
    def longest(self) -> int:
        return self.count_.bounds[1]


def stride_of(index: Index, variable: Variable) -> int:
    """The distance between neighbours, where a run of eight is evenly spaced."""
    stride = index.stride(variable)
    if stride is None:
        lane, run = Variable(8), Variable(-(-variable.extent // 8))
        stride = index.substitute({variable: Index.of(run) * 8 + Index.of(lane)}).stride(lane)
    return _IRREGULAR if stride is None else abs(stride)


def merged(axes: Sequence[Axis], indices: Sequence[Index]) -> tuple[list[Axis], Bindings]:
    """Joins neighbours that every index walks as one. The bindings say what became of the rest."""
    kept: list[Axis] = []
    bindings: dict[Variable, Index] = {}
    for axis in axes:
        if axis.longest == 1 and not axis.count_.terms:
            bindings[axis.variable] = axis.start
            continue
        size = axis.variable.extent
        if kept and axis.count_ == Index(size) and _adjacent(kept[-1], axis, indices, bindings):
            outer = kept.pop()
            joined = Variable(outer.variable.extent * size)
            # The inner variable runs on past its extent, which is sound where indices are linear.
            previous = next((v for v, i in bindings.items() if i == Index.of(outer.variable)), None)
            bindings[previous or outer.variable] = Index()
            bindings[axis.variable] = Index.of(joined)
            kept.append(Axis(joined, outer.start * size, outer.count_ * size, outer.unit * size))
        else:
            kept.append(axis)
    return kept, bindings


def _adjacent(outer: Axis, inner: Axis, indices: Sequence[Index], bindings: Bindings) -> bool:
    for original in indices:
        index = original.substitute(bindings)
        far, near = index.stride(outer.variable), index.stride(inner.variable)
        if far is None or near is None or far != near * inner.variable.extent:
            return False
    return True


def resolved(merging: Bindings, values: Bindings) -> Bindings:
    return {**values, **{v: index.substitute(values) for v, index in merging.items()}}


def vector_cost(axis: Axis, offsets: Iterable[Index], width: int) -> float:
    """Memory instructions for each element, if this axis were the vector."""
    lanes = axis.longest / -(-axis.longest // width)
    return 1 / lanes + sum(1 / lanes if stride_of(o, axis.variable) <= 1 else 1.5 for o in offsets)


def nest(
    emitter: Emitter,
    axes: Sequence[Axis],
    carried: Sequence[Lanes],
    body: Callable[[Bindings, Sequence[Lanes]], Sequence[Lanes] | None],
    values: Bindings,
) -> Sequence[Lanes]:
    if not axes:
        return body(values, carried) or ()
    first = axes[0]
    return emitter.fold(
        first.count_,
        carried,
        lambda i, c: nest(emitter, axes[1:], c, body, {**values, first.variable: first.start + i}),
    )


def strips(
    emitter: Emitter, axis: Axis, width: int, body: Callable[[Index, Variable], object]
) -> None:
    """Calls `body(index, lane)` for whole vectors along an axis, then for narrower ones."""

    def run(start: Index, count: Index, lanes: int) -> None:
        lane = Variable(lanes)
        emitter.loop(count, lambda step: body(start + step * lanes + Index.of(lane), lane))

    whole, rest = divmod(axis.count_, width)
    run(axis.start, whole, width)
    if axis.unit % width:
        narrow = math.gcd(axis.unit, width) if rest.terms else rest.constant
        run(axis.start + whole * width, rest // narrow if rest.terms else Index(1), narrow)


Supplier = Callable[[Bindings, Variable], Mapping[Element, Lanes]]


def emit_stores(
    emitter: Emitter,
    stores: Sequence[Store],
    axes: Sequence[Axis],
    bindings: Bindings,
    supply: Supplier | None = None,
    *,
    along: Axis | None,
    width: int,
) -> None:
    """Runs the stores over the axes, with vectors `along` one of them."""

    def point(values: Bindings, lane: Variable) -> None:
        values = resolved(bindings, values)
        vectors = Vectors(emitter, values, lane, supply(values, lane) if supply else None)
        # A result may share its buffer with an argument, so all loads come first.
        results = [vectors.value(store.element) for store in stores]
        for store, lanes in zip(stores, results, strict=True):
            vectors.store(store.buffer, store.offset, lanes, store.element.dtype)

    def row(values: Bindings, _: Sequence[Lanes]) -> None:
        if along is None:
            point(values, Variable(1))
        else:
            strips(
                emitter, along, width, lambda i, lane: point({**values, along.variable: i}, lane)
            )

    nest(emitter, [axis for axis in axes if axis is not along], (), row, {})


def emit_block(
    emitter: Emitter, stores: Sequence[Store], axes: Sequence[Axis], fixed: Bindings, width: int
) -> None:
    """Runs stores that need no supplier over a block, in the order of the first one's memory."""
    elements = [store.element for store in stores]
    written = [store.offset for store in stores]
    ordered = sorted(axes, key=lambda axis: -stride_of(written[0], axis.variable))
    kept, merging = merged(ordered, [*written, *indices_in(elements)])
    offsets = [o.substitute(merging) for o in (*written, *offsets_in(elements))]
    along = min(reversed(kept), key=lambda axis: vector_cost(axis, offsets, width), default=None)
    emit_stores(emitter, stores, kept, {**fixed, **merging}, along=along, width=width)


@dataclass(frozen=True)
class Blocking:
    """Blocks of a box: one value of the axes before `split`, a chunk of it, and all of the rest."""

    variables: tuple[Variable, ...]
    split: int
    chunk: int

    @staticmethod
    def of_size(
        variables: Sequence[Variable], size: int, units: Mapping[Variable, int]
    ) -> "Blocking":
        """Even blocks of about `size` points, with chunks in multiples of a variable's unit."""
        variables = tuple(variables) or (Variable(1),)
        split, inner = len(variables) - 1, 1
        while split and inner * variables[split].extent <= size:
            inner *= variables[split].extent
            split -= 1
        extent, unit = variables[split].extent, units.get(variables[split], 1)
        chunk = -(-extent // -(-extent * inner // max(size, inner)))
        return Blocking(variables, split, min(-(-chunk // unit) * unit, extent))

    @property
    def _grid(self) -> list[int]:
        *outer, split = (variable.extent for variable in self.variables[: self.split + 1])
        return [*outer, -(-split // self.chunk)]

    @property
    def count(self) -> int:
        return math.prod(self._grid)

    @property
    def inner(self) -> int:
        return math.prod(variable.extent for variable in self.variables[self.split + 1 :])

    @property
    def size(self) -> int:
        return self.chunk * self.inner

    @property
    def last_size(self) -> int:
        return ((self.variables[self.split].extent - 1) % self.chunk + 1) * self.inner

    def axes(self, emitter: Emitter, block: Index) -> list[Axis]:
        *outer, at = unflatten(block, self._grid)
        variable = self.variables[self.split]
        count = emitter.minimum(Index(variable.extent) - at * self.chunk, self.chunk)
        return [
            *(Axis(v, i, Index(1), 1) for v, i in zip(self.variables, outer, strict=False)),
            Axis(variable, at * self.chunk, count, math.gcd(variable.extent, self.chunk)),
            *map(Axis.whole, self.variables[self.split + 1 :]),
        ]
