"""Lowers a fused function to `linalg` on tiles that fit an AI Core's buffers.

It takes flat buffers, and then the size of a launch and its own place in it, three numbers each, as
the vendor's compiler expects of a tiled kernel. Each core takes every n-th tile.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.ascend.cube import Cube
from sporec_dialects.ascend.formats import TransData
from sporec_dialects.ascend.tile import Tile, tile_type
from sporec_dialects.attributes import to_attribute
from sporec_dialects.elements import Apply, Element, Guarded, Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, func, ir, linalg, scf, tensor
from sporec_dialects.op import Monoid, Reduction
from sporec_dialects.tensors import I32, DType, Ints
from sporec_passes.kernel import Kernel, indices_in, walk
from sporec_passes.targets.ascend.tiles import Tiles, filled, scalar, shape_of
from sporec_passes.targets.ascend.tiling import Box, Tiling, Work, chunks, refined, stepped, tilings
from sporec_passes.targets.ascend.units import REDUCERS, is_atomic
from sporec_passes.targets.emitter import Bindings, Emitter, buffer_type
from sporec_passes.targets.loops import Axis, merged, resolved
from sporec_runtime.ascend import hardware

SUFFIX, BLOCKS, IS_ATOMIC = "_core", "ms.blocks", "ms.accumulates"
GRID_ARGUMENTS = 6

_SPARE = 7  # tiles, for what one op needs while it runs
_SMALLEST = 1024  # elements of a tile that are worth a core
_COLUMNS, _ROWS = 64, 128  # of the cube's tile, at most


def lower_kernel(function: Function, target: object) -> None:
    """Builds it at the current insertion point."""
    nests = _nests(Kernel(function.rebuild(_as_views))) if function.results[0].type.size else []
    blocks = min(max((nest.items for nest in nests), default=1), hardware.CORES)
    types = [*map(buffer_type, function.argument_types + function.result_types)]
    signature = ir.FunctionType.get(types + [scalar_type(I32)] * GRID_ARGUMENTS, [])
    lowered = func.FuncOp(function.name + SUFFIX, signature, visibility="private")
    lowered.attributes[BLOCKS] = to_attribute(blocks, int)
    if is_atomic(node.op for node in function.nodes()):
        lowered.attributes[IS_ATOMIC] = ir.UnitAttr.get()
    with ir.InsertionPoint(lowered.add_entry_block()):
        emitter = Emitter([*lowered.arguments][: len(types)])
        block = arith.index_cast(ir.IndexType.get(), lowered.arguments[len(types) + 3])
        for nest in nests:
            loop = scf.ForOp(block, emitter.index(nest.items), emitter.index(blocks))
            with emitter.inside(loop.body):
                nest.emit(emitter, emitter.bind(loop.induction_variable, nest.items))
                scf.YieldOp([])
        func.ReturnOp([])


def _as_views(node: Node, operands: list[Value]) -> Sequence[Value]:
    if isinstance(node.op, TransData):
        return [node.op.decompose(*operands)]
    return operands if isinstance(node.op, ops.Materialize) else node.copy(operands)


def _nests(kernel: Kernel) -> list["_Nest"]:
    def work_in(box: Box) -> Work:
        terms = list[Element]()
        for y in kernel.computed:
            if isinstance(y.op, Cube):
                terms += y.op.factors(kernel.read, box.point, box.term, *y.operands)
            elif isinstance(y.op, Reduction):
                terms.append(y.op.term(kernel.read, box.point, box.term, *y.operands))
        return Work(kernel.stores_at(box.point), terms)

    leader, extents = next(iter(kernel.computed), None), shape_of(kernel.inner)
    if leader and isinstance(leader.op, Cube):
        extents = leader.op.extents(*(x.shape for x in leader.operands))
    plan = _CubePlan if leader and isinstance(leader.op, Cube) else _VectorPlan
    boxes = refined(Box.of(shape_of(kernel.axes), extents), work_in)
    plans = [plan(kernel, *each) for each in boxes]
    return [_Nest(each, tiling) for each in plans for tiling in tilings(each.outer, each.sizes)]


def _live_tiles(roots: Sequence[Element]) -> int:
    """The most that are in use at once, if the roots are evaluated in turn and then kept."""

    def operands(x: Element) -> Sequence[Element]:
        return (
            x.operands
            if isinstance(x, Apply)
            else (x.inside, x.outside)
            if isinstance(x, Guarded)
            else ()
        )

    uses = Counter([*roots, *(x for element in walk(roots) for x in operands(element))])
    live, peak = set[Element](), 0

    def visit(element: Element) -> None:
        nonlocal peak
        if element not in live:
            for x in operands(element):
                visit(x)
            live.add(element)
            peak = max(peak, len(live))
            uses.subtract(operands(element))
            live.difference_update(x for x in operands(element) if not uses[x])

    for root in roots:
        visit(root)
    return peak


class _Plan:
    """The variables of a box, once neighbours are joined, and how much of each a tile holds."""

    sizes: dict[Variable, int]

    def __init__(self, kernel: Kernel, box: Box, work: Work) -> None:
        self.kernel, self.work, indices = kernel, work, work.indices
        self.is_atomic = is_atomic(y.op for y in kernel.computed if y.op)
        (outer, first), (inner, second) = (
            merged([*map(Axis.whole, each)], indices) for each in (box.outer, box.inner)
        )
        self.outer, self.inner = ([axis.variable for axis in each] for each in (outer, inner))
        self.merging = {**first, **second}
        self.stepped = stepped(work, self.merging)

    def budget(self, elements: Sequence[Element]) -> int:
        """The elements of a tile, for which all that is in use fits the unified buffer."""
        return hardware.UB_BYTES // (4 * (_live_tiles(elements) + _SPARE))

    def initial(self, outer: Tiling) -> list[Tile]:
        raise NotImplementedError

    def step(
        self, emitter: Emitter, outer: Tiling, inner: Tiling, bindings: Bindings, totals: list[Tile]
    ) -> Sequence[Lanes]:
        raise NotImplementedError

    def lanes(self, tiling: Tiling) -> list[Variable]:
        """In the order of the results' tile."""
        raise NotImplementedError

    def finished(self, total: Tile, lanes: list[Variable]) -> Lanes:
        return total


