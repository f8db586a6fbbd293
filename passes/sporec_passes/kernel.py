"""A fused function as expressions over the elements of its buffers, for any target."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sporec_dialects import Function, Value, ops
from sporec_dialects.elements import Apply, Element, Guarded, Load, Lookup, Position
from sporec_dialects.index import Index, Indices, Variable, flatten
from sporec_dialects.op import Inlinable, InPlace, Rearrangement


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


class Kernel:
    """Its buffers are the function's arguments, then its results."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.buffers = [value.type for value in (*function.arguments, *function.results)]
        self._elements: dict[tuple[Value, Indices], Element] = {}
        self.computed: dict[Value, Element] = {
            node.result: Computed(node.result.dtype, node.result)
            for node in function.nodes()
            if not isinstance(node.op, Inlinable | ops.Materialize)
        }
        is_alone = not self.computed and len(function.results) == 1
        chains = [[result] if is_alone else _rearrangements(result) for result in function.results]
        self.axes = [Variable(size) for size in chains[0][-1].shape]
        self.stores = [self._store(position, chain) for position, chain in enumerate(chains)]

    def _store(self, position: int, chain: list[Value]) -> Store:
        index = indices_of(self.axes)
        element = self.read(chain[-1], index)
        for value in reversed(chain[:-1]):
            if isinstance(value.op, Rearrangement):
                index = value.op.inverse(value.operands[0].type).source(index, value.type)
        buffer = len(self.function.arguments) + position
        return Store(buffer, flatten(index, chain[0].shape), element)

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
                element = Load(value.dtype, buffer, flatten(index, value.shape))
            self._elements[value, index] = element
        return self._elements[value, index]

    def may_overwrite(self, argument: int, result: int) -> bool:
        """Whether each element of the argument is read only on the way to the same one's store."""
        if isinstance(self.function.results[result].op, InPlace):
            return self.function.results[result].operands[0] is self.function.arguments[argument]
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


def _rearrangements(result: Value) -> list[Value]:
    """A result, and the values that it is a mere rearrangement of."""
    chain = [result]
    if isinstance(result.op, ops.Materialize):
        chain.append(result.operands[0])
        while isinstance(chain[-1].op, Rearrangement):
            chain.append(chain[-1].operands[0])
    return chain
