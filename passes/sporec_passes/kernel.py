"""A fused function as expressions over the elements of its buffers, for any target."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sporec_dialects import Function, Value, ops
from sporec_dialects.elements import Apply, Element, Guarded, Load, Lookup, Position, Summed
from sporec_dialects.index import Index, Indices, Variable, flatten
from sporec_dialects.op import Inlinable, InPlace, Rearrangement, Reduction
from sporec_dialects.tensors import Ints

_MOST_PARTS = 25  # copies of a kernel's stores


@dataclass(frozen=True, eq=False)
class Computed(Element):
    """An element of an op that cannot be inlined, which the kernel's schedule supplies."""

    value: Value


@dataclass(frozen=True)
class Store:
    buffer: int
    offset: Index
    element: Element


def indices_of(variables: Iterable[Variable]) -> Indices:
    return tuple(map(Index.of, variables))


def walk(elements: Iterable[Element]) -> Iterator[Element]:
    seen, pending = set(), list(elements)
    while pending:
        element = pending.pop()
        if element not in seen:
            seen.add(element)
            yield element
            if isinstance(element, Apply):
                pending += element.operands
            elif isinstance(element, Guarded):
                pending += [element.inside, element.outside]
            elif isinstance(element, Lookup):
                pending += [element.position, element.inside]
            elif isinstance(element, Summed):
                pending += [element.start, element.end, element.inside]


def operands_within(elements: Iterable[Element]) -> Iterator[Element]:
    """What the elements' arithmetic reads: not what lies under a guard, a lookup or a sum."""
    seen, pending = set(), list(elements)
    while pending:
        if (element := pending.pop()) not in seen:
            seen.add(element)
            if isinstance(element, Apply):
                pending += element.operands
            else:
                yield element


def replaced(stores: Iterable[Store], given: Mapping[Element, Element]) -> list[Store]:
    """With others in place of some operands of their arithmetic."""
    done = dict(given)

    def new(element: Element) -> Element:
        if element not in done and isinstance(element, Apply):
            done[element] = Apply(element.dtype, element.op, tuple(map(new, element.operands)))
        return done.get(element, element)

    return [Store(store.buffer, store.offset, new(store.element)) for store in stores]


def cost_of(elements: Iterable[Element]) -> int:
    """In instructions, roughly."""
    return sum(
        x.op.cost if isinstance(x, Apply) else ops.RangeSum.cost if isinstance(x, Summed) else 1
        for x in walk(elements)
    )


def offsets_in(elements: Iterable[Element]) -> list[Index]:
    return [element.offset for element in walk(elements) if isinstance(element, Load)]


def indices_in(elements: Iterable[Element]) -> Iterator[Index]:
    for element in walk(elements):
        if isinstance(element, Load):
            yield element.offset
        elif isinstance(element, Position):
            yield element.index
        elif isinstance(element, Guarded):
            yield from (condition.index_ for condition in element.conditions)


Digits = Sequence[tuple[Variable, int]]
"""Variables that number a tile, each with the axis that it cuts; the major ones first."""
Window = Sequence[tuple[int, int]]
"""The strides and sizes of those digits in a buffer that holds only the current tile."""


class Border(NamedTuple):
    """The padding of a result, which its stores leave out."""

    buffer: int
    shape: Ints
    op: ops.Padding
    fill: Element
    chain: Sequence[Value]  # the placement, as far as the padded value

    def axis_of(self, stride: int) -> int:
        return next(
            at for at in range(len(self.shape)) if math.prod(self.shape[at + 1 :]) <= stride
        )

    def pads(self, stride: int) -> bool:
        """Whether the axis that holds this stride may be padded."""
        if len(self.chain) > 2:
            return True
        return bool(self.op.low[self.axis_of(stride)] or self.op.high[self.axis_of(stride)])


