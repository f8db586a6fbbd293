"""The schedule of a matmul, and so of every convolution, with its epilogue.

A work item is a block of rows and columns. For each block of the depth, register tiles add
products into scratch, panel by panel; the epilogue then reads the block while it is in cache.
If the depth is short, a light epilogue runs on the registers instead.

The right operand is packed into panels block by block, unless it comes in panels. The left one is
read where it lies, through its views, unless its depth has a long stride.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from sporec_dialects import ops
from sporec_dialects.elements import Apply, Element, Load, Within
from sporec_dialects.index import Index, Variable, flatten, unflatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import scf
from sporec_dialects.tensors import compute_dtype
from sporec_passes.kernel import Kernel, Store, cost_of, offsets_in, replaced
from sporec_passes.target import Target
from sporec_passes.targets.cpu.factors import Factors
from sporec_passes.targets.cpu.stores import emit_block, store_points, widening
from sporec_passes.targets.cpu.tiling import (
    COPY,
    LINE,
    READ,
    TRANSPOSE,
    Tiling,
    panel_width,
    tile_rows,
    tiles,
)
from sporec_passes.targets.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.loops import Axis, Blocking, nest, resolved, stride_of

_SHORT, _LIGHT = 192, 12  # the depth and the instructions of an epilogue that runs on registers
_LARGE = 1 << 30  # multiply-adds, from which unrolling is worth its time to compile
_NEAR = 4  # panels between the rows of a right operand that is read in place


def _local(axes: Sequence[Axis]) -> Index:
    """The row-major position within a block."""
    within = [Index.of(a.variable) - a.start if a.longest > 1 else Index() for a in axes]
    return flatten(within, [axis.longest for axis in axes])


class _Block(NamedTuple):
    """A work item, at one block of the depth."""

    fixed: Bindings
    rows: list[Axis]
    columns: Axis
    depth: list[Axis]
    step: Index  # the number of that block
    lhs: Element
    rhs: Element
    sums: Load


class MatMulSchedule:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel, self._scratch = kernel, len(kernel.buffers)
        ((product, self._computed),) = kernel.computed.items()
        assert isinstance(product.op, ops.MatMul)
        self._batch, self._column = kernel.axes[: product.op.batch], kernel.axes[-1]
        rows = kernel.axes[product.op.batch : -1]
        self.scratch_dtype = dtype = compute_dtype(product.dtype)
        self._factors = factors = Factors(kernel, dtype, target)
        self._lhs, self._rhs, self._merging = factors.lhs, factors.rhs, factors.merging
        self._left, self._right = (
            next(iter(offsets_in([x])), Index()).substitute(self._merging)
            for x in (self._lhs, self._rhs)
        )
        depth = factors.depth

        self._lanes = target.lanes(dtype)
        self._panel = panel_width(self._column.extent, dtype, target)
        self._tallest = tile_rows(self._panel, dtype, target)
        strides = [self._left.stride(variable) for variable in depth]
        is_far = min((abs(s) for s in strides if s), default=0) > LINE
        is_reused = self._column.extent > self._panel
        is_converted = self._lhs.dtype != dtype or isinstance(self._lhs, Apply)
        self._packs_left = None in strides or (is_reused and (is_far or is_converted))
        self._pitch_right = self._panel_pitch(depth)
        # L1 holds a line of the right operand for each step, and one of the left if that is far.
        steps = target.l1_bytes * (3 if is_far else 6) // 8 // (LINE * max(dtype.itemsize, 4))
        self._depth = Blocking.of_size(depth, steps, dict.fromkeys(depth[-1:], LINE))
        packing = COPY if stride_of(self._right, self._column) == 1 else TRANSPOSE
        self._rows, self._columns = Tiling(
            target,
            dtype,
            math.prod(variable.extent for variable in self._batch),
            rows,
            [stride_of(self._left, variable) for variable in rows],
            self._column,
            math.prod(variable.extent for variable in depth),
            self._depth.size,
            READ + COPY * self._packs_left,
            READ + packing * (not self._pitch_right),
            not self._pitch_right,
        ).best()

        self._grid = [*(v.extent for v in self._batch), self._rows.count, self._columns.count]
        self.items = math.prod(self._grid)
        # On Intel's cores a loop's counting takes turns from the multiply-adds.
        is_large = math.prod(v.extent for v in (*kernel.axes, *depth)) >= _LARGE
        self._unrolling = 4 if is_large else 1
        self._is_direct = self._fits_registers()
        self._plan_scratch(target)

    def _plan_scratch(self, target: Target) -> None:
        """It holds the sums, then the packed right block, then the packed left one."""
        width = -(-self._columns.size // self._panel) * self._panel
        right_bytes = width * self._depth.size * self.scratch_dtype.itemsize
        self._keeps_right = 2 * right_bytes <= target.l1_bytes
        self._pitch = width + LINE
        self._right_at = self._rows.size * self._pitch * (not self._is_direct)
        self._left_at = self._right_at + width * (self._depth.size + 1) * (not self._pitch_right)
        packed = (self._rows.size + 2 * LINE) * (self._depth.size + 2 * LINE)
        self.scratch_elements = self._left_at + packed * self._packs_left

    def _panel_pitch(self, depth: Sequence[Variable]) -> int | None:
        """The distance between the right operand's rows, if whole panels can be read in place."""
        if not isinstance(self._rhs, Load):
            return None
        number, lane = Variable(-(-self._column.extent // self._panel)), Variable(self._panel)
        offset = self._right.substitute(
            {self._column: Index.of(number) * self._panel + Index.of(lane)}
        )
        offset = offset.without_remainders()
        pitch = offset.stride(depth[-1]) if depth else self._panel
        is_inside = offset.bounds[1] < self._factors.size_of(self._rhs.buffer)
        is_linear = all(offset.stride(variable) is not None for variable in depth)
        is_near = pitch and 0 < pitch <= _NEAR * self._panel
        return pitch if offset.stride(lane) == 1 and is_inside and is_linear and is_near else None

    def _fits_registers(self) -> bool:
        stores = self._kernel.stores
        elements = [store.element for store in stores]
        offsets = [*(store.offset for store in stores), *offsets_in(elements)]
        return (
            self._depth.count == 1
            and self._depth.size <= _SHORT
            and cost_of(elements) + len(stores) <= _LIGHT * widening(stores)
            and self._column.extent % self._panel == 0
            and all(stride_of(offset, self._column) <= 1 for offset in offsets)
        )

    def emit(self, emitter: Emitter, item: Index) -> None:
        emitter = self._factors.emitter(emitter)
        *batch, row_block, column_block = unflatten(item, self._grid)
        fixed = dict(zip(self._batch, batch, strict=True))
        rows = self._rows.axes(emitter, row_block)
        (columns,) = self._columns.axes(emitter, column_block)
        column = Index.of(self._column) - columns.start
        sums = Load(self.scratch_dtype, self._scratch, _local(rows) * self._pitch + column)
        ordered = sorted(rows, key=lambda axis: -stride_of(self._left, axis.variable))

        def multiply(step: Index) -> None:
            depth, lhs, rhs = self._depth.axes(emitter, step), self._lhs, self._rhs
            if self._packs_left:
                lhs = self._pack_left(emitter, fixed, ordered, depth)
            if not self._pitch_right:
                rhs = self._pack_right(emitter, fixed, columns, depth)
            self._multiply(emitter, _Block(fixed, ordered, columns, depth, step, lhs, rhs, sums))

        emitter.loop(Index(self._depth.count), multiply)
        if not self._is_direct:
            dtype = self._computed.dtype
            done: dict[Element, Element] = {self._computed: Apply(dtype, ops.Cast(dtype), (sums,))}
            stores = replaced(self._kernel.stores, done)
            emit_block(emitter, stores, [*rows, columns], fixed, self._lanes * widening(stores))

    def _pack_left(
        self, emitter: Emitter, fixed: Bindings, rows: list[Axis], depth: list[Axis]
    ) -> Load:
        """Keeps the block's contiguous side, at a pitch that spreads over cache sets."""

        def nearest(axes: list[Axis]) -> float:
            strides = (stride_of(self._left, a.variable) for a in axes if a.longest > 1)
            return min(strides, default=math.inf)

        outer, inner = (depth, rows) if nearest(rows) < nearest(depth) else (rows, depth)
        pitch = (-(-math.prod(axis.longest for axis in inner) // LINE) | 1) * LINE
        offset = _local(outer) * pitch + _local(inner) + self._left_at
        return self._pack(emitter, self._lhs, self._left, offset, [*outer, *inner], fixed)

    def _pack_right(
        self, emitter: Emitter, fixed: Bindings, columns: Axis, depth: list[Axis]
    ) -> Load:
        """The last panel's spare lanes keep what they held, and give sums that nothing reads."""
        panel, lane = divmod(Index.of(self._column) - columns.start, self._panel)
        rows = panel * (self._depth.size + 1) + _local(depth)
        offset = rows * self._panel + lane + self._right_at
        return self._pack(emitter, self._rhs, self._right, offset, [*depth, columns], fixed)

    def _pack(
        self,
        emitter: Emitter,
        source: Element,
        read: Index,
        written: Index,
        axes: list[Axis],
        fixed: Bindings,
    ) -> Load:
        if isinstance(source, Load):
            source = Load(source.dtype, source.buffer, read)
        else:
            fixed = {**fixed, **self._merging}
        widened = Apply(self.scratch_dtype, ops.Cast(self.scratch_dtype), (source,))
        emit_block(
            emitter, [Store(self._scratch, written, widened)], axes, fixed, self._lanes, read
        )
        return Load(self.scratch_dtype, self._scratch, written)

    def _multiply(self, emitter: Emitter, block: _Block) -> None:
        count = Index(1)
        for axis in block.rows:
            count = axis.count_ * count.constant if not count.terms else count * axis.longest
        size, panels = self._rows.size, (block.columns.count_ + (self._panel - 1)) // self._panel
        full, last = (tiles(n, self._tallest) for n in (size, self._rows.last_size))

        def row(number: Index) -> Bindings:
            within = unflatten(number, [axis.longest for axis in block.rows])
            found = zip(block.rows, within, strict=True)
            return {**block.fixed, **{axis.variable: axis.start + i for axis, i in found}}

        def tile(panel: Index | None, first: Index, height: int, at: Index) -> None:
            start = emitter.bind(emitter.index(first + at * height), size - height + 1)
            places = [row(start + i) for i in range(height)]
            if panel is None:
                emitter.loop(panels, partial(self._tile, emitter, block, places))
            else:
                ahead = self._next_panel(emitter, block, panel, panels, start)
                self._tile(emitter, block, places, panel, ahead)

        def sweep(panel: Index | None) -> None:
            first = Index()
            for height in sorted({*full, *last}, reverse=True):
                counts = Index(full.get(height, 0)), Index(last.get(height, 0))
                number = emitter.choose(count, size, *counts)
                emitter.loop(number, partial(tile, panel, first, height))
                first += number * height

        if self._keeps_right:  # so the results are written row by row
            sweep(None)
        else:
            emitter.loop(panels, sweep)

    def _next_panel(
        self, emitter: Emitter, block: _Block, panel: Index, panels: Index, row: Index
    ) -> list[Load]:
        """What a tile prefetches at each step: its share of the next panel's part.

        That may be in main memory, and a burst of requests would stall the tile's own loads.
        """
        rhs, rows, size = self._rhs, self._rows.size, self._depth.size * self._panel
        if (
            not isinstance(rhs, Load)
            or self._pitch_right != self._panel
            or rows <= 2 * self._tallest
        ):
            return []

        def corner(number: Index, is_top: bool = False) -> Index:
            depth = {axis.variable: Index() if is_top else axis.start for axis in block.depth}
            column = block.columns.start + number * self._panel
            return self._right.substitute({**block.fixed, **depth, self._column: column})

        last, below = self._depth.count - 1, corner(Index()) + size
        after = emitter.choose(block.step, last, corner(panel + 1, is_top=True), below)
        start = emitter.choose(panels - panel, 1, after, corner(panel + 1)) + row * -(-size // rows)
        pace = -(-self._panel * self._tallest // rows)
        return [Load(rhs.dtype, rhs.buffer, start + _local(block.depth) * pace)]

    def _finish(
        self, emitter: Emitter, row: Bindings, column: Index, totals: Sequence[Lanes]
    ) -> None:
        """Runs the epilogue on one row of a register tile."""
        stores = self._kernel.stores
        for at in range(0, len(totals), count := widening(stores)):
            total = reduce(Lanes.joined, totals[at : at + count])
            lane = Variable(total.width)
            point = {**row, self._column: column + at * self._lanes + Index.of(lane)}
            given = {self._computed: total.cast(self._computed.dtype).cast(total.dtype)}
            store_points(emitter, stores, [point], lane, [given])

    def _tile(
        self,
        emitter: Emitter,
        block: _Block,
        rows: Sequence[Bindings],
        panel: Index,
        ahead: Sequence[Load] = (),
    ) -> None:
        lane, column = Variable(self._lanes), block.columns.start + panel * self._panel
        columns = [
            {self._column: column + Index.of(lane) + start}
            for start in range(0, self._panel, self._lanes)
        ]

        def add_products(values: Bindings, totals: Sequence[Lanes]) -> list[Lanes]:
            k = resolved(self._merging, values)
            for load in ahead:
                emitter.prefetch(load.buffer, load.offset.substitute(values))
            right = [
                Vectors(emitter, {**k, **block.fixed, **c}, lane).value(block.rhs) for c in columns
            ]
            old, new = iter(totals), []
            for row in rows:
                left = Vectors(emitter, {**k, **row}, lane).value(block.lhs)
                new += [self._factors.multiply_add(left, x, next(old)) for x in right]
            return new

        zeros = [Lanes.constant(0, self.scratch_dtype, self._lanes)] * (len(rows) * len(columns))
        totals = nest(emitter, block.depth, zeros, add_products, {}, self._unrolling)
        points = [{**row, **each} for row in rows for each in columns]
        if self._is_direct:
            for at, row in enumerate(rows):
                self._finish(emitter, row, column, totals[at * len(columns) :][: len(columns)])
            return

        def write(adds: bool) -> None:
            sums = block.sums
            for point, total in zip(points, totals, strict=True):
                place = Vectors(emitter, point, lane)
                total = total + place.value(sums) if adds else total
                place.store(sums.buffer, sums.offset, total, sums.dtype)

        if not block.step.terms:
            write(adds=False)
            return
        branch = scf.IfOp(emitter.holds(Within(block.step, 1)), has_else=True)
        for body, adds in ((branch.then_block, False), (branch.else_block, True)):
            with emitter.inside(body):
                write(adds)
                scf.YieldOp([])
