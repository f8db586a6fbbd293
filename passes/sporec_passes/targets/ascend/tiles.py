"""Turns element expressions into copies of tiles, and `linalg` and `arith` ops on those."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sporec_dialects.ascend.tile import Tile, tile_type
from sporec_dialects.elements import Apply, Element, Guarded, Load, Position, Scalar, Within
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, bufferization, ir, linalg, memref, scf, tensor
from sporec_dialects.tensors import I32, DType, Ints, Literal
from sporec_passes.kernel import Store
from sporec_passes.targets.emitter import Bindings, Emitter, stored_dtype

ATOMIC = "GenericAtomicRMW"
"""The attribute by which the vendor's compiler knows an atomic add."""
_DYNAMIC, _ANYWHERE = ir.ShapedType.get_dynamic_size(), ir.ShapedType.get_dynamic_stride_or_offset()


def shape_of(lanes: Sequence[Variable]) -> Ints:
    return tuple(x.extent for x in lanes)


def empty(shape: Ints, dtype: DType) -> ir.Value:
    return tensor.empty(shape, scalar_type(dtype))


def scalar(number: Any, dtype: DType) -> ir.Value:
    type_, number = scalar_type(dtype), Literal.splat(number, dtype).scalar
    value = float(number) if dtype.kind == "f" else int(number.view(f"i{dtype.itemsize}"))
    return arith.constant(type_, value)


def filled(value: ir.Value, dtype: DType, shape: Ints) -> Tile:
    return Tile.holding(_fill(value, empty(shape, dtype)).result, dtype, shape)


def _fill(value: ir.Value, target: ir.Value) -> ir.OpView:
    built = linalg.FillOp(
        [target.type] * isinstance(target.type, ir.RankedTensorType), [value], [target]
    )
    linalg.fill_builtin_region(built.operation)
    return built


def _generic(inputs: list[ir.Value], output: ir.Value, body: Callable[..., ir.Value]) -> ir.OpView:
    rank = output.type.rank
    maps = [ir.AffineMap.get_identity(rank)] * (len(inputs) + 1)
    built = linalg.GenericOp_(inputs, [output], maps, [linalg.IteratorType.parallel] * rank)
    with ir.InsertionPoint(block := built.regions[0].blocks[0]):
        linalg.YieldOp([body(*block.arguments)])
    return built


def arranged(x: Lanes, own: Sequence[Variable], lanes: Sequence[Variable]) -> Tile:
    """A tile of some of the lanes in any order, as one of them all."""
    value, order = x.value, [lane for lane in lanes if lane in own]
    if order != list(own):
        target, permutation = empty(shape_of(order), x.dtype), [*map(own.index, order)]
        value = linalg.transpose(value, outs=[target], permutation=permutation).results[0]
    if added := [at for at, lane in enumerate(lanes) if lane not in own]:
        target = empty(shape_of(lanes), x.dtype)
        value = linalg.broadcast(value, outs=[target], dimensions=added).results[0]
    return Tile.holding(value, x.dtype, shape_of(lanes))


def _strided(sizes: Sequence[int], strides: Sequence[int], type_: ir.Type) -> ir.Type:
    return ir.MemRefType.get(sizes, type_, ir.StridedLayoutAttr.get(_ANYWHERE, strides))


