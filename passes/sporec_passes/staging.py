"""Joins launches into kernels that run a tile of each in turn, while the data is in cache.

Attention, softmax, the norms and Winograd's three steps each become one kernel in this way.

A tile is numbered by digits, which are prime factors of the kernels' axes. A digit suits a chain
if every kernel reads, with one value of it, only what the others wrote with that same value.
"""

import functools
import graphlib
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.ops.calls import Symbol
from sporec_passes.cuts import Accesses, Place, can_be_staged
from sporec_passes.rewriting import all_nodes
from sporec_passes.stages import tile_places
from sporec_passes.structure import Structure

_FEWEST_ROWS = 32  # of a matmul's tile
_LONGEST, _FARTHEST = 12, 200  # stages, and launches between them, to bound compile time


class Limits(NamedTuple):
    """The sizes count the bytes of the values that several stages touch."""

    fewest_tiles: int
    enough_tiles: int
    smallest_chain: int
    ideal_tile: int
    largest_tile: int
    scratch: float = math.inf  # for what a tile's stages hand on


class _Digit(NamedTuple):
    size: int
    places: Mapping[Node, Place]


@dataclass(eq=False)
class _Chain:
    launches: list[Node]
    digits: list[_Digit]

    def shared_bytes(self) -> int:
        """Of the values that several stages touch."""
        seen, shared = set[Value](), set[Value]()
        for node in self.launches:
            touched = {*node.operands, *node.results}
            shared |= seen & touched
            seen |= touched
        return sum(value.type.nbytes for value in shared)

    def handed_on(self, tiles: int) -> int:
        """The bytes that one tile needs for the values which pass between its stages."""
        read = {x for node in self.launches for x in node.operands}
        inner = read & {y for node in self.launches for y in node.results}
        stages = [[x for x in node.operands + node.results if x in inner] for node in self.launches]
        return tile_places(stages, tiles)[1]


def staged(
    function: Function, kernels: Sequence[Function], limits: Limits
) -> tuple[Function, list[Function]]:
    """Takes and gives a function of launches, and its kernels."""
    stager = _Stager(function.name, kernels, limits)
    function = stager.body(function.map_bodies(stager.body))
    launched = {node.op.callee for node in all_nodes(function) if isinstance(node.op, ops.Launch)}
    return function, [kernel for name, kernel in stager.kernels.items() if name in launched]


def _primes(number: int) -> Iterator[int]:
    for factor in range(2, min(math.isqrt(number), 1000) + 1):
        while number % factor == 0:
            number //= factor
            yield factor
    if number > 1:
        yield number


