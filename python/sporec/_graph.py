"""A stretch of the tape as a function that can be compared, and hashed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sporec._sites import Site
from sporec._terms import Recordable, Step, Term, record
from sporec_dialects import TensorType
from sporec_dialects.op import Region


class Graph:
    """Equal graphs compile to the same code. Values are numbered: arguments, then ops' results."""

    def __init__(
        self,
        arguments: Sequence[Term],
        steps: Sequence[Step],
        results: Sequence[Term],
        parameters: Mapping[int, str],
        updates: Mapping[int, int],
    ) -> None:
        positions = {term: position for position, term in enumerate(arguments)}
        firsts, count = {}, len(arguments)
        for step in steps:
            firsts[step.serial] = count
            count += len(step.types)

        def numbers(terms: Sequence[Any]) -> tuple[int, ...]:
            return tuple(
                [
                    positions[t] if t in positions else firsts[t.step.serial] + t.position
                    for t in terms
                ]
            )

        self.arguments = tuple([term.type for term in arguments])
        self.ops = tuple([(step.op, numbers(step.operands)) for step in steps])
        self.results = numbers(results)
        self.parameters, self.updates = dict(parameters), dict(updates)
        self.types = [step.types for step in steps]
        self.sites: list[Site] = [step.site for step in steps]
        self._result_types = [term.type for term in results]
        self._key = (
            self.arguments,
            self.ops,
            self.results,
            tuple(parameters.items()),
            tuple(updates.items()),
            tuple([site.on_host for site in self.sites]),
        )
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._key == other._key

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        """As a step of the tape, a graph stands for all of its own steps."""
        return self._result_types


class Nested(NamedTuple):
    """An op with bodies. `fields` are its other attributes, in order."""

    kind: type[Region]
    bodies: tuple[Graph, ...]
    fields: tuple[Any, ...]
    types: tuple[TensorType, ...]

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        return self.types


def graphs_in(op: object) -> Sequence[Graph]:
    return [op] if isinstance(op, Graph) else op.bodies if isinstance(op, Nested) else ()


class Slice:
    """The steps behind some results, from the serial `start` on.

    Its arguments are those given, and then the other terms that it reaches and does not compute.
    """

    def __init__(
        self, results: Sequence[Term], arguments: Sequence[Term] = (), start: int = 0
    ) -> None:
        found: dict[int, Step] = {}

        def is_at_hand(term: Term, step: Step) -> bool:
            return term.array is not None or step.serial < start or step.serial in found

        is_cut = _walk(results, found, is_at_hand)
        transforms = [step for step in found.values() if step.since is not None] if is_cut else []
        while transforms:
            transform, behind = transforms.pop(), dict[int, Step]()
            _walk(transform.operands, behind, _before(transform.since or 0))
            # A step that is repeated for the transform may read older terms that have no value.
            _walk([term for s in behind.values() for term in s.operands], behind, is_at_hand)
            transforms += [s for s in behind.values() if s.since and s.serial not in found]
            found |= behind
        self.steps = [found[serial] for serial in sorted(found)]
        self.results = results
        used = [*[term for step in self.steps for term in step.operands], *results]
        leaves = [term for term in used if term.step is None or term.step.serial not in found]
        self.arguments = list(dict.fromkeys([*arguments, *leaves]))

    def graph(self, parameters: Mapping[int, str], updates: Mapping[int, int]) -> Graph:
        return Graph(self.arguments, self.steps, self.results, parameters, updates)


def data_behind(terms: Sequence[Term], since: int) -> list[Term]:
    """What a transform that began at that serial would read, to compute the terms."""
    found: dict[int, Step] = {}
    _walk(terms, found, lambda term, step: term.array is not None and step.serial < since)
    return [x for step in found.values() for x in step.operands if x.array is not None]


def _before(serial: int) -> Callable[[Term, Step], bool]:
    return lambda _, step: step.serial < serial


def _walk(
    terms: Iterable[Term], found: dict[int, Step], stops: Callable[[Term, Step], bool]
) -> bool:
    """Collects the steps behind the terms, and tells whether it stopped short of any."""
    unvisited, is_cut = list(terms), False
    while unvisited:
        term = unvisited.pop()
        if (step := term.step) and step.serial not in found:
            if stops(term, step):
                is_cut = True
            else:
                found[step.serial] = step
                unvisited += step.operands
    return is_cut


def record_nested(
    kind: type[Region],
    bodies: Sequence[Slice],
    operands: Sequence[Term],
    own_arguments: int,
    fields: tuple[Any, ...] = (),
    types: Sequence[TensorType] | None = None,
) -> list[Term]:
    """Records an op with bodies, which all take what any of them captures as last arguments.

    The results have the types of the first body's, unless `types` says otherwise.
    """
    captured = [*dict.fromkeys(t for body in bodies for t in body.arguments[own_arguments:])]
    graphs = tuple(
        Graph([*body.arguments[:own_arguments], *captured], body.steps, body.results, {}, {})
        for body in bodies
    )
    types = graphs[0].result_types() if types is None else types
    op: Recordable = Nested(kind, graphs, fields, tuple(types))
    return record(op, [*operands, *captured])
