"""The loop over sequences, whose derivatives are loops of the same kind."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from sporec_dialects.bodies import marked, picked, placed, present, split, traced
from sporec_dialects.carrying import Loop
from sporec_dialects.errors import require
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.ops.calls import Places
from sporec_dialects.ops.indexing import Scatter
from sporec_dialects.ops.logic import Or
from sporec_dialects.ops.presence import exists, flag_of, flag_of_any, only_if, unflagged
from sporec_dialects.ops.sources import Constant
from sporec_dialects.regions import tangent_body
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import BOOL, I64, TensorType

DYNAMIC = -1
"""The length of a sequence that has as many elements as some loop had steps."""


def is_dynamic(value: Value) -> bool:
    return value.shape[:1] == (DYNAMIC,)


class Scan(Loop, name="scan"):
    """Runs `body` once for each position of some sequences, from the last if `backward`.

    The operands are the count of steps (an int64 scalar), `carried` values, `sliced` sequences
    and the captured values. The body takes the carried values, an element of each sequence and
    the captured values. It gives the next carried values, and an element of each new sequence.

    With a `length`, the count is that number, and a sequence is a tensor with that first axis.
    Otherwise its first axis is `DYNAMIC`, and only scans may use it.
    """

    carried: int
    sliced: int
    length: int = DYNAMIC
    backward: bool = False
    buffers: Places = ()
    """Of the elements that it reads and the sequences that it makes, once memory is planned."""
    controls = 1

    def _sequence(self, element: TensorType) -> TensorType:
        return element._replace(shape=(self.length, *element.shape))

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        given, made = self.body.argument_types, self.body.result_types
        first, end = self.carried, self.carried + self.sliced
        expected = [TensorType((), I64), *given[:first], *map(self._sequence, given[first:end])]
        require(
            list(operands) == expected + given[end:] and made[:first] == given[:first],
            "needs a count, and a body that takes the other operands and keeps the carried types",
        )
        return [*made[:first], *map(self._sequence, made[first:])]

    @property
    def carried_count(self) -> int:
        return self.carried

    @property
    def first_captured(self) -> int:
        return self.carried + self.sliced

    def _by_kind(self, arguments: Sequence[int]) -> list[list[int]]:
        """Increasing positions of the body's arguments, as carried, sliced and captured."""
        first, end = (bisect.bisect_left(arguments, n) for n in (self.carried, self.first_captured))
        return split(arguments, first, end - first)

    def narrowed(self, arguments: Sequence[int], results: Sequence[int]) -> Self:
        carried, sliced, _ = self._by_kind(arguments)
        op = super().narrowed(arguments, results)
        return replace(op, carried=len(carried), sliced=len(sliced))

    def shortcuts(self, *operands: Value) -> Sequence[Value | None]:
        known = list(super().shortcuts(*operands))
        for at, last in enumerate(self.body.results[: self.carried] if self.length > 0 else ()):
            known[at] = known[at] or (last.literal and Constant(last.literal)())
        return known

    def _with_records(self, operands: Sequence[Value]) -> tuple[Value, ...]:
        """The results, and then a sequence of each carried value that is not among them yet."""
        made = set(self.body.results[self.carried :])
        missing = [x for x in self.body.arguments[: self.carried] if x not in made]
        body = replace(self.body, results=[*self.body.results, *missing])
        return self.with_bodies(body).results(*operands)

    def with_trail(self, *operands: Value) -> Sequence[Value]:
        return self._with_records(operands)[: len(self.body.results)]

    def _records(self, node: Node) -> list[Value]:
        """For each carried value, what it was before each step."""
        made = self.body.results[self.carried :]
        found = dict(zip(made, node.results[self.carried :], strict=True))
        carried = self.body.arguments[: self.carried]
        if all(x in found for x in carried):
            return [found[x] for x in carried]
        again = self._with_records(node.operands)[0].node
        assert again and isinstance(again.op, Scan)
        return again.op._records(again)

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        count, *operands = node.operands
        carried = self._active(rules, node, tangents, wanted)
        _, sliced, captured = self._by_kind(marked(tangents[1:]))
        made = [at for at in marked(wanted) if at >= self.carried]

        def joined(values: Sequence[Value]) -> list[Value]:
            """Operands and then tangents, as carried, sliced and captured values."""
            ours = split(values[: len(operands)], self.carried, self.sliced)
            theirs = split(values[len(operands) :], len(carried), len(sliced))
            return [x for pair in zip(ours, theirs, strict=True) for run in pair for x in run]

        moving, outputs = carried + sliced + captured, len(wanted) - self.carried
        body = tangent_body(rules, self.body, moving, carried + made)
        state, elements, d_state, d_elements = split(
            body.results, self.carried, outputs, len(carried)
        )
        derived = replace(
            self,
            body=Function("body", joined(body.arguments), state + d_state + elements + d_elements),
            carried=self.carried + len(carried),
            sliced=self.sliced + len(sliced),
        )
        starts = [tangents[1 + at] or operands[at].like(0) for at in moving]
        found = derived.with_trail(count, *joined(operands + starts))
        last, d_last, sequences, d_sequences = split(found, self.carried, len(carried), outputs)
        rules.supersede(node, last + sequences)
        return placed(d_last + d_sequences, carried + made, len(wanted))

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """A scan the other way, which recomputes each step and sums for the captured values.

        With each cotangent and each sum, it carries whether that exists.
        """
        count, *operands = node.operands
        carried = self._active(rules, node, wanted, cotangents)
        _, sliced, captured = self._by_kind(marked(wanted[1:]))
        made = [at for at in marked(cotangents) if at >= self.carried]
        starts = [cotangents[at] or operands[at].like(0) for at in carried]
        starts += [operands[at].like(0) for at in captured]

        primals = [Value(x.type) for x in self.body.arguments]
        outputs = picked(self.body.inline(primals), carried + made)
        state = [Value(x.type) for x in starts]
        flags = [Value(TensorType((), BOOL)) for _ in starts]
        given = [Value(y.type) for y in outputs[len(carried) :]]
        later, sums = split(state, len(carried))
        seeds = [*map(only_if, flags, later), *given]
        found = rules.cotangents(outputs, seeds, picked(primals, carried + captured + sliced))
        earlier, parts, elements = split(found, len(carried), len(captured))
        new_flags = [*map(exists, earlier), *map(Or(), flags[len(carried) :], map(exists, parts))]
        body = Function(
            "body",
            state + flags + given + primals,
            [*earlier, *map(added, sums, parts), *new_flags, *elements],
        )
        derived = Scan(
            body, 2 * len(starts), len(given) + self.first_captured, self.length, not self.backward
        )
        results = derived.with_trail(
            count,
            *starts,
            *map(exists, starts),
            *present(picked(cotangents, made)),
            *self._records(node),
            *operands[self.carried :],
        )
        last, exist, sequences = split(results, len(starts), len(starts))
        found = [*map(only_if, exist, last), *sequences]
        return [None, *placed(found, carried + captured + sliced, len(operands))]

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value] | None:
        """A dynamic sequence cannot be transposed, so its examples stay within its elements."""
        if mapped[0]:
            return None

        def swapped(sequences: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
            return [
                with_axis_moved(x, 0, 1) if flag and self.length != DYNAMIC else x
                for x, flag in zip(sequences, flags, strict=True)
            ]

        operands, mapped = self._mapped_start(rules.size, operands, mapped, gives)
        sliced = slice(1 + self.carried, 1 + self.first_captured)
        operands[sliced] = swapped(operands[sliced], mapped[sliced])
        op = self.with_bodies(rules.body(self.body, mapped[1:], gives))
        last, made = split(op.with_trail(*operands), self.carried)
        return last + swapped(made, gives[self.carried :])


def added(total: Value, part: Value) -> Value:
    """The sum of two tangents or cotangents. Of dynamic sequences, the first is a scan's result."""
    if is_dynamic(total):
        element = total.type._replace(shape=total.shape[1:])
        body = traced([element, element], lambda pair: [pair[0] + pair[1]])
        return Scan(body, 0, 2).results(total.operands[0], total, part)[0]
    flag, bare = flag_of(part), unflagged(part)
    if flag and flag is flag_of(total):
        return only_if(flag, added(unflagged(total), bare))
    if isinstance(bare.op, Scatter) and bare.op.kind == "sum" and bare.operands[0].is_splat_of(0):
        # A step that reads one row then pays for that row, and not for the whole table.
        _, indices, rows = bare.operands
        both = bare.op(total, indices, only_if(flag, rows))
    else:
        both = total + part
    return only_if(flag_of_any([total, part]), both)
