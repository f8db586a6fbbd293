"""Finds the variables that a function reads only through sparse lookups.

Such a variable's gradient is that of the rows which were looked up, together with their indices.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sporec._graph import Graph, Nested, Slice, graphs_in
from sporec._sites import Site
from sporec._terms import Step, Term
from sporec_dialects import Op, ops
from sporec_dialects.tensors import FLOATS, NUMBERS


def _keeps_table(op: object) -> bool:
    """Whether rows of its result pass their gradient on to those rows of its operand."""
    return isinstance(op, ops.Shard | ops.Watch) or (
        isinstance(op, ops.Cast) and op.dtype in FLOATS
    )


class Lookup(NamedTuple):
    indices: Term
    rows: Term


class Whole(NamedTuple):
    """An op that a dense gradient comes from."""

    site: Site
    hides_lookup: bool = False  # in a branch or a loop


@dataclass
class Reads:
    lookups: dict[Lookup, int] = field(default_factory=dict)  # each with its place in the program
    whole: Whole | None = None


def has_lookups(op: object) -> bool:
    return isinstance(op, ops.WatchRows | LookingUp) or any(
        has_lookups(inner) for graph in graphs_in(op) for inner, _ in graph.ops
    )


class LookingUp(Graph):
    """A graph that also gives the indices and rows of its lookups, for a gradient to take."""

    def __init__(
        self, tape: Slice, parameters: Mapping[int, str], updates: Mapping[int, int]
    ) -> None:
        found = [reads_behind([y], tape.arguments, tape.steps[0].serial) for y in tape.results]
        lookups = {x: at for each in found for r in each.values() for x, at in r.lookups.items()}
        in_order = sorted(lookups, key=lookups.__getitem__)
        results = [*tape.results, *(term for lookup in in_order for term in lookup)]
        super().__init__(tape.arguments, tape.steps, results, parameters, updates)
        places = {x: len(tape.results) + 2 * at for at, x in enumerate(in_order)}
        self.reads = [
            {
                at: ([places[x] for x in each[argument].lookups], each[argument].whole)
                for at, argument in enumerate(tape.arguments)
                if argument in each
            }
            for each in found
        ]
        """For each result and each argument behind it, where its lookups are among the results."""


def reads_behind(
    outputs: Sequence[Term], variables: Collection[Term], since: int
) -> dict[Term, Reads]:
    """How the steps from that serial on bring each variable into the outputs' derivatives."""
    walk = _Walk(set(variables), since)
    for output in outputs:
        walk.read(output, Whole(output.step.site if output.step else Site("", 0, "the result")))
    while walk.pending:
        walk.visit(walk.pending.pop())
    for reads in walk.found.values():
        for mapped in walk.maps:
            if any((mapped.since or 0) <= at < mapped.serial for at in reads.lookups.values()):
                reads.whole = Whole(mapped.site)
    return walk.found


class _Walk:
    def __init__(self, variables: set[Term], since: int) -> None:
        self._variables, self._since = variables, since
        self._seen: set[Term] = set()
        self._exposed: dict[tuple[int, int], Lookup] = {}
        self.found: dict[Term, Reads] = {}
        self.pending: list[Term] = []
        self.maps: list[Step] = []

    def _reads(self, term: Term) -> Reads | None:
        """Those of the variable that the term is, or is a cast or a mark of."""
        while term not in self._variables:
            if not term.step or not _keeps_table(term.step.op):
                return None
            term = term.step.operands[0]
        return self.found.setdefault(term, Reads())

    def read(self, term: Term, whole: Whole) -> None:
        if reads := self._reads(term):
            reads.whole = min(reads.whole or whole, whole, key=lambda each: each.hides_lookup)
        elif term.step and term.step.serial >= self._since and term not in self._seen:
            self._seen.add(term)
            if term.type.dtype in NUMBERS:
                self.pending.append(term)

    def _look_up(self, table: Term, lookup: Lookup, step: Step) -> None:
        if reads := self._reads(table):
            reads.lookups[lookup] = step.serial
        else:
            self.read(table, Whole(step.site))

    def visit(self, term: Term) -> None:
        step = term.step
        assert step
        op, operands = step.op, step.operands
        if isinstance(op, ops.WatchRows) and (gather := operands[0].step):
            self._look_up(gather.operands[0], Lookup(gather.operands[1], term), step)
        elif isinstance(op, LookingUp) and term.position < len(op.reads):
            for at, (places, whole) in op.reads[term.position].items():
                if whole:
                    self.read(operands[at], whole)
                for place in sorted(places):
                    parts = (Term(step.types[i], step, i, term.scope) for i in (place, place + 1))
                    lookup = self._exposed.setdefault((step.serial, place), Lookup(*parts))
                    self._look_up(operands[at], lookup, step)
        else:
            if isinstance(op, ops.Vmap):
                self.maps.append(step)
            for at, operand in enumerate(operands):
                if not isinstance(op, Op) or op.varies_with(at):
                    is_hidden = isinstance(op, Nested) and _looks_up(op, at - len(operands))
                    self.read(operand, Whole(step.site, is_hidden))


def _looks_up(op: object, operand: int) -> bool:
    """Whether a body looks rows up in that operand, which is counted from the last."""
    return any(any(_lookups_in(body, len(body.arguments) + operand)) for body in graphs_in(op))


def _lookups_in(body: Graph, argument: int) -> Iterator[bool]:
    tables, gathered, number = {argument}, set[int](), len(body.arguments)
    for (op, operands), types in zip(body.ops, body.types, strict=True):
        yield isinstance(op, ops.WatchRows) and operands[0] in gathered
        yield any(_looks_up(op, at - len(operands)) for at, x in enumerate(operands) if x in tables)
        if (_keeps_table(op) or isinstance(op, ops.Gather)) and operands[0] in tables:
            (gathered if isinstance(op, ops.Gather) else tables).add(number)
        number += len(types)