class _Stager:
    def __init__(self, name: str, kernels: Sequence[Function], limits: Limits) -> None:
        self.kernels = {kernel.name: kernel for kernel in kernels}
        self._name, self._limits = name, limits
        self._joined: dict[Structure, Function] = {}
        self._accesses = functools.cache(lambda name: Accesses(self.kernels[name]))
        self._can_be_staged = functools.cache(lambda name: can_be_staged(self.kernels[name]))

    def _of(self, node: Node) -> Accesses:
        assert isinstance(node.op, ops.Launch)
        return self._accesses(node.op.callee)

    def body(self, function: Function) -> Function:
        nodes = function.nodes()
        updates = {function.results[at] for at in function.updates}
        chains: dict[Node, _Chain] = {}
        order = _Order(nodes)
        for node in nodes:
            op = node.op
            if not isinstance(op, ops.Launch) or op.setup:
                continue
            if not updates.isdisjoint(node.results) or not self._can_be_staged(op.callee):
                continue
            makers = [x.node for x in node.operands if x.node in chains]
            size = sum(x.type.nbytes for x in (*node.operands, *node.results))
            if not makers and size < self._limits.smallest_chain:
                continue
            chains[node] = _Chain([node], [])
            for maker in sorted(set(makers), key=lambda maker: -maker.serial):
                other, own = chains[maker], chains[node]
                union = other is not own and self._union(other, own, node)
                if union and order.can_join(other.launches, own.launches):
                    order.join(union.launches)
                    chains |= dict.fromkeys(union.launches, union)
        joined = [
            chain
            for chain in dict.fromkeys(chains.values())
            if len(chain.launches) > 1 and chain.shared_bytes() >= self._limits.smallest_chain
        ]
        return self._rebuilt(function, nodes, joined) if joined else function

    def _digits(self, chain: _Chain) -> list[_Digit]:
        if len(chain.launches) > 1:
            return chain.digits
        (node,), digits = chain.launches, []
        for axis in self._of(node).free:
            unit = self._of(node).extents[axis]
            for size in _primes(unit):
                unit //= size
                if self._of(node).keeps_runs(place := Place(axis, unit)):
                    digits.append(_Digit(size, {node: place}))
        return digits

    def _stride(self, node: Node, value: Value, place: Place) -> int | None:
        return self._of(node).step([*node.operands, *node.results].index(value), place)

    def _extended(self, digit: _Digit, reader: Node) -> _Digit | None:
        """The digit with a place in a launch that reads what the chain wrote."""
        value = next(x for x in reader.operands if x.node in digit.places)
        assert value.node
        stride = self._stride(value.node, value, digit.places[value.node])
        accesses, buffer = self._of(reader), reader.operands.index(value)
        place = stride and accesses.place_of(buffer, stride, digit.size)
        if not place or not accesses.keeps_runs(place):
            return None
        return _Digit(digit.size, {**digit.places, reader: place})

    def _holds(self, digit: _Digit) -> bool:
        for reader, place in digit.places.items():
            for at, x in enumerate(reader.operands):
                if x.node and x.node in digit.places:
                    stride = self._of(reader).step(at, place)
                    if not stride or stride != self._stride(x.node, x, digit.places[x.node]):
                        return False
        return True

    def _union(self, earlier: _Chain, own: _Chain, reader: Node) -> _Chain | None:
        launches = sorted([*earlier.launches, *own.launches], key=lambda node: node.serial)
        if len(launches) > _LONGEST:
            return None
        digits = [d for d in (self._extended(d, reader) for d in self._digits(earlier)) if d]
        if len(own.launches) > 1:
            ours = {(digit.size, digit.places[reader]): digit.places for digit in own.digits}
            digits = [
                _Digit(size, {**places, **ours[size, places[reader]]})
                for size, places in digits
                if (size, places[reader]) in ours
            ]
        union = _Chain(launches, list(filter(self._holds, digits)))
        tiles = math.prod(digit.size for digit in self._chosen(union))
        is_cached = union.shared_bytes() <= self._limits.largest_tile * tiles
        is_cached = is_cached and union.handed_on(tiles) <= self._limits.scratch
        return union if tiles >= self._limits.fewest_tiles and is_cached else None

    def _chosen(self, chain: _Chain) -> list[_Digit]:
        """The major digits, until there are enough tiles and each fits the cache."""
        sizes = {node: list(self._of(node).extents) for node in chain.launches}
        chosen: list[_Digit] = []

        def is_next(digit: _Digit) -> bool:
            for node, (axis, unit) in digit.places.items():
                rows = self._of(node).rows
                left = math.prod(sizes[node][at] for at in rows) // digit.size
                if sizes[node][axis] != unit * digit.size or (axis in rows and left < _FEWEST_ROWS):
                    return False
            return True

        limits = self._limits
        tiles, wanted = 1, max(limits.enough_tiles, chain.shared_bytes() / limits.ideal_tile)
        while tiles < wanted and (digit := next(filter(is_next, chain.digits), None)):
            chosen.append(digit)
            tiles *= digit.size
            for node, (axis, unit) in digit.places.items():
                sizes[node][axis] = unit
        return chosen

    def _rebuilt(self, function: Function, nodes: list[Node], chains: list[_Chain]) -> Function:
        """A chain runs where its first launch did, or as soon after that as it can."""
        chain_of = {node: chain for chain in chains for node in chain.launches}
        first = {node: chain_of[node].launches[0] if node in chain_of else node for node in nodes}
        needed, order = set(function.results), graphlib.TopologicalSorter[Node]()
        for node in nodes:
            inputs = [x for x in node.operands if x.node and first[x.node] is not first[node]]
            order.add(first[node], *(first[x.node] for x in inputs if x.node))
            needed.update(inputs)
        order.prepare()
        new = {argument: argument for argument in function.arguments}
        ready: list[tuple[int, Node]] = []
        while order.is_active():
            for node in order.get_ready():
                heapq.heappush(ready, (node.serial, node))
            order.done(node := heapq.heappop(ready)[1])
            if chain := chain_of.get(node):
                unit = chain.launches
                inputs = [*dict.fromkeys(x for n in unit for x in n.operands if x.node not in unit)]
                outputs = [x for n in unit for x in n.results if x in needed]
                kernel = self._kernel(chain, inputs, outputs)
                launch = ops.Launch(Symbol(kernel.name), tuple(kernel.result_types))
                made = Node(launch, [new[x] for x in inputs], launch.types, node.location).results
                new.update(zip(outputs, made, strict=True))
            else:
                new.update(
                    zip(node.results, node.copy([new[x] for x in node.operands]), strict=True)
                )
        return replace(function, results=[new[x] for x in function.results])

    def _kernel(self, chain: _Chain, inputs: Sequence[Value], outputs: Sequence[Value]) -> Function:
        digits, own = self._chosen(chain), {x: Value(x.type) for x in inputs}
        arguments, sizes = list(own.values()), tuple(digit.size for digit in digits)
        for number, node in enumerate(chain.launches):
            assert isinstance(node.op, ops.Launch)
            stage = ops.Stage(number, sizes, tuple(digit.places[node].axis for digit in digits))
            results = self.kernels[node.op.callee].inline([own[x] for x in node.operands])
            for old, x in zip(node.results, results, strict=True):
                own[old] = Node(stage, [x], [x.type], node.location).result
        name = f"{self._name}_kernel{len(self.kernels)}"
        kernel = Function(name, arguments, [own[x] for x in outputs])
        kernel = self._joined.setdefault(Structure.of(kernel), kernel)
        self.kernels[kernel.name] = kernel
        return kernel


class _Order:
    """Which nodes need which, given that those of a chain run as one."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._units = {node: [node] for node in nodes}
        self._earliest: dict[Node, int] = {}  # by the last launch of each chain, its first's serial

    def join(self, nodes: list[Node]) -> None:
        self._units |= dict.fromkeys(nodes, nodes)
        self._earliest[nodes[-1]] = nodes[0].serial

    def can_join(self, a: list[Node], b: list[Node]) -> bool:
        """Whether no other node lies between them. One that is far off is assumed to."""
        inside, first = {*a, *b}, min(a[0].serial, b[0].serial)
        for last, start in reversed(self._earliest.items()):  # chains that overlap reach further
            if last.serial < first:
                break
            first = min(first, start)
        seen = {x.node for node in inside for x in node.operands if x.node} - inside
        pending = list(seen)
        while pending and len(seen) <= _FARTHEST:
            unit = self._units[pending.pop()]
            makers = {x.node for node in unit for x in node.operands if x.node} - seen
            if unit[-1].serial >= first:
                if not inside.isdisjoint(makers):
                    return False
                seen |= makers
                pending += makers
        return not pending
