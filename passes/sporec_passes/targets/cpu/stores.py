"""Runs a kernel's stores over a block, a vector or a few neighbouring vectors at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sporec_dialects.elements import Element, Load, Lookup
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import vector
from sporec_dialects.tensors import I8, I16, U8
from sporec_passes.kernel import Store, indices_in, offsets_in, operands_within, walk
from sporec_passes.targets.emitter import AHEAD, Bindings, Emitter, Vectors
from sporec_passes.targets.loops import (
    Axis,
    merged,
    nest,
    resolved,
    stride_of,
    strips,
    vector_cost,
)

_MOST_REPEATED = 48  # elements of an expression that is written out for each row of a square
_MANY_ROWS, _PREFETCHED = 1024, 64  # of a table that may not be in cache, and the columns asked for

Supplier = Callable[[Sequence[Bindings], Variable], Sequence[Mapping[Element, Lanes]]]
"""Gives the values of a reduction at some points."""


class Step(NamedTuple):
    """What one pass of the innermost loop covers: `height` vectors that lie side by side."""

    along: Variable | None
    width: int
    across: Variable | None = None
    height: int = 1


def widening(stores: Sequence[Store]) -> int:
    """How many vectors of sums to store at once: narrow integers are packed two at a time."""
    return 2 if all(store.element.dtype in (U8, I8, I16) for store in stores) else 1


def step_for(stores: Sequence[Store], axes: Sequence[Axis], merging: Bindings, width: int) -> Step:
    """A vector along the axis that suits memory best, or a square if another suits the rest."""
    elements = [store.element for store in stores]
    offsets = [o.substitute(merging) for o in (*(s.offset for s in stores), *offsets_in(elements))]
    best = min(reversed(axes), key=lambda axis: vector_cost(axis, offsets, width), default=None)
    if best is None or best.longest == 1:
        return Step(None, width)
    far = [offset for offset in offsets if stride_of(offset, best.variable) > 1]
    if far and best.longest >= width and sum(1 for _ in walk(elements)) <= _MOST_REPEATED:
        for axis in reversed(axes):
            if axis.longest >= width and any(stride_of(o, axis.variable) == 1 for o in far):
                return Step(best.variable, width, axis.variable, width)
    return Step(best.variable, width)


def emit_block(
    emitter: Emitter,
    stores: Sequence[Store],
    axes: Sequence[Axis],
    fixed: Bindings,
    width: int,
    order: Index | None = None,
) -> None:
    """Runs stores that need no supplier, in the order of an offset: by default, the first one's."""
    written = [store.offset for store in stores]
    ordered = sorted(axes, key=lambda axis: -stride_of(order or written[0], axis.variable))
    kept, merging = merged(ordered, [*written, *indices_in(store.element for store in stores)])
    emit_stores(emitter, stores, kept, {**fixed, **merging}, step_for(stores, kept, merging, width))


def emit_stores(
    emitter: Emitter,
    stores: Sequence[Store],
    axes: Sequence[Axis],
    bindings: Bindings,
    step: Step,
    supply: Supplier | None = None,
) -> None:
    along, across = (
        next((axis for axis in axes if axis.variable is variable), None)
        for variable in (step.along, step.across)
    )

    def at(rows: Sequence[Bindings], lane: Variable) -> None:
        points = [resolved(bindings, values) for values in rows]
        given = supply(points, lane) if supply else _crossing_loads(emitter, stores, points, lane)
        store_points(emitter, stores, points, lane, given)

    def run(rows: Sequence[Bindings]) -> None:
        if along is None:
            at(rows, Variable(1))
        else:
            strips(
                emitter,
                along,
                step.width,
                lambda i, lane: at([{**values, along.variable: i} for values in rows], lane),
            )

    def outer(values: Bindings, _: Sequence[Lanes]) -> None:
        if across is None:
            if others and along and not supply:
                prefetch_rows(emitter, stores, others[-1].variable, along, bindings, values)
            run([values])
            return

        def band(index: Index, row: Variable) -> None:
            places = (index.substitute({row: Index(i)}) for i in range(row.extent))
            run([{**values, across.variable: place} for place in places])

        strips(emitter, across, step.height, band)

    others = [axis for axis in axes if axis is not along and axis is not across]
    nest(emitter, others, (), outer, {})


def prefetch_rows(
    emitter: Emitter,
    stores: Sequence[Store],
    rows: Variable,
    along: Axis,
    merging: Bindings,
    values: Bindings,
) -> None:
    """Asks for the start of what a later row looks up. The hardware follows from there."""
    elements = [store.element for store in stores]
    if any(
        isinstance(x, Lookup) and x.variable.extent > _MANY_ROWS for x in operands_within(elements)
    ):
        later = emitter.minimum(values[rows] + AHEAD, rows.extent - 1)
        lane = Variable(min(along.longest, _PREFETCHED))
        point = {**values, rows: later, along.variable: along.start + Index.of(lane)}
        Vectors(emitter, resolved(merging, point), lane).prefetch(*elements)


def store_points(
    emitter: Emitter,
    stores: Sequence[Store],
    points: Sequence[Bindings],
    lane: Variable,
    given: Sequence[Mapping[Element, Lanes]],
) -> None:
    rows = [Vectors(emitter, p, lane, known) for p, known in zip(points, given, strict=True)]
    # A result may share its buffer with an argument, so all loads come first.
    results = [[row.value(store.element) for store in stores] for row in rows]
    for store, values in zip(stores, zip(*results, strict=True), strict=True):
        dtype = store.element.dtype
        if crossing := _crossing(store.offset, points, lane):
            for offset, lanes in zip(crossing, _transposed(values), strict=True):
                Vectors(emitter, {}, lane).store(store.buffer, offset, lanes, dtype)
        else:
            for row, lanes in zip(rows, values, strict=True):
                row.store(store.buffer, store.offset, lanes, dtype)


def _crossing(offset: Index, points: Sequence[Bindings], lane: Variable) -> list[Index]:
    """If memory runs across a square's vectors and not along them, the offsets of those runs."""
    if len(points) != lane.extent or lane.extent.bit_count() != 1:
        return []
    first, *others = (offset.substitute(point).without_remainders() for point in points)
    if first.stride(lane) in (0, 1) or any(o != first + i for i, o in enumerate(others, 1)):
        return []
    return [first.substitute({lane: Index(i)}) + Index.of(lane) for i in range(lane.extent)]


def _crossing_loads(
    emitter: Emitter, stores: Sequence[Store], points: Sequence[Bindings], lane: Variable
) -> list[dict[Element, Lanes]]:
    given: list[dict[Element, Lanes]] = [{} for _ in points]
    for element in operands_within(store.element for store in stores if len(points) > 1):
        if isinstance(element, Load) and (crossing := _crossing(element.offset, points, lane)):
            loads = (Load(element.dtype, element.buffer, offset) for offset in crossing)
            runs = list(map(Vectors(emitter, {}, lane).value, loads))
            for known, lanes in zip(given, _transposed(runs), strict=True):
                known[element] = lanes
    return given


def _transposed(rows: Sequence[Lanes]) -> list[Lanes]:
    """Each round exchanges one bit of the row's number with that bit of the lane's."""
    rows, size = list(rows), len(rows)
    for bit in (1 << power for power in range(size.bit_length() - 1)):
        for low in (row for row in range(size) if not row & bit):
            a, b = rows[low], rows[low + bit]
            for half in (0, bit):
                mask = [(i & ~bit) + half + size * bool(i & bit) for i in range(size)]
                rows[low + half] = Lanes(vector.shuffle(a.value, b.value, mask), a.dtype, size)
    return rows
