"""Loop nests: their order, their vector axis, and their split into blocks."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sporec_dialects.index import Index, Variable, unflatten
from sporec_dialects.lanes import Lanes
from sporec_passes.targets.emitter import Bindings, Emitter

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
    unrolling: int = 1,
) -> Sequence[Lanes]:
    """The innermost loop repeats its body `unrolling` times, as far as that leaves no remainder."""
    if not axes:
        return body(values, carried) or ()
    first, *rest = axes
    copies = 1 if rest else math.gcd(unrolling, first.unit)

    def step(number: Index, carried: Sequence[Lanes]) -> Sequence[Lanes]:
        for copy in range(copies):
            here = {**values, first.variable: first.start + number * copies + copy}
            carried = nest(emitter, rest, carried, body, here, unrolling)
        return carried

    return emitter.fold(first.count_ // copies, carried, step)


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


@dataclass(frozen=True)
class Blocking:
    """Blocks of a box, with a chunk of each axis."""

    variables: tuple[Variable, ...]
    chunks: tuple[int, ...]

    @staticmethod
    def of_size(
        variables: Sequence[Variable], size: int, units: Mapping[Variable, int]
    ) -> "Blocking":
        """Even blocks of about `size` points, grown from the last axis in multiples of `units`."""
        variables = tuple(variables) or (Variable(1),)
        chunks = [min(units.get(variable, 1), variable.extent) for variable in variables]
        for at in reversed(range(len(variables))):
            extent, unit = variables[at].extent, chunks[at]
            room = max(size * unit // math.prod(chunks), unit)
            even = -(-extent // -(-extent // room))
            chunks[at] = min(-(-even // unit) * unit, extent)
            if chunks[at] < extent:
                break
        return Blocking(variables, tuple(chunks))

    @property
    def _grid(self) -> list[int]:
        return [-(-v.extent // chunk) for v, chunk in zip(self.variables, self.chunks, strict=True)]

    @property
    def count(self) -> int:
        return math.prod(self._grid)

    @property
    def size(self) -> int:
        return math.prod(self.chunks)

    @property
    def last_size(self) -> int:
        pairs = zip(self.variables, self.chunks, strict=True)
        return math.prod((variable.extent - 1) % chunk + 1 for variable, chunk in pairs)

    def axes(self, emitter: Emitter, block: Index) -> list[Axis]:
        axes = zip(self.variables, self.chunks, unflatten(block, self._grid), strict=True)
        return [
            Axis(v, at * n, emitter.minimum(Index(v.extent) - at * n, n), math.gcd(v.extent, n))
            for v, n, at in axes
        ]