class Tiles:
    """Evaluates elements for all values of the `lanes` at once."""

    def __init__(
        self,
        emitter: Emitter,
        bindings: Bindings,
        lanes: Sequence[Variable],
        given: Mapping[Element, Lanes] | None = None,
    ) -> None:
        self._emitter, self._bindings = emitter, bindings
        self.lanes = list(lanes) or [Variable(1)]
        self._shape, self._values = shape_of(self.lanes), dict(given or {})

    def _split(self, index: Index) -> tuple[Index, dict[Variable, int]]:
        """Its value at the tile's start, and its step along each lane, the longest first."""
        index = index.substitute(self._bindings)
        steps = {lane: index.terms[lane] for lane in self.lanes if lane in index.terms}
        start = index - Index(0, dict(steps.items()))
        return start, dict(sorted(steps.items(), key=lambda pair: -abs(pair[1])))

    def value(self, element: Element) -> Lanes:
        if element not in self._values:
            self._values[element] = self._evaluate(element).cast(element.dtype)
        return self._values[element]

    def _evaluate(self, element: Element) -> Lanes:
        match element:
            case Scalar():
                stored = stored_dtype(element.dtype)
                return filled(scalar(element.literal.scalar, stored), stored, self._shape)
            case Position():
                return self._positions(element.index)
            case Load():
                return self._load(element, [], None)
            case Apply():
                return element.op.lower(*map(self.value, element.operands))
        assert isinstance(element, Guarded)
        bounds = [(x, x.index_.substitute(self._bindings).bounds) for x in element.conditions]
        conditions = [x for x, (low, high) in bounds if low < 0 or high >= x.limit]
        if not conditions:
            return self.value(element.inside)
        inside, outside = element.inside, element.outside
        if (
            isinstance(inside, Load)
            and isinstance(outside, Scalar)
            and self._split(inside.offset)[1]
        ):
            return self._load(inside, conditions, outside.literal)
        return self._chosen(element, conditions)

    def _positions(self, index: Index) -> Lanes:
        def count(_: ir.Value) -> ir.Value:
            return arith.index_cast(scalar_type(I32), linalg.IndexOp(0).result)

        start, steps = self._split(index)
        total: Lanes = filled(
            arith.index_cast(scalar_type(I32), self._emitter.index(start)), I32, self._shape
        )
        for lane, step in steps.items():
            numbers = _generic([], empty((lane.extent,), I32), count).result
            total += arranged(Tile.holding(numbers, I32, (lane.extent,)) * step, [lane], self.lanes)
        return total

    def _holds(self, condition: Within) -> ir.Value:
        return self._emitter.holds(Within(self._split(condition.index_)[0], condition.limit))

    def _chosen(self, guard: Guarded, conditions: Sequence[Within]) -> Lanes:
        """No lane stands in these conditions."""
        holds, dtype = (
            functools.reduce(arith.andi, map(self._holds, conditions)),
            stored_dtype(guard.dtype),
        )
        branch = scf.IfOp(holds, [tile_type(self._shape, dtype)], has_else=True)
        for block, element in (
            (branch.then_block, guard.inside),
            (branch.else_block, guard.outside),
        ):
            with self._emitter.inside(block):
                inner = Tiles(self._emitter, self._bindings, self.lanes, self._values)
                scf.YieldOp([inner.value(element).cast(dtype).value])
        return Tile.holding(branch.results[0], dtype, self._shape)

    def _view(
        self, buffer: int, start: ir.Value, sizes: Sequence[Any], steps: Sequence[int]
    ) -> ir.Value:
        """A size is a number, or a value."""
        source, (static, dynamic) = self._emitter.buffers[buffer], _mixed(sizes)
        type_ = _strided(static, steps, source.type.element_type)
        return memref.reinterpret_cast(
            type_, source, [start], dynamic, [], [_ANYWHERE], static, steps
        )

    def _load(self, load: Load, conditions: Sequence[Within], fill: Literal | None) -> Lanes:
        emitter, dtype = self._emitter, stored_dtype(load.dtype)
        start, steps = self._split(load.offset)
        if not steps:
            element = memref.load(emitter.buffers[load.buffer], [emitter.index(start)])
            return filled(element, dtype, self._shape)
        shape = shape_of([*steps])
        local = memref.alloc(ir.MemRefType.get(shape, scalar_type(dtype)), [], [])
        if fill:
            _fill(scalar(fill.scalar, dtype), local)
            self._copy_part(load.buffer, start, steps, conditions, local)
        else:
            memref.copy(
                self._view(load.buffer, emitter.index(start), shape, [*steps.values()]), local
            )
        value = bufferization.to_tensor(
            tile_type(shape, dtype), local, restrict=True, writable=True
        )
        return arranged(Tile.holding(value, dtype, shape), [*steps], self.lanes)

    def _copy_part(
        self,
        buffer: int,
        start: Index,
        steps: dict[Variable, int],
        conditions: Sequence[Within],
        local: ir.Value,
    ) -> None:
        """Copies the box in which the conditions hold, if it has any element."""
        index, ends, tests = self._emitter.index, dict[Variable, tuple[ir.Value, ir.Value]](), []
        for condition in conditions:
            first, moves = self._split(condition.index_)
            tests += [] if moves else [self._holds(condition)]
            for lane, step in moves.items():
                first, step = (
                    (first, step) if step > 0 else (first * -1 + condition.limit - 1, -step)
                )
                low, high = (
                    index((first * -1 + end + step - 1) // step) for end in (0, condition.limit)
                )
                old = ends.get(lane, (index(0), index(lane.extent)))
                ends[lane] = arith.maxsi(low, old[0]), arith.minsi(high, old[1])
        tests += [arith.cmpi(arith.CmpIPredicate.slt, *pair) for pair in ends.values()]
        branch = scf.IfOp(functools.reduce(arith.andi, tests))
        with self._emitter.inside(branch.then_block):
            offset = index(start)
            for lane, (low, _) in ends.items():
                offset = arith.addi(offset, arith.muli(low, index(steps[lane])))
            sizes = [arith.subi(*ends[x][::-1]) if x in ends else x.extent for x in steps]
            corner, (static, dynamic) = (
                _mixed([ends[x][0] if x in ends else 0 for x in steps]),
                _mixed(sizes),
            )
            strides, target = local.type.get_strides_and_offset()[0], local
            if ends:
                type_, ones = _strided(static, strides, local.type.element_type), [1] * len(steps)
                target = memref.SubViewOp(
                    type_, local, corner[1], dynamic, [], corner[0], static, ones
                ).result
            memref.copy(self._view(buffer, offset, sizes, [*steps.values()]), target)
            scf.YieldOp([])

    def store(self, store: Store, is_added: bool = False) -> None:
        dtype, (start, steps) = stored_dtype(store.element.dtype), self._split(store.offset)
        steps = {lane: 1 for lane in self.lanes if lane not in steps} | steps
        tile = arranged(self.value(store.element).cast(dtype), self.lanes, [*steps])
        view = self._view(store.buffer, self._emitter.index(start), tile.shape, [*steps.values()])
        if is_added:
            type_ = ir.MemRefType.get(tile.shape, scalar_type(dtype))
            local = bufferization.to_buffer(type_, tile.value, read_only=True)
            built = _generic([view, local], view, lambda old, new, _: arith.addf(old, new))
            built.attributes[ATOMIC] = ir.StringAttr.get("fadd")
        else:
            bufferization.materialize_in_destination(None, tile.value, view, writable=True)


def _mixed(sizes: Sequence[Any]) -> tuple[list[int], list[ir.Value]]:
    """As MLIR takes numbers among values."""
    static = [size if isinstance(size, int) else _DYNAMIC for size in sizes]
    return static, [size for size in sizes if not isinstance(size, int)]
