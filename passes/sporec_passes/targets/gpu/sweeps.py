"""How the threads of a block share points, so that neighbours touch neighbouring memory."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from sporec_dialects.elements import Element, Load, Within
from sporec_dialects.index import Index, Variable, unflatten
from sporec_passes.kernel import Store, cost_of, indices_in, walk
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import CHUNK, Block, Thread, multiple_of
from sporec_passes.targets.loops import Axis, merged, resolved, stride_of

_WIDEST, _MOST_WRITTEN = 8, 1200  # lanes, and instructions that a thread's code repeats
_IN_FLIGHT = 4  # vectors that a thread loads before it stores the first


def widest(elements: Sequence[Element]) -> int:
    """The lanes that fill a chunk with the narrowest of what is read and written."""
    touched = [*elements, *(x for x in walk(elements) if isinstance(x, Load))]
    width = min(CHUNK // min(x.dtype.itemsize for x in touched), _WIDEST)
    cost = cost_of(elements)
    while width > 1 and width * cost > _MOST_WRITTEN:
        width //= 2
    return width


def run_length(offset_at: Callable[[Index], Index], extent: int, most: int) -> int:
    """How many neighbours along an axis lie side by side, from an aligned start."""
    width = math.gcd(most, extent)
    while width > 1:
        lane = Variable(width)
        offset = offset_at(Index.of(Variable(extent // width)) * width + Index.of(lane))
        offset = offset.without_remainders()
        if offset.stride(lane) == 1 and multiple_of(offset, lane) == width:
            break
        width //= 2
    return max(width, 1)


def indices_of_stores(stores: Sequence[Store]) -> list[Index]:
    return [*(store.offset for store in stores), *indices_in(x.element for x in stores)]


def bound(variables: Sequence[Variable], number: Index) -> dict[Variable, Index]:
    places = unflatten(number, [variable.extent for variable in variables])
    return dict(zip(variables, places, strict=True))


class Box:
    """Some axes as one line of points, in the order of the `leading` offsets."""

    def __init__(
        self, variables: Iterable[Variable], indices: Sequence[Index], leading: Sequence[Index]
    ) -> None:
        def distance(variable: Variable) -> float:
            return min(filter(None, (stride_of(x, variable) for x in leading)), default=math.inf)

        ordered = sorted(variables, key=distance, reverse=True)
        axes, self.merging = merged([*map(Axis.whole, ordered)], indices)
        self.variables = [axis.variable for axis in axes] or [Variable(1)]
        self.size = math.prod(variable.extent for variable in self.variables)
        self._leading = leading

    def point(self, number: Index) -> Bindings:
        return resolved(self.merging, bound(self.variables, number))

    def width(self, most: int) -> int:
        """Of a thread's vector. With one axis, the last points may be left over."""
        if len(self.variables) > 1:
            extent, most = self.size, math.gcd(most, self.variables[-1].extent)
        else:
            extent = self.size // most * most or self.size

        def own(offset: Index) -> int:
            return run_length(lambda at: offset.substitute(self.point(at)), extent, most)

        return max(map(own, self._leading), default=1) if extent else 1


def store_points(
    block: Block,
    stores: Sequence[Store],
    threads: Sequence[Thread],
    conditions: Sequence[Sequence[Within]] = ((),),
) -> None:
    # A result may share its buffer with an argument, so all loads come first.
    results = [[thread.value(store.element) for store in stores] for thread in threads]
    for thread, values, own in zip(threads, results, conditions, strict=True):
        with block.when(*own):
            for store, lanes in zip(stores, values, strict=True):
                thread.store(store.buffer, store.offset, lanes, store.element.dtype)


class Side(NamedTuple):
    """Of a tile, which may reach beyond the `limit` of its axis."""

    start: Index
    size: int
    limit: int


def sweep_tile(
    block: Block,
    stores: Sequence[Store],
    rows: Side,
    columns: Side,
    width: int,
    point: Callable[[Index, Index], Bindings],
) -> None:
    """Runs the stores at each row and column within the limits, with vectors along the rows."""
    across = min(columns.size // width, block.threads)
    pace, lane = block.threads // across, Variable(width)
    steps, cost = -(-rows.size // pace), width * cost_of(store.element for store in stores)
    batch = math.gcd(steps, _IN_FLIGHT if _IN_FLIGHT * cost <= _MOST_WRITTEN else 1)
    own_row, own_column = divmod(block.thread, across)

    def step(number: Index) -> None:
        band, part = divmod(number, columns.size // width // across)
        column = columns.start + (part * across + own_column) * width
        first = band * batch * pace + own_row
        top, *others = (rows.start + first + i * pace for i in range(batch))
        with block.when(
            Within(first, rows.size), Within(top, rows.limit), Within(column, columns.limit)
        ):
            conditions = [[], *([Within(row, rows.limit)] for row in others)]
            # A row that is too far repeats the first, and is not stored.
            safe = [
                block.either(own, row, top, rows.limit)
                for own, row in zip(conditions, [top, *others], strict=True)
            ]
            threads = [Thread(block, point(row, column + Index.of(lane)), lane) for row in safe]
            store_points(block, stores, threads, conditions)

    block.loop(Index(steps // batch * (columns.size // width // across)), step)