def _lanes(tiling: Tiling, variables: Sequence[Variable]) -> list[Variable]:
    return [tiling.lanes[x] for x in variables if x in tiling.lanes]


_ONE = Variable(1)  # the lane of a tile that has no other


class _VectorPlan(_Plan):
    """A tile follows the order of the first result, or of the largest tensor that it reduces."""

    def __init__(self, kernel: Kernel, box: Box, work: Work) -> None:
        super().__init__(kernel, box, work)
        self._combiners = [y.op.combiner for y in kernel.computed if isinstance(y.op, Reduction)]
        variables = [x for x in (*self.outer, *self.inner) if x not in self.stepped]
        loads = [x for x in walk(work.terms or work.elements) if isinstance(x, Load)]
        loads.sort(key=lambda x: (-kernel.buffers[x.buffer].size, x.buffer))
        offsets = [x.offset for x in loads] + [x.offset for x in work.stores]
        offsets = [offset.substitute(self.merging) for offset in offsets]
        main = offsets[0] if work.terms else offsets[len(loads)]
        self._order = sorted(variables, key=lambda x: -(abs(main.terms.get(x, 0)) or math.inf))
        moving = ([x for x in variables if x in offset.terms] for offset in offsets)
        rows = {
            min(own, key=lambda x: abs(offset.terms[x])): None
            for own, offset in zip(moving, offsets, strict=True)
            if len(own) > 1 or (offset is main and own)
        }
        first = sorted(rows, key=lambda x: x.extent)
        points = math.prod(x.extent for x in (*self.outer, *self.inner))
        budget = min(self.budget(work.elements), max(points // hardware.CORES, _SMALLEST))
        self.sizes = chunks([*dict.fromkeys([*first, *reversed(self._order)])], budget, rows)

    def lanes(self, tiling: Tiling) -> list[Variable]:
        return _lanes(tiling, self._order) or [_ONE]

    def initial(self, outer: Tiling) -> list[Tile]:
        pairs = zip(self._combiners, self.work.terms, strict=True)
        return [_identity(op, term.dtype, shape_of(self.lanes(outer))) for op, term in pairs]

    def step(
        self, emitter: Emitter, outer: Tiling, inner: Tiling, bindings: Bindings, totals: list[Tile]
    ) -> Sequence[Lanes]:
        lanes = [*[_ONE] * (not outer.lanes), *_lanes(outer.joined(inner), self._order)]
        tiles, summed = Tiles(emitter, bindings, lanes), [*map(lanes.index, inner.lanes.values())]
        done = []
        for op, term, total in zip(self._combiners, self.work.terms, totals, strict=True):
            combine, part = REDUCERS[op][not total.is_float], tiles.value(term).value
            if summed:
                start = _identity(op, total.dtype, total.shape).value
                built = linalg.ReduceOp([start.type], [part], [start], sorted(summed))
                block = built.regions[0].blocks.append(*[scalar_type(total.dtype)] * 2)
                with ir.InsertionPoint(block):
                    linalg.YieldOp([combine(*block.arguments)])
                part = built.results[0]
            done.append(Tile.holding(combine(total.value, part), total.dtype, total.shape))
        return done


def _identity(op: Monoid, dtype: DType, shape: Ints) -> Tile:
    return filled(scalar(op.identity(dtype), dtype), dtype, shape)


class _CubePlan(_Plan):
    """Rows move through the first factor alone, and columns through the second."""

    def __init__(self, kernel: Kernel, box: Box, work: Work) -> None:
        super().__init__(kernel, box, work)
        left, right = (
            {
                x
                for index in indices_in([factor])
                for x in index.substitute(self.merging).variables()
            }
            for factor in work.terms
        )
        free = [x for x in self.outer if x not in self.stepped]
        self._rows = [x for x in free if x not in right]
        self._columns = [x for x in free if x in right and x not in left]
        self._depth = [x for x in self.inner if x not in self.stepped]
        room = min(self.budget([x.element for x in work.stores]), hardware.L0C_BYTES // 4)
        columns = chunks(self._columns[::-1], min(_COLUMNS, room))
        rows = chunks(self._rows[::-1], min(_ROWS, room // math.prod(columns.values())))
        longest = max(math.prod(each.values()) for each in (rows, columns))
        most = hardware.L0A_BYTES // work.terms[0].dtype.itemsize // (longest + -longest % 16)
        self.sizes = rows | columns | chunks(self._depth[::-1], min(most, 256))

    def _sides(self, tiling: Tiling, *sides: list[Variable]) -> list[list[Variable]]:
        return [_lanes(tiling, side) or [Variable(1)] for side in sides]

    def lanes(self, tiling: Tiling) -> list[Variable]:
        return [x for side in self._sides(tiling, self._rows, self._columns) for x in side]

    def initial(self, outer: Tiling) -> list[Tile]:
        sides = self._sides(outer, self._rows, self._columns)
        (y,) = self.kernel.computed
        return [_identity(ops.Add(), y.dtype, tuple(math.prod(shape_of(side)) for side in sides))]

    def step(
        self, emitter: Emitter, outer: Tiling, inner: Tiling, bindings: Bindings, totals: list[Tile]
    ) -> Sequence[Lanes]:
        def matrix(factor: Element, first: list[Variable], second: list[Variable]) -> ir.Value:
            tile = Tiles(emitter, bindings, first + second).value(factor).value
            if len(first + second) == 2:
                return tile
            type_ = tile_type(
                (math.prod(shape_of(first)), math.prod(shape_of(second))), factor.dtype
            )
            return tensor.collapse_shape(type_, tile, _grouped(len(first), len(first + second)))

        rows, depth, columns = self._sides(
            outer.joined(inner), self._rows, self._depth, self._columns
        )
        (a, b), (total,) = self.work.terms, totals
        product = linalg.matmul(
            matrix(a, rows, depth), matrix(b, depth, columns), outs=[total.value]
        )
        return [Tile.holding(product, total.dtype, total.shape)]

    def finished(self, total: Tile, lanes: list[Variable]) -> Lanes:
        shape = shape_of(lanes)
        if len(shape) == 2:
            return total
        first = next(at for at in range(1, len(shape)) if math.prod(shape[:at]) == total.shape[0])
        value = tensor.expand_shape(
            tile_type(shape, total.dtype), total.value, _grouped(first, len(shape)), [], shape
        )
        return Tile.holding(value, total.dtype, shape)


def _grouped(first: int, rank: int) -> ir.Attribute:
    return to_attribute([[*range(first)], [*range(first, rank)]], tuple[tuple[int, ...], ...])


class _Nest:
    """The tiles of one shape. An item is a tile of the results, or one core's part of its sums."""

    def __init__(self, plan: _Plan, outer: Tiling) -> None:
        self._plan, self._outer = plan, outer
        self.items = math.prod(shape_of(outer.loops))
        self._inner = tilings(plan.inner, plan.sizes) if plan.work.terms else []
        self._parts = 1
        if plan.is_atomic and self._inner:
            steps = max(math.prod(shape_of(inner.loops)) for inner in self._inner)
            self._parts = min(-(-hardware.CORES // self.items), steps)
        self.items *= self._parts

    def emit(self, emitter: Emitter, item: Index) -> None:
        plan, outer = self._plan, self._outer
        tile, part = divmod(item, self._parts)
        emitter.bind_digits(outer.loops, tile)
        totals = plan.initial(outer)
        for inner in self._inner:
            bindings = resolved(plan.merging, outer.bindings | inner.bindings)
            step = partial(plan.step, emitter, outer, inner, bindings)
            totals = self._fold(emitter, inner.loops, part, totals, step)
        lanes = plan.lanes(outer)
        sums = zip(plan.kernel.computed.values(), totals, strict=True)
        given = {element: plan.finished(total, lanes) for element, total in sums}
        tiles = Tiles(emitter, resolved(plan.merging, outer.bindings), lanes, given)
        for store in plan.work.stores:  # a result may overwrite what another reads
            tiles.value(store.element)
        for store in plan.work.stores:
            tiles.store(store, plan.is_atomic)

    def _fold(
        self,
        emitter: Emitter,
        loops: list[Variable],
        part: Index,
        totals: list[Tile],
        step: Callable[[list[Tile]], Sequence[Lanes]],
    ) -> list[Tile]:
        def holding(values: Sequence[ir.Value]) -> list[Tile]:
            return [Tile.holding(v, x.dtype, x.shape) for v, x in zip(values, totals, strict=True)]

        if (count := math.prod(shape_of(loops))) == self._parts == 1:
            return holding([x.value for x in step(totals)])
        ends = emitter.index(part), emitter.index(count), emitter.index(self._parts)
        loop = scf.ForOp(*ends, [x.value for x in totals])
        with emitter.inside(loop.body):
            emitter.bind_digits(loops, emitter.bind(loop.induction_variable, count))
            scf.YieldOp([x.value for x in step(holding(loop.inner_iter_args))])
        return holding(loop.results)
