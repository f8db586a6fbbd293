"""Turns indices and element expressions into `arith`, `vector` and `scf` ops."""

import copy
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sporec_dialects.elements import (
    Apply,
    Element,
    Guarded,
    Load,
    Lookup,
    Position,
    Scalar,
    Summed,
    Within,
)
from sporec_dialects.index import Atom, Index, Quotient, Variable, unflatten
from sporec_dialects.lanes import Lanes, scalar_type, vector_type
from sporec_dialects.mlir import arith, ir, memref, scf, vector
from sporec_dialects.tensors import BOOL, I64, U64, DType, TensorType, compute_dtype
from sporec_passes.kernel import indices_in, operands_within

Bindings = Mapping[Variable, Index]
AHEAD = 16  # rows that are asked for before they are read
_BYTE, _LINE = np.dtype("uint8"), 64


def stored_dtype(dtype: DType) -> DType:
    return _BYTE if dtype == BOOL else dtype


def buffer_type(type_: TensorType, space: ir.Attribute | None = None) -> ir.Type:
    return ir.MemRefType.get([type_.size], scalar_type(stored_dtype(type_.dtype)), None, space)


class Emitter:
    """Emits scalar index arithmetic and control flow, reusing values that are in scope."""

    def __init__(self, buffers: Sequence[ir.Value]) -> None:
        self.buffers = list(buffers)
        self.known: ChainMap[Any, Any] = ChainMap()
        self._index_type = ir.IndexType.get()

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        self.known = self.known.new_child()
        with ir.InsertionPoint(block):
            yield
        self.known = self.known.parents

    def bind(self, value: ir.Value, extent: int) -> Index:
        """An index for a run-time value in [0, extent)."""
        variable = Variable(extent)
        self.known[variable] = value
        return Index.of(variable)

    def bind_digits(self, digits: Sequence[Variable], number: Index) -> None:
        """Gives the variables their values at that row-major position."""
        for digit, index in zip(digits, unflatten(number, [x.extent for x in digits]), strict=True):
            self.known[digit] = self.index(index)

    def index(self, index: Index | int) -> ir.Value:
        if isinstance(index, Index) and not index.terms:
            index = index.constant
        if index not in self.known:
            if isinstance(index, int):
                value = arith.constant(self._index_type, index)
            elif index.constant:
                value = arith.addi(self.index(Index(0, index.terms)), self.index(index.constant))
            else:
                *others, (atom, factor) = index.terms.items()
                value = self._atom(atom)
                value = value if factor == 1 else arith.muli(value, self.index(factor))
                value = arith.addi(self.index(Index(0, dict(others))), value) if others else value
            self.known[index] = value
        return self.known[index]

    def _atom(self, atom: Atom) -> ir.Value:
        if isinstance(atom, Variable):
            return self.known[atom]
        lift = _lift(atom.dividend, atom.divisor)
        operands = self.index(atom.dividend + lift * atom.divisor), self.index(atom.divisor)
        if not isinstance(atom, Quotient):
            return arith.remui(*operands)
        return (
            arith.subi(arith.divui(*operands), self.index(lift)) if lift else arith.divui(*operands)
        )

    def address(self, offset: Index) -> ir.Value:
        """An offset as loads and stores take it."""
        return self.index(offset)

    def alignment(self, offset: Index, lane: Variable, dtype: DType) -> int | None:
        """In bytes, of a vector in memory, where the machine cares."""
        return None

    def bind_lane(self, lanes: Lanes, lane: int, extent: int) -> Index:
        """An index for one of some integers in [0, extent)."""
        return self.bind(arith.index_cast(self._index_type, lanes.scalar(lane)), extent)

    def lanes_of(self, index: Index, width: int) -> Lanes:
        return Lanes.splat(arith.index_cast(scalar_type(I64), self.index(index)), I64, width)

    def minimum(self, index: Index, limit: int) -> Index:
        if index.bounds[0] >= limit:
            return Index(limit)
        if index.bounds[1] <= limit:
            return index
        return self.bind(arith.minsi(self.index(index), self.index(limit)), limit + 1)

    def prefetch(self, buffer: int, offset: Index) -> None:
        """Asks for a cache line, which need not exist."""
        memref.prefetch(self.buffers[buffer], [self.index(offset)], False, 2, True)

    def on(self, buffers: Sequence[ir.Value]) -> Self:
        """An emitter at the same place, for other buffers."""
        emitter = copy.copy(self)
        emitter.buffers, emitter.known = list(buffers), self.known.new_child()
        return emitter

    def choose(self, index: Index, value: int, if_equal: Index, otherwise: Index) -> Index:
        """Both choices must not be negative."""
        if if_equal == otherwise or not index.terms:
            return if_equal if index == Index(value) else otherwise
        is_equal = arith.cmpi(arith.CmpIPredicate.eq, self.index(index), self.index(value))
        chosen = arith.select(is_equal, self.index(if_equal), self.index(otherwise))
        return self.bind(chosen, max(if_equal.bounds[1], otherwise.bounds[1]) + 1)

    def holds(self, condition: Within) -> ir.Value:
        index, limit = condition
        return arith.cmpi(arith.CmpIPredicate.ult, self.index(index), self.index(limit))

    def fold(
        self,
        count: Index,
        initial: Sequence[Lanes],
        body: Callable[[Index, Sequence[Lanes]], Sequence[Lanes] | None],
    ) -> Sequence[Lanes]:
        """A loop of `count` steps that carries vectors."""

        def wrapped(values: Sequence[ir.Value]) -> list[Lanes]:
            return [Lanes(v, x.dtype, x.width) for v, x in zip(values, initial, strict=True)]

        if count.bounds[1] <= 0:
            return initial
        if count.bounds == (1, 1):
            return body(Index(), initial) or ()
        loop = scf.ForOp(
            self.index(0), self.index(count), self.index(1), [x.value for x in initial]
        )
        with self.inside(loop.body):
            step = self.bind(loop.induction_variable, count.bounds[1])
            scf.YieldOp([x.value for x in body(step, wrapped(loop.inner_iter_args)) or ()])
        return wrapped(loop.results)

    def loop(self, count: Index, body: Callable[[Index], object]) -> None:
        def step(index: Index, _: Sequence[Lanes]) -> None:
            body(index)

        self.fold(count, (), step)


