"""The role of the ops whose bodies take their operands and give their results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

from sporec_dialects.bodies import marked, picked, placed, present, split, traced, types_of
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.notation import Ports
from sporec_dialects.op import Region
from sporec_dialects.rules import Changes, Derivatives, Sources


class Caller(Region):
    """A body's argument i is operand `controls + i`, or an element of it, or its successor."""

    controls: ClassVar[int] = 0

    @property
    def carried_count(self) -> int:
        """How many of the first arguments a body gives anew, for its next run."""
        return 0

    @property
    def first_captured(self) -> int:
        """The position from which the bodies' arguments are always the operands themselves."""
        return 0

    def varies_with(self, position: int) -> bool:
        return position >= self.controls

    def sources(self, of_body: Callable[[Function], Sources]) -> Sources:
        """Which operands each result depends on, given the same about a body."""
        return [
            {*range(self.controls), *(self.controls + at for each in found for at in each)}
            for found in zip(*map(of_body, self.bodies), strict=True)
        ]

    def ports(self, operands: int, results: int) -> Ports:
        own, carried = self.controls + self.first_captured, self.carried_count
        given = [*range(own), *[None] * (operands - own)]
        made = [self.controls + at if at < carried else own + at for at in range(results)]
        return Ports(given, made, given[self.controls :], made)

    def narrowed(self, arguments: Sequence[int], results: Sequence[int]) -> Self:
        """The op with only these of its bodies' arguments and results."""
        return self.with_bodies(
            *(
                replace(
                    b, arguments=picked(b.arguments, arguments), results=picked(b.results, results)
                )
                for b in self.bodies
            )
        )

    def chosen(self, *operands: Value) -> Function | None:
        """The body that runs exactly once, if constant operands settle that."""
        return None

    def hoisted(self, *operands: Value) -> tuple[Self, list[Value]] | None:
        """The op and its operands with more arguments captured, if any can be."""
        return None

    def shortcuts(self, *operands: Value) -> Sequence[Value | None]:
        """For each result, its value if that is known without running the op."""
        return [None] * len(self.bodies[0].results)

    def with_trail(self, *operands: Value) -> Sequence[Value]:
        """The results, from a form of the op that also keeps what its pullback would need."""
        return self.results(*operands)

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        moving, given = marked(tangents[self.controls :]), marked(wanted)
        op = self.with_bodies(*(tangent_body(rules, body, moving, given) for body in self.bodies))
        results, changes = split(op.results(*node.operands, *present(tangents)), len(wanted))
        rules.supersede(node, results)
        return placed(changes, given, len(wanted))


def tangent_body(
    rules: Derivatives, body: Function, moving: Sequence[int], wanted: Sequence[int]
) -> Function:
    """Also takes the `moving` arguments' tangents, and also gives the `wanted` results'."""

    def build(arguments: list[Value]) -> list[Value]:
        primals, seeds = split(arguments, len(body.arguments))
        results = body.inline(primals)
        return results + rules.tangents(picked(results, wanted), picked(primals, moving), seeds)

    types = types_of([*body.arguments, *picked(body.arguments, moving)])
    return rules.without_superseded(traced(types, build))
