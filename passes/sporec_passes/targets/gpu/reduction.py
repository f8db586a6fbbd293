"""The schedule of reductions, with their epilogue.

Some threads share each point, and each takes a part of its terms. Shuffles join the parts within
a warp, and shared memory those of several warps.
"""

from collections.abc import Sequence

from sporec_dialects.elements import Load, Within
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import Reduction
from sporec_dialects.tensors import compute_dtype
from sporec_passes.kernel import Kernel, cost_of, indices_in, offsets_in
from sporec_passes.targets.combining import across_lanes, combined
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import THREADS, WARP, Block, Room, Thread, power_above
from sporec_passes.targets.gpu.sweeps import Box, indices_of_stores, store_points, widest
from sporec_passes.targets.loops import Axis, vector_cost

_BUSY = 1 << 17  # threads that fill a card
_NEIGHBOURS = 8  # threads whose vectors make whole cache lines
_UNROLLED, _MOST_UNROLLED = 4, 800  # steps of a long loop, and instructions of a short one


class ReductionSchedule:
    def __init__(self, kernel: Kernel, room: Room) -> None:
        self._kernel, self._terms = kernel, kernel.terms
        self._combiners = [x.op.combiner for x in kernel.computed if isinstance(x.op, Reduction)]
        self._dtypes = [compute_dtype(term.dtype) for term in self._terms]
        indices = [*indices_of_stores(kernel.stores), *indices_in(self._terms)]
        read = offsets_in(self._terms)
        self._outer, self._inner = (Box(x, indices, read) for x in (kernel.axes, kernel.inner))

        def cost(box: Box) -> float:
            offsets = [offset.substitute(box.merging) for offset in read]
            return vector_cost(Axis.whole(box.variables[-1]), offsets, WARP)

        # Neighbouring threads, and each one's lanes, run along the terms or along the points.
        self._is_by_rows = self._inner.size > 1 and cost(self._inner) < cost(self._outer)
        along = self._inner if self._is_by_rows else self._outer
        most = widest([*self._terms, *(x.element for x in kernel.stores)])
        size = sum(dtype.itemsize for dtype in self._dtypes)
        while most > 1 and most * size * THREADS > room.shared_bytes:
            most //= 2
        width = along.width(most)
        self._width = width if along.size % width == 0 else 1
        self._points = self._outer.size // (1 if self._is_by_rows else self._width)
        self._steps = self._inner.size // (self._width if self._is_by_rows else 1)
        self._parts = self._count_parts(room)
        self.threads = room.threads_for(self._points * self._parts)
        self.items = -(-self._points * self._parts // self.threads)
        # Between the threads that share a point.
        self._distance = 1 if self._is_by_rows else self.threads // self._parts
        self._lanes = 1 if self._is_by_rows else self._width  # of a total
        spans_warps = self._parts > 1 and self._distance * self._parts > WARP
        self.scratch_bytes = self.threads * self._lanes * size * spans_warps

    def _count_parts(self, room: Room) -> int:
        threads, busy = room.threads or THREADS, room.threads or _BUSY
        wanted = power_above(-(-busy // self._points))
        if self._is_by_rows:
            return min(max(wanted, _NEIGHBOURS), power_above(self._steps), threads)
        beside = min(power_above(self._points), _NEIGHBOURS if self._width > 1 else WARP)
        return min(wanted, power_above(self._steps // (2 * _UNROLLED)), threads // beside)

    def emit(self, block: Block, item: Index) -> None:
        groups = self.threads // self._parts
        if self._is_by_rows:
            group, part = divmod(block.thread, self._parts)
        else:
            part, group = divmod(block.thread, groups)
        number, lane = item * groups + group, Variable(self._lanes)
        # Every thread takes part in the shuffles, so those with no point repeat the first.
        exists = Within(number, self._points)
        safe = block.either([exists], number, Index(), self._points)
        point = self._outer.point(safe * self._lanes + Index.of(lane))
        totals = self._accumulated(block, point, lane, part)
        mask = self._distance
        while mask < min(self._distance * self._parts, WARP):
            totals = self._joined(totals, [block.exchanged(x, mask) for x in totals])
            mask *= 2
        others = self._published(block, totals, lane) if self.scratch_bytes else []
        with block.when(exists, Within(part, 1)):
            for distance in range(mask, self._distance * self._parts, mask):
                reader = Thread(block, {}, lane)
                moved = [Load(x.dtype, x.buffer, x.offset + distance * lane.extent) for x in others]
                totals = self._joined(totals, [*map(reader.value, moved)])
            results = zip(self._kernel.computed.values(), totals, strict=True)
            given = {x: total.cast(x.dtype).cast(total.dtype) for x, total in results}
            store_points(block, self._kernel.stores, [Thread(block, point, lane, given)])

    def _joined(self, totals: Sequence[Lanes], others: Sequence[Lanes]) -> list[Lanes]:
        return [op.lower(a, b) for op, a, b in zip(self._combiners, totals, others, strict=True)]

    def _published(self, block: Block, totals: Sequence[Lanes], lane: Variable) -> list[Load]:
        """Puts each thread's totals in shared memory."""
        size, start, loads = self.threads * lane.extent, 0, []
        offset = block.thread * lane.extent + Index.of(lane)
        for total in totals:
            loads.append(Load(total.dtype, block.scratch(start, size, total.dtype), offset))
            Thread(block, {}, lane).store(loads[-1].buffer, offset, total, total.dtype)
            start += size * total.dtype.itemsize
        block.barrier()
        return loads

    def _accumulated(
        self, block: Block, point: Bindings, lane: Variable, part: Index
    ) -> Sequence[Lanes]:
        """The thread's own part of each total."""
        lane = Variable(self._width) if self._is_by_rows else lane

        def step(turn: Index, totals: Sequence[Lanes]) -> list[Lanes]:
            at = turn * self._parts + part
            is_due = block.all_hold([Within(at, self._steps)])
            at = block.either([Within(at, self._steps)], at, Index(), self._steps)
            at = at * self._width + Index.of(lane) if self._is_by_rows else at
            thread = Thread(block, {**point, **self._inner.point(at)}, lane)
            triples = zip(self._combiners, totals, self._terms, strict=True)
            new = [combined(thread, *each) for each in triples]
            if is_due is None:
                return new
            flags = Lanes.splat(is_due.scalar(), is_due.dtype, lane.extent)
            return [flags.where(x, old) for x, old in zip(new, totals, strict=True)]

        def several(number: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
            for copy in range(copies):
                totals = step(number * copies + copy, totals)
            return totals

        whole, size = self._steps // self._parts, self._width * cost_of(self._terms)
        copies = whole if whole * size <= _MOST_UNROLLED else min(_MOST_UNROLLED // size, _UNROLLED)
        copies = max(copies, 1)
        totals: Sequence[Lanes] = [
            Lanes.constant(op.identity(dtype), dtype, lane.extent)
            for op, dtype in zip(self._combiners, self._dtypes, strict=True)
        ]
        totals = block.fold(Index(whole // copies), totals, several)
        for turn in range(whole // copies * copies, -(-self._steps // self._parts)):
            totals = step(Index(turn), totals)
        if not self._is_by_rows:
            return totals
        return [across_lanes(op, [x]) for op, x in zip(self._combiners, totals, strict=True)]
