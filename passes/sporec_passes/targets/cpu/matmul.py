"""The schedule of a matmul, and so of every convolution, with its epilogue.

A work item is a block of rows and columns. For each block of the depth, register tiles add
products into scratch, panel by panel; the epilogue then reads the block while it is in cache.
The right operand comes in panels. The left one is read where it lies, through its views, unless
its depth has a long stride: then each block is first packed.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from sporec_dialects import ops
from sporec_dialects.elements import Apply, Element, Load
from sporec_dialects.index import Index, Variable, flatten, unflatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import arith, scf
from sporec_dialects.tensors import compute_dtype
from sporec_passes.kernel import Kernel, Store, indices_in, indices_of, offsets_in
from sporec_passes.target import Target
from sporec_passes.targets.cpu.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.cpu.loops import (
    Axis,
    Blocking,
    emit_block,
    merged,
    nest,
    resolved,
    stride_of,
)
from sporec_passes.targets.cpu.prepare import panel_width

_DEPTH_BLOCK = 384  # steps of a tile: a panel's part stays near L1
_BLOCK_ROWS, _BLOCK_ELEMENTS = 200, 40_000  # the left block and the sums share L2
_LINE = 16  # elements in a cache line
_TALLEST = 8  # rows of a tile: each needs an address register


def _tiles(rows: int, tallest: int) -> dict[int, int]:
    """How many tiles of each height cover the rows, with none much shorter than the rest."""
    count = -(-rows // tallest)
    height, taller = divmod(rows, count)
    return {h: n for h, n in ((height + 1, taller), (height, count - taller)) if n}


def _replaced(element: Element, done: dict[Element, Element]) -> Element:
    if element not in done and isinstance(element, Apply):
        operands = tuple(_replaced(operand, done) for operand in element.operands)
        done[element] = Apply(element.dtype, element.op, operands)
    return done.get(element, element)


def _local(axes: Sequence[Axis]) -> Index:
    """The row-major position within a block."""
    within = [Index.of(a.variable) - a.start if a.longest > 1 else Index() for a in axes]
    return flatten(within, [axis.longest for axis in axes])


class MatMulSchedule:
    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel, self._target = kernel, target
        ((product, self._computed),) = kernel.computed.items()
        op, (lhs, rhs) = product.op, product.operands
        assert isinstance(op, ops.MatMul)
        self._batch, self._column = kernel.axes[: op.batch], kernel.axes[-1]
        rows = kernel.axes[op.batch : -1]
        depth = [Variable(size) for size in op.shapes(lhs.shape, rhs.shape).depth]
        self._lhs = kernel.read(lhs, indices_of([*self._batch, *rows, *depth]))
        self._rhs = kernel.read(rhs, indices_of([*self._batch, *depth, self._column]))
        kept, self._merging = merged(
            [*map(Axis.whole, depth)], [*indices_in([self._lhs, self._rhs])]
        )
        self._depth = Blocking.of_size([axis.variable for axis in kept], _DEPTH_BLOCK, {})

        self.scratch_dtype = compute_dtype(product.dtype)
        self._lanes = target.lanes(product.dtype)
        self._panel = panel_width(self._column.extent, product.dtype, target)
        vectors = self._panel // self._lanes
        self._tallest = min((target.registers - vectors - 1) // vectors, _TALLEST)
        self._offset = next(iter(offsets_in([self._lhs])), Index()).substitute(self._merging)
        strides = [self._offset.stride(axis.variable) for axis in kept]
        is_far = min((abs(s) for s in strides if s), default=0) > _LINE
        is_reused = self._column.extent > self._panel
        self._packs = None in strides or (is_reused and (is_far or lhs.dtype != self.scratch_dtype))
        self._rows, self._columns = min(self._blockings(rows), key=lambda pair: self._time(*pair))

        self.items = self._count(self._rows, self._columns)
        self._pitch = -(-self._columns.size // self._panel) * self._panel + _LINE
        self._packed_at = self._rows.size * self._pitch
        packed = (self._rows.size + 2 * _LINE) * (self._depth.size + 2 * _LINE)
        self.scratch_elements = self._packed_at + packed * self._packs

    def _by_stride(self, variables: Sequence[Variable]) -> list[Variable]:
        return sorted(variables, key=lambda variable: -stride_of(self._offset, variable))

    def _blockings(self, rows: list[Variable]) -> Iterator[tuple[Blocking, Blocking]]:
        variables = tuple(rows) or (Variable(1),)
        panels = -(-self._column.extent // self._panel)
        widths = {-(-panels // parts) * self._panel for parts in range(1, panels + 1)}
        for split, variable in enumerate(variables):
            # Tiles number a block's rows in memory order, so only the outermost may vary in size.
            block = [v for v in variables[split:] if v.extent > 1]
            is_outermost = variable in self._by_stride(block)[:1]
            inner = Blocking(variables, split, 1).inner
            for chunk in range(1, min(variable.extent, _BLOCK_ROWS // inner) + 1):
                if is_outermost or variable.extent % chunk == 0:
                    for width in sorted(widths):
                        if (width + _LINE) * chunk * inner <= _BLOCK_ELEMENTS:
                            columns = Blocking((self._column,), 0, min(width, self._column.extent))
                            yield Blocking(variables, split, chunk), columns

    def _count(self, rows: Blocking, columns: Blocking) -> int:
        return math.prod(variable.extent for variable in self._batch) * rows.count * columns.count

    def _time(self, rows: Blocking, columns: Blocking) -> float:
        """Cycles for a step of the depth, on the slowest thread."""
        panels, vectors = -(-columns.size // self._panel), self._panel // self._lanes
        tiles = _tiles(rows.size, self._tallest).items()
        multiply = panels * sum(n * max(height * vectors / 2, 4.5) for height, n in tiles)
        fetch = panels * vectors * 1.5 + rows.size * (0.5 if self._packs else 0.15)
        rounds = -(-self._count(rows, columns) // self._target.threads)
        return (rounds + 0.2) * (multiply + fetch)

    def emit(self, emitter: Emitter, item: Index) -> None:
        grid = [
            *(variable.extent for variable in self._batch),
            self._rows.count,
            self._columns.count,
        ]
        *batch, row_block, column_block = unflatten(item, grid)
        fixed = dict(zip(self._batch, batch, strict=True))
        rows = self._rows.axes(emitter, row_block)
        (columns,) = self._columns.axes(emitter, column_block)
        scratch = len(self._kernel.buffers)
        column = Index.of(self._column) - columns.start
        sums = Load(self.scratch_dtype, scratch, _local(rows) * self._pitch + column)
        multiply = partial(self._multiply, emitter, fixed, rows, columns, sums)
        emitter.loop(Index(self._depth.count), multiply)
        done: dict[Element, Element] = {
            self._computed: Apply(self._computed.dtype, ops.Cast(self._computed.dtype), (sums,))
        }
        stores = [
            Store(s.buffer, s.offset, _replaced(s.element, done)) for s in self._kernel.stores
        ]
        emit_block(emitter, stores, [*rows, columns], fixed, self._lanes)

    def _multiply(
        self,
        emitter: Emitter,
        fixed: Bindings,
        rows: list[Axis],
        columns: Axis,
        sums: Load,
        step: Index,
    ) -> None:
        depth = self._depth.axes(emitter, step)
        by_variable = {axis.variable: axis for axis in rows}
        rows = [by_variable[v] for v in self._by_stride([*by_variable])]
        lhs = self._pack(emitter, fixed, rows, depth) if self._packs else self._lhs
        count = Index(1)
        for axis in rows:
            count = axis.count_ * count.constant if not count.terms else count * axis.longest
        full, last = (_tiles(n, self._tallest) for n in (self._rows.size, self._rows.last_size))

        def row(number: Index) -> Bindings:
            within = unflatten(number, [axis.longest for axis in rows])
            return {axis.variable: axis.start + i for axis, i in zip(rows, within, strict=True)}

        def panel(number: Index) -> None:
            first = Index()
            for height in sorted({*full, *last}, reverse=True):
                tiles = _choose(
                    emitter, count, self._rows.size, full.get(height, 0), last.get(height, 0)
                )

                def tile(at: Index, first: Index = first, height: int = height) -> None:
                    start = emitter.bind(
                        emitter.index(first + at * height), self._rows.size - height + 1
                    )
                    places = [{**fixed, **row(start + i)} for i in range(height)]
                    column = columns.start + number * self._panel
                    self._tile(emitter, lhs, sums, places, column, depth, step)

                emitter.loop(tiles, tile)
                first += tiles * height

        emitter.loop((columns.count_ + (self._panel - 1)) // self._panel, panel)

    def _pack(self, emitter: Emitter, fixed: Bindings, rows: list[Axis], depth: list[Axis]) -> Load:
        """Copies a block, keeping its contiguous side, at a pitch that spreads over cache sets."""

        def nearest(axes: list[Axis]) -> float:
            strides = (stride_of(self._offset, a.variable) for a in axes if a.longest > 1)
            return min(strides, default=math.inf)

        outer, inner = (depth, rows) if nearest(rows) < nearest(depth) else (rows, depth)
        pitch = (-(-math.prod(axis.longest for axis in inner) // _LINE) | 1) * _LINE
        offset = _local(outer) * pitch + _local(inner) + self._packed_at
        source = self._lhs
        if isinstance(source, Load):
            source = Load(source.dtype, source.buffer, self._offset)
        widened = Apply(self.scratch_dtype, ops.Cast(self.scratch_dtype), (source,))
        scratch = len(self._kernel.buffers)
        bindings = {**fixed, **({} if isinstance(source, Load) else self._merging)}
        emit_block(
            emitter, [Store(scratch, offset, widened)], [*outer, *inner], bindings, self._lanes
        )
        return Load(self.scratch_dtype, scratch, offset)

    def _tile(
        self,
        emitter: Emitter,
        lhs: Element,
        sums: Load,
        rows: Sequence[Bindings],
        column: Index,
        depth: Sequence[Axis],
        step: Index,
    ) -> None:
        lane = Variable(self._lanes)
        columns = [
            {self._column: column + Index.of(lane) + start}
            for start in range(0, self._panel, self._lanes)
        ]

        def at(*parts: Bindings) -> Vectors:
            return Vectors(emitter, {v: i for part in parts for v, i in part.items()}, lane)

        def add_products(values: Bindings, totals: Sequence[Lanes]) -> list[Lanes]:
            k = resolved(self._merging, values)
            right = [at(k, rows[0], each).value(self._rhs) for each in columns]
            old, new = iter(totals), []
            for row in rows:
                left = at(k, row).value(lhs)
                new += [left.multiply_add(vector, next(old)) for vector in right]
            return new

        zero = Lanes.constant(0, self.scratch_dtype, self._lanes)
        totals = nest(emitter, depth, [zero] * (len(rows) * len(columns)), add_products, {})

        def write(adds: bool) -> None:
            places = (at(row, each) for row in rows for each in columns)
            for place, total in zip(places, totals, strict=True):
                place.store(
                    sums.buffer,
                    sums.offset,
                    total + place.value(sums) if adds else total,
                    sums.dtype,
                )

        if not step.terms:
            write(adds=False)
            return
        is_later = arith.cmpi(arith.CmpIPredicate.ne, emitter.index(step), emitter.index(0))
        branch = scf.IfOp(is_later, has_else=True)
        for block, adds in ((branch.then_block, True), (branch.else_block, False)):
            with emitter.inside(block):
                write(adds)
                scf.YieldOp([])


def _choose(emitter: Emitter, index: Index, value: int, if_equal: int, otherwise: int) -> Index:
    if if_equal == otherwise:
        return Index(if_equal)
    is_equal = arith.cmpi(arith.CmpIPredicate.eq, emitter.index(index), emitter.index(value))
    chosen = arith.select(is_equal, emitter.index(if_equal), emitter.index(otherwise))
    return emitter.bind(chosen, max(if_equal, otherwise) + 1)