def _lift(dividend: Index, divisor: int) -> int:
    """How many divisors make the dividend non-negative, so that unsigned division rounds down."""
    return max(0, -(dividend.bounds[0] // divisor))


class Vectors:
    """Evaluates elements for all values of `lane` at once."""

    def __init__(
        self,
        emitter: Emitter,
        bindings: Bindings,
        lane: Variable,
        given: Mapping[Element, Lanes] | None = None,
        mask: Lanes | None = None,
    ) -> None:
        self._emitter, self._bindings, self._lane, self._mask = emitter, bindings, lane, mask
        self._width = lane.extent
        self._values = dict(given or {})
        self._looked_up: Mapping[Variable, Lanes] = {}  # the variables that differ by lane

    def _nested(self, mask: Lanes | None) -> "Vectors":
        nested = type(self)(self._emitter, self._bindings, self._lane, self._values, mask)
        nested._looked_up = self._looked_up
        return nested

    def _bound(self, offset: Index) -> Index:
        return offset.substitute(self._bindings).without_remainders()

    def _stride(self, index: Index) -> int | None:
        """The distance from lane to lane; None if that varies."""
        if self._looked_up and any(v in self._looked_up for v in index.variables()):
            return None
        return index.stride(self._lane)

    def value(self, element: Element) -> Lanes:
        """In the element's compute dtype."""
        if element not in self._values:
            rounded = self._evaluate(element).cast(element.dtype)
            self._values[element] = rounded.cast(compute_dtype(element.dtype))
        return self._values[element]

    def _evaluate(self, element: Element) -> Lanes:
        if isinstance(element, Scalar):
            return Lanes.constant(element.literal.scalar, element.dtype, self._width)
        if isinstance(element, Position):
            return self._indices(element.index.substitute(self._bindings))
        if isinstance(element, Load):
            return self._load(element)
        if isinstance(element, Apply):
            op = element.op
            return op.lower(
                *(self.value(x).cast(op.working_dtype(x.dtype)) for x in element.operands)
            )
        if isinstance(element, Lookup):
            return self._look_up(element)
        if isinstance(element, Summed):
            return self._sum(element)
        assert isinstance(element, Guarded)
        conditions = [Within(i.substitute(self._bindings), n) for i, n in element.conditions]
        return self._guard(element, conditions)

    def _is_shared(self, *elements: Element) -> bool:
        """Whether all lanes have one value. Under a mask, none may be allowed to read it."""
        indices = (index.substitute(self._bindings) for index in indices_in(elements))
        return self._mask is None and all(self._stride(index) == 0 for index in indices)

    def _positions(self, *elements: Element) -> list[Lanes]:
        """With one lane, if they are shared."""
        is_shared = self._is_shared(*elements)
        reader = type(self)(self._emitter, self._bindings, Variable(1)) if is_shared else self
        return [reader.value(element) for element in elements]

    def _at(self, variable: Variable, position: Lanes) -> "Vectors":
        """With the variable set to positions that lie in its range."""
        nested = self._nested(self._mask)
        if position.width == 1:
            chosen = self._emitter.bind_lane(position, 0, variable.extent)
            nested._bindings = {**self._bindings, variable: chosen}
        else:
            nested._looked_up = {**self._looked_up, variable: position}
        return nested

    def _where(self, flags: Lanes, lanes: Lanes) -> Lanes:
        """Zero in the other lanes."""
        if flags.width != self._width:
            flags = Lanes.splat(flags.scalar(), BOOL, self._width)
        return flags.where(lanes, 0)

    def _found(self, lookup: Lookup) -> tuple["Vectors", Lanes]:
        """At its positions, or at 0 in place of one that is out of range; and which are in it."""
        (position,), variable = self._positions(lookup.position), lookup.variable
        is_valid = position.cast(U64) < variable.extent
        return self._at(variable, is_valid.where(position, 0)), is_valid

    def _look_up(self, lookup: Lookup) -> Lanes:
        found, is_valid = self._found(lookup)
        return self._where(is_valid, found.value(lookup.inside))

    def _sum(self, summed: Summed) -> Lanes:
        """Lanes with ranges of their own take as many steps as the longest."""
        variable, bounds = summed.variable, self._positions(summed.start, summed.end)
        start, end = (x.apply(arith.maxsi, 0).apply(arith.minsi, variable.extent) for x in bounds)
        lengths = (end - start).apply(arith.maxsi, 0)
        longest = vector.reduction(scalar_type(I64), vector.CombiningKind.MAXSI, lengths.value)
        count = self._emitter.bind_lane(Lanes.splat(longest, I64, 1), 0, variable.extent + 1)

        def step(number: Index, totals: Sequence[Lanes]) -> list[Lanes]:
            position = start + self._emitter.lanes_of(number, start.width)
            if start.width > 1:
                is_due = position < end
                term = self._at(variable, is_due.where(position, 0)).value(summed.inside)
                return [totals[0] + self._where(is_due, term)]
            ahead = (position + AHEAD).apply(arith.minsi, variable.extent - 1)
            self._at(variable, ahead).prefetch(summed.inside)
            return [totals[0] + self._at(variable, position).value(summed.inside)]

        zero = Lanes.constant(0, compute_dtype(summed.dtype), self._width)
        return self._emitter.fold(count, [zero], step)[0]

    def prefetch(self, *elements: Element, is_looked_up: bool = False) -> None:
        """Asks for the rows that the elements look up, which no hardware prefetcher foresees."""
        for element in operands_within(elements):
            if isinstance(element, Lookup) and self._is_shared(element.position):
                self._found(element)[0].prefetch(element.inside, is_looked_up=True)
            elif isinstance(element, Load) and is_looked_up and not self._looked_up:
                offset, per_line = self._bound(element.offset), _LINE // element.dtype.itemsize
                for lane in dict.fromkeys([*range(0, self._width, per_line), self._width - 1]):
                    at = offset.substitute({self._lane: Index(lane)})
                    self._emitter.prefetch(element.buffer, at)

    def _guard(self, element: Guarded, conditions: list[Within]) -> Lanes:
        """Branches on the conditions that all lanes share, and masks by the others."""
        shared = [c for c in conditions if self._stride(c.index_) == 0]
        if shared:
            holds = self._emitter.holds(shared[0])
            for condition in shared[1:]:
                holds = arith.andi(holds, self._emitter.holds(condition))
            dtype = compute_dtype(element.dtype)
            branch = scf.IfOp(holds, [vector_type(dtype, self._width)], has_else=True)
            with self._emitter.inside(branch.then_block):
                rest = [condition for condition in conditions if condition not in shared]
                scf.YieldOp([self._nested(self._mask)._guard(element, rest).value])
            with self._emitter.inside(branch.else_block):
                scf.YieldOp([self._nested(self._mask).value(element.outside).value])
            return Lanes(branch.results[0], dtype, self._width)
        return self._masked(element, conditions) if conditions else self.value(element.inside)

    def _masked(self, element: Guarded, conditions: list[Within]) -> Lanes:
        mask = Lanes.constant(True, BOOL, self._width)
        for index, limit in conditions:
            lanes = self._indices(index)
            mask &= (lanes > -1) & (lanes < limit)
        inside, outside = (m if self._mask is None else m & self._mask for m in (mask, ~mask))
        return mask.where(
            self._nested(inside).value(element.inside), self._nested(outside).value(element.outside)
        )

    def _indices(self, index: Index) -> Lanes:
        varying = {a: f for a, f in index.terms.items() if self._stride(Index(0, {a: 1})) != 0}
        total = self._emitter.lanes_of(index - Index(0, varying), self._width)
        for atom, factor in varying.items():
            if atom is self._lane:
                part = Lanes.constant(np.arange(self._width), I64, self._width)
            elif isinstance(atom, Variable):
                part = self._looked_up[atom]
            else:
                lift = _lift(atom.dividend, atom.divisor)
                part = self._indices(atom.dividend + lift * atom.divisor)
                if isinstance(atom, Quotient):
                    part = part.apply(arith.divui, atom.divisor) - lift
                else:
                    part = part.apply(arith.remui, atom.divisor)
            total += part * factor
        return total

    def _offsets(self, offset: Index) -> Iterator[ir.Value]:
        for lane in range(self._width):
            chosen = {
                variable: self._emitter.bind_lane(positions, lane, variable.extent)
                for variable, positions in self._looked_up.items()
                if variable in offset.variables()
            }
            yield self._emitter.address(offset.substitute({self._lane: Index(lane), **chosen}))

    def _load(self, load: Load) -> Lanes:
        buffer, offset = self._emitter.buffers[load.buffer], self._bound(load.offset)
        dtype, stride = stored_dtype(load.dtype), self._stride(offset)
        type_ = vector_type(dtype, self._width)
        if self._mask is not None:
            masked = self._mask.value, Lanes.constant(0, dtype, self._width).value
            if stride == 1:
                value = vector.maskedload(type_, buffer, [next(self._offsets(offset))], *masked)
            else:
                start = [self._emitter.index(0)]
                value = vector.gather(type_, buffer, start, self._indices(offset).value, *masked)
        elif stride == 1:
            alignment = self._emitter.alignment(offset, self._lane, dtype)
            value = vector.load(type_, buffer, [next(self._offsets(offset))], alignment=alignment)
        elif stride == 0:
            value = vector.broadcast(type_, memref.load(buffer, [self._emitter.address(offset)]))
        else:
            value = vector.from_elements(
                type_, [memref.load(buffer, [at]) for at in self._offsets(offset)]
            )
        return Lanes(value, dtype, self._width)

    def store(self, buffer: int, offset: Index, lanes: Lanes, dtype: DType) -> None:
        target, offset = self._emitter.buffers[buffer], self._bound(offset)
        lanes = lanes.cast(stored_dtype(dtype))
        if offset.stride(self._lane) == 1 or self._width == 1:
            alignment = self._emitter.alignment(offset, self._lane, stored_dtype(dtype))
            vector.store(lanes.value, target, [next(self._offsets(offset))], alignment=alignment)
        else:
            for lane, at in enumerate(self._offsets(offset)):
                memref.store(lanes.scalar(lane), target, [at])
