"""What loops have in common: values that each step hands to the next."""

from collections.abc import Callable, Sequence
from typing import Self

from sporec_dialects.bodies import marked, traced, types_of
from sporec_dialects.examples import repeated
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.regions import Caller
from sporec_dialects.rules import Derivatives, Sources


class Loop(Caller):
    """The body's first arguments and results are the carried values.

    A carried result counts as depending on its first value, since there may be no step. So a
    carried value moves, or is mapped, in every step if it is in the result.
    """

    body: Function

    def _deciding(self) -> Sequence[int]:
        """The carried values on which the number of steps depends."""
        return ()

    def sources(self, of_body: Callable[[Function], Sources]) -> Sources:
        step, count = of_body(self.body), self.carried_count
        carried = set(range(count))
        closed: list[set[int]] = []
        for position, direct in enumerate(step):
            found = {*direct, *self._deciding(), *({position} & carried)}
            pending = found & carried
            while pending:
                at = pending.pop()
                if at < position:  # already followed to the end
                    found |= closed[at]
                    pending -= closed[at]
                else:
                    pending |= (set(step[at]) - found) & carried
                    found.update(step[at])
            closed.append(found)
        return [{*range(self.controls), *(self.controls + at for at in each)} for each in closed]

    def _steady(self, operands: Sequence[Value]) -> list[bool]:
        """Whether each carried value keeps its first value."""
        given = operands[self.controls :]
        first = self.first_captured
        captured = dict(zip(self.body.arguments[first:], given[first:], strict=True))
        steps = zip(
            given, self.body.arguments, self.body.results[: self.carried_count], strict=False
        )
        return [
            new is old or captured.get(new) is x or bool(x.literal and x.literal == new.literal)
            for x, old, new in steps
        ]

    def hoisted(self, *operands: Value) -> tuple[Self, list[Value]] | None:
        steady = marked(self._steady(operands))
        if not steady:
            return None
        read = {*self.body.results, *(x for node in self.body.nodes() for x in node.operands)}
        moved = [at for at in steady if self.body.arguments[at] in read]
        if not moved:
            return None
        count, added = len(self.body.arguments), [operands[self.controls + at] for at in moved]

        def build(arguments: list[Value]) -> list[Value]:
            for at, captured in zip(moved, arguments[count:], strict=True):
                arguments[at] = captured
            return self.body.inline(arguments[:count])

        body = traced(types_of([*self.body.arguments, *added]), build)
        return self.with_bodies(body), [*operands, *added]

    def shortcuts(self, *operands: Value) -> Sequence[Value | None]:
        steady = self._steady(operands)
        known = [operands[self.controls + at] if flag else None for at, flag in enumerate(steady)]
        return known + [None] * (len(self.body.results) - len(known))

    def _active(
        self, rules: Derivatives, node: Node, moving: Sequence[object], needed: Sequence[object]
    ) -> list[int]:
        """The carried values that a `moving` operand reaches, and that reach a `needed` result."""
        sources, moves = rules.sources(node), set(marked(moving))
        useful = {at - self.controls for result in marked(needed) for at in sources[result]}
        carried = range(self.carried_count)
        return [at for at in carried if at in useful and not moves.isdisjoint(sources[at])]

    def _mapped_start(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool], gives: Sequence[bool]
    ) -> tuple[list[Value], list[bool]]:
        """The operands and their flags, once each carried value that ends up mapped starts so."""
        values, flags = list(operands), list(mapped)
        for at in marked(gives[: self.carried_count]):
            at += self.controls
            if not flags[at]:
                values[at], flags[at] = repeated(values[at], size), True
        return values, flags
