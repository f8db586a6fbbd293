"""The schedule of kernels that are elementwise, or reductions with an elementwise epilogue."""

import math
from collections.abc import Sequence

from sporec_dialects.elements import Apply, Element
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import Reduction
from sporec_dialects.tensors import F32, compute_dtype
from sporec_passes.kernel import Kernel, cost_of, indices_in, offsets_in, walk
from sporec_passes.target import Target
from sporec_passes.targets.combining import across_lanes, combined
from sporec_passes.targets.cpu.stores import Step, emit_stores, step_for, widening
from sporec_passes.targets.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.loops import (
    Axis,
    Blocking,
    merged,
    nest,
    resolved,
    stride_of,
    vector_cost,
)

ITEM_ELEMENTS = 8192  # of a cheap op: enough work to be worth handing to a thread
_CHEAP = 4  # instructions for each of those
_MOST_ITEMS = 512  # more would only add to the cost of finding a block
_CHAINS = 8  # independent sums, which hide the latency of a multiply-add
_TAPS, _MOST_UNROLLED = 7, 600  # the longest inner loop, and the elements, that are written out
_SQUARE = 64  # the side of a transposed block, whose rows then fill some cache lines
_FEW_POINTS = 1024  # too few to repay compiling more code


class PointwiseSchedule:
    scratch_elements = 0
    scratch_dtype = F32

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._computed, self._terms = list(kernel.computed.values()), kernel.terms
        self._combiners = [x.op.combiner for x in kernel.computed if isinstance(x.op, Reduction)]
        variables, self._stores = kernel.axes, kernel.stores
        if not self._terms and math.prod(v.extent for v in variables) >= _FEW_POINTS:
            unrolled = kernel.unrolled(parts) if (parts := kernel.parts()) else None
            if unrolled and len([*walk(x.element for x in unrolled[1])]) <= _MOST_UNROLLED:
                variables, self._stores = unrolled
        stored = [store.element for store in self._stores]
        elements = [*self._terms, *stored]
        indices = [*(store.offset for store in self._stores), *indices_in(elements)]
        self._outer, self._outer_merging = merged([*map(Axis.whole, variables)], indices)
        read = offsets_in(self._terms)
        inner = sorted(kernel.inner, key=lambda v: -sum(stride_of(offset, v) for offset in read))
        self._inner, self._inner_merging = merged([*map(Axis.whole, inner)], indices)

        depth, width = (
            math.prod(v.extent for v in inner),
            min(target.lanes(x.dtype) for x in elements),
        )
        if self._terms:
            merging = {**self._outer_merging, **self._inner_merging}
            self._step = self._reduction_step([o.substitute(merging) for o in read], width)
        elif any(isinstance(x, Apply) and x.op.is_serial for x in walk(elements)):
            self._step = Step(
                step_for(self._stores, self._outer, self._outer_merging, width).along, 4 * width
            )
        else:
            width *= widening(self._stores)
            self._step = step_for(self._stores, self._outer, self._outer_merging, width)

        along, width, across, height = self._step
        units = {along: width, across: height}
        if across and not self._terms:
            units = dict.fromkeys(units, _SQUARE)
        cost = max(depth * cost_of(self._terms) + cost_of(stored) + len(stored), _CHEAP)
        outer = [axis.variable for axis in self._outer]
        size = max(
            ITEM_ELEMENTS * _CHEAP // cost, math.prod(v.extent for v in outer) // _MOST_ITEMS
        )
        self._blocking = Blocking.of_size(outer, size, {v: n for v, n in units.items() if v})
        self.items = self._blocking.count

    def _reduction_step(self, read: Sequence[Index], width: int) -> Step:
        """Vectors run along a kept axis, or along a reduced one if that reads memory better."""
        candidates = [*reversed(self._outer), *(axis for axis in self._inner if axis.longest)]
        best = min(candidates, key=lambda axis: vector_cost(axis, read, width), default=None)
        if best is None:
            return Step(None, width)
        if not self._inner or any(stride_of(offset, best.variable) > 1 for offset in read):
            return Step(best.variable, width)
        written = [store.offset.substitute(self._outer_merging) for store in self._stores]
        far = [offset for offset in written if stride_of(offset, best.variable) > 1]
        for axis in self._outer if best in self._outer and len(self._terms) == 1 else ():
            if axis.longest >= width and any(stride_of(o, axis.variable) == 1 for o in far):
                return Step(best.variable, width, axis.variable, width)
        chains = max(_CHAINS // len(self._terms), 2)
        # Neighbours along an axis that some load ignores can share that load.
        moving = [o for o in read if any(stride_of(o, axis.variable) for axis in self._inner)]
        for axis in reversed(self._outer):
            if axis is not best and any(stride_of(o, axis.variable) == 0 for o in moving):
                heights = range(min(chains, axis.longest), chains // 2 - 1, -1)
                height = next((n for n in heights if axis.longest % n == 0), chains // 2)
                height = min(height, axis.longest)
                return Step(best.variable, width * min(chains // height, 4), axis.variable, height)
        return Step(best.variable, width * (chains // 2 if chains > 2 else 2))

    def emit(self, emitter: Emitter, item: Index) -> None:
        def supply(points: Sequence[Bindings], lane: Variable) -> list[dict[Element, Lanes]]:
            totals = iter(self._reduce(emitter, points, lane))
            return [
                {x: next(totals).cast(x.dtype).cast(compute_dtype(x.dtype)) for x in self._computed}
                for _ in points
            ]

        axes, supplier = self._blocking.axes(emitter, item), supply if self._terms else None
        emit_stores(emitter, self._stores, axes, self._outer_merging, self._step, supplier)

    def _reduce(
        self, emitter: Emitter, points: Sequence[Bindings], lane: Variable
    ) -> Sequence[Lanes]:
        """Each reduction's total at each point."""
        along = next((axis for axis in self._inner if axis.variable is self._step.along), None)
        if along is None:
            return self._accumulate(emitter, self._inner, points, lane, {})
        others, width = [axis for axis in self._inner if axis is not along], self._step.width
        whole, rest = divmod(along.longest, width)
        parts = []
        for start, count, size in ((0, whole, width), (whole * width, 1, rest)):
            if count and size:
                step, lanes = Variable(count), Variable(size)
                stepping = {along.variable: Index.of(step) * size + Index.of(lanes) + start}
                axes = [*others, Axis.whole(step)]
                parts.append(self._accumulate(emitter, axes, points, lanes, stepping))
        totals = zip(self._combiners * len(points), *parts, strict=True)
        return [across_lanes(combiner, vectors) for combiner, *vectors in totals]

    def _accumulate(
        self,
        emitter: Emitter,
        axes: Sequence[Axis],
        points: Sequence[Bindings],
        lane: Variable,
        stepping: Bindings,
    ) -> Sequence[Lanes]:
        """A short last axis is written out, so that overlapping windows share their loads."""
        taps: list[Bindings] = [{}]
        size = len([*walk(self._terms)]) * len(points)
        if (
            axes
            and 0 < axes[-1].longest <= min(_TAPS, _MOST_UNROLLED // 4 // size)
            and not stepping
        ):
            *axes, last = axes
            taps = [{last.variable: Index(i)} for i in range(last.longest)]

        def step(inner: Bindings, totals: Sequence[Lanes]) -> list[Lanes]:
            bound = [
                resolved(self._inner_merging, resolved(stepping, {**inner, **t})) for t in taps
            ]
            old, new = iter(totals), []
            for point in points:
                rows = [Vectors(emitter, {**values, **point}, lane) for values in bound]
                for combiner, term in zip(self._combiners, self._terms, strict=True):
                    total = next(old)
                    for row in rows:
                        total = combined(row, combiner, total, term)
                    new.append(total)
            return new

        dtypes = [compute_dtype(term.dtype) for term in self._terms]
        initial = [
            Lanes.constant(combiner.identity(dtype), dtype, lane.extent)
            for combiner, dtype in zip(self._combiners, dtypes, strict=True)
        ]
        return nest(emitter, axes, initial * len(points), step, {})