class Kernel:
    """Its buffers are the function's arguments, then its results.

    It visits a box, or with `digits` one tile of that, and stores each result at each point.
    """

    def __init__(
        self, function: Function, digits: Digits = (), windows: Mapping[int, Window] | None = None
    ) -> None:
        self.function, self.digits, self._windows = function, digits, windows or {}
        self.buffers = [value.type for value in (*function.arguments, *function.results)]
        self._elements: dict[tuple[Value, Indices], Element] = {}
        self.computed: dict[Value, Element] = {
            result: Computed(result.dtype, result)
            for node in function.nodes()
            if not isinstance(node.op, Inlinable | ops.Materialize)
            for result in node.results
        }
        self._chains = list(map(placement, function.results))
        self.borders = [
            Border(
                buffer, value.shape, value.op, value.op.filler(self.read, value), chain[: at + 1]
            )
            for buffer, chain in enumerate(self._chains, len(function.arguments))
            for at, value in enumerate(chain[:-1])
            if isinstance(value.op, ops.Padding)
        ]
        if not self.computed and len(function.results) == 1:
            # A copy visits its result in order, or what it pads, and reads through the views.
            del self._chains[0][len(self.borders[0].chain) + 1 if self.borders else 1 :]
        sizes, starts = list(self._chains[0][-1].shape), defaultdict[int, Index](Index)
        for variable, axis in digits:
            sizes[axis] //= variable.extent
            starts[axis] += Index.of(variable) * sizes[axis]
        self.axes = [Variable(size) for size in sizes]
        self.index = tuple(starts[at] + Index.of(axis) for at, axis in enumerate(self.axes))
        self.stores = self.stores_at(self.index)

    def stores_at(self, point: Indices) -> list[Store]:
        return [
            Store(buffer, self._offset(buffer, placed(point, chain)), self.read(chain[-1], point))
            for buffer, chain in enumerate(self._chains, len(self.function.arguments))
        ]

    def tile_of(self, buffer: int) -> list[tuple[Variable, int]]:
        """Each digit with its stride in a result, the minor ones first."""
        whole = Kernel(self.function, self.digits).stores[buffer - len(self.function.arguments)]
        return sorted(
            ((x, whole.offset.terms.get(x, 0)) for x, _ in self.digits), key=lambda pair: pair[1]
        )

    def size_of(self, buffer: int) -> int:
        """In elements."""
        return self.buffers[buffer].size // math.prod(n for _, n in self._windows.get(buffer, ()))

    def _offset(self, buffer: int, index: Indices) -> Index:
        offset = flatten(index, self.buffers[buffer].shape)
        for stride, size in sorted(self._windows.get(buffer, ()), reverse=True):
            high, low = divmod(offset, stride * size)
            offset = high * stride + low % stride
        return offset

    def read(self, value: Value, index: Indices) -> Element:
        if value in self.computed:
            return self.computed[value]
        if (value, index) not in self._elements:
            if isinstance(value.op, Inlinable):
                element = value.op.element(self.read, index, value)
            elif value.node:
                element = self.read(value.operands[0], index)
            else:
                buffer = self.function.arguments.index(value)
                element = Load(value.dtype, buffer, self._offset(buffer, index))
            self._elements[value, index] = element
        return self._elements[value, index]

    @cached_property
    def inner(self) -> list[Variable]:
        """What its reductions, or its matmul, sum over."""
        for value in self.computed:
            if isinstance(value.op, Reduction):
                return list(map(Variable, value.op.extents(value.operands[0].type)))
            if isinstance(value.op, ops.MatMul):
                return list(
                    map(Variable, value.op.shapes(*(x.shape for x in value.operands)).depth)
                )
        return []

    @cached_property
    def terms(self) -> list[Element]:
        """A term of each reduction, or the two factors of a matmul with one axis of columns."""
        inner, terms = indices_of(self.inner), []
        for value in self.computed:
            if isinstance(value.op, Reduction):
                terms.append(value.op.term(self.read, self.index, inner, *value.operands))
            elif isinstance(value.op, ops.MatMul):
                (*rows, column), (lhs, rhs) = self.index, value.operands
                terms.append(self.read(lhs, (*rows, *inner)))
                terms.append(self.read(rhs, (*rows[: value.op.batch], *inner, column)))
        return terms

    def parts(self) -> dict[Variable, int]:
        """Into how many equal runs to cut some axes, so that no guard's outcome varies in one."""
        lengths: dict[Variable, int] = {}
        for element in walk(store.element for store in self.stores):
            for index, limit in element.conditions if isinstance(element, Guarded) else ():
                for axis in self.axes:
                    if index.terms == {axis: 1}:
                        lengths[axis] = math.gcd(
                            lengths.get(axis, axis.extent), index.constant, limit
                        )
        found: dict[Variable, int] = {}
        for axis in filter(lengths.__contains__, self.axes):
            if math.prod(found.values()) * (count := axis.extent // lengths[axis]) <= _MOST_PARTS:
                found[axis] = count
        return found

    def unrolled(self, parts: Mapping[Variable, int]) -> tuple[list[Variable], list[Store]]:
        """Shorter axes, and the stores of all parts, which share what they have in common."""
        axes = [Variable(v.extent // parts[v]) if v in parts else v for v in self.axes]
        choices = [
            [at.substitute({old: Index.of(new) + i * new.extent}) for i in range(parts.get(old, 1))]
            for at, old, new in zip(self.index, self.axes, axes, strict=True)
        ]
        return axes, [x for point in itertools.product(*choices) for x in self.stores_at(point)]

    def may_overwrite(self, argument: int, result: int) -> bool:
        """Whether each element of the argument is read only on the way to the same one's store."""
        if isinstance((value := self.function.results[result]).op, InPlace):
            return value.operands[result] is self.function.arguments[argument]
        offset = self.stores[result].offset
        return all(
            element.offset == offset
            for element in walk(store.element for store in self.stores)
            if isinstance(element, Load) and element.buffer == argument
        ) and not any(
            self._reads(value, self.function.arguments[argument]) for value in self.computed
        )

    @staticmethod
    def _reads(value: Value, argument: Value) -> bool:
        return any(argument in node.operands for node in Function("", [], [value]).nodes())


def placement(result: Value, is_stored: Callable[[Value], bool] = lambda x: False) -> list[Value]:
    """A result, and back from it the values whose elements it only rearranges, or pads once."""
    chain, may_pad = [result], True
    if isinstance(result.op, ops.Materialize):
        chain.append(x := result.operands[0])
        while not is_stored(x):
            if may_pad and isinstance(x.op, ops.Padding) and not any(x.op.gaps):
                may_pad = False
            elif not isinstance(x.op, Rearrangement):
                break
            if not (x := x.operands[0]).type.size:
                break
            chain.append(x)
    return chain


def placed(index: Indices, chain: Sequence[Value]) -> Indices:
    """Where an element of a placement's last value lands in its first."""
    for value in reversed(chain[:-1]):
        if isinstance(value.op, Rearrangement):
            index = value.op.inverse(value.operands[0].type).source(index, value.type)
        elif isinstance(value.op, ops.Padding):
            index = tuple(i + low for i, low in zip(index, value.op.low, strict=True))
    return index
