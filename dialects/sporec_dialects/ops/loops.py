"""The loop whose number of steps is known only once it has run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sporec_dialects.bodies import marked, placed, split, traced, types_of
from sporec_dialects.carrying import Loop
from sporec_dialects.errors import require
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.ops.arithmetic import Add
from sporec_dialects.ops.indexing import Gather, Scatter
from sporec_dialects.ops.scan import DYNAMIC, Scan
from sporec_dialects.ops.sources import Constant
from sporec_dialects.regions import tangent_body
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import BOOL, I64, Literal, TensorType

__all__ = ["DYNAMIC", "Scan", "While"]

_ZERO, _ONE = Literal.splat(0, I64), Literal.splat(1, I64)


class While(Loop):
    """Runs `body` while the first carried value is true. In MLIR, an `scf.while`.

    The operands, and the body's arguments, are the carried values and then the captured ones.
    The body gives the next carried values, and the op the last.
    """

    name = "scf.while"

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        carried = self.body.result_types
        require(carried[:1] == [TensorType((), BOOL)], "must carry a bool[] condition first")
        require(
            self.body.argument_types == list(operands)
            and list(operands[: len(carried)]) == carried,
            "needs a body that takes its operands and keeps the carried types",
        )
        return carried

    @property
    def carried_count(self) -> int:
        return len(self.body.results)

    @property
    def first_captured(self) -> int:
        return self.carried_count

    def _deciding(self) -> Sequence[int]:
        return [0]

    def shortcuts(self, *operands: Value) -> Sequence[Value | None]:
        if operands[0].is_splat_of(False):
            return operands[: self.carried_count]
        return super().shortcuts(*operands)

    def _counter(self, operands: Sequence[Value]) -> int | None:
        """The position of a carried value that counts the steps."""
        steps = zip(operands, self.body.arguments, self.body.results, strict=False)
        for position, (first, old, new) in enumerate(steps):
            starts = first.literal == _ZERO and isinstance(new.op, Add)
            if starts and new.operands[0] is old and new.operands[1].literal == _ONE:
                return position
        return None

    def _counted(self, operands: Sequence[Value]) -> tuple[Value, ...]:
        """The results, and then the number of steps."""
        count, steps = self.carried_count, Value(_ZERO.type)
        carried, captured = split(self.body.arguments, count)
        body = Function("body", [*carried, steps, *captured], [*self.body.results, steps + 1])
        return While(body).results(*operands[:count], Constant(_ZERO)(), *operands[count:])

    def with_trail(self, *operands: Value) -> Sequence[Value]:
        if self._counter(operands) is not None:
            return self.results(*operands)
        return self._counted(operands)[:-1]

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        count = self.carried_count
        carried = self._active(rules, node, tangents, wanted)
        moving = carried + [at for at in marked(tangents) if at >= count]

        def joined(values: Sequence[Value]) -> list[Value]:
            """Operands and then tangents, with all that is carried first."""
            ours, captured, theirs, rest = split(values, count, len(tangents) - count, len(carried))
            return ours + theirs + captured + rest

        body = tangent_body(rules, self.body, moving, carried)
        derived = While(replace(body, arguments=joined(body.arguments)))
        starts = [tangents[at] or node.operands[at].like(0) for at in moving]
        results, changes = split(derived.with_trail(*joined([*node.operands, *starts])), count)
        rules.supersede(node, results)
        return placed(changes, carried, count)

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """Once its steps are counted, the loop is a scan, which can record them."""
        at = self._counter(node.operands)
        steps = self._counted(node.operands)[-1] if at is None else node.results[at]
        scan = Scan(self.body, self.carried_count, 0).with_trail(steps, *node.operands)[0].node
        assert scan
        seeds = [*cotangents, *[None] * (len(scan.results) - len(cotangents))]
        return scan.op.pull(rules, scan, seeds, [False, *wanted])[1:]

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value] | None:
        if gives[0]:
            return None
        operands, mapped = self._mapped_start(rules.size, operands, mapped, gives)
        return While(rules.body(self.body, mapped, gives)).with_trail(*operands)


def scan_as_while(
    op: Scan,
    operands: Sequence[Value],
    length: int,
    step: Callable[[list[Value]], list[Value]],
    position: Callable[[Value], Value] = lambda at: at,
) -> Sequence[Value]:
    """A loop on a counter, which carries each new sequence whole, with room for `length` elements.

    `step` builds the scan's body on the arguments given, and `position` may restate an index.
    """
    (count,), carried, read = split(operands, 1, op.carried)
    elements = op.body.results[op.carried :]
    made = [Constant(Literal.splat(0, x.dtype, (length, *x.shape)))() for x in elements]

    def build(arguments: list[Value]) -> list[Value]:
        groups = split(arguments, 2, op.carried, len(made), 1, op.sliced)
        (_, done), state, stacks, (total,), sequences, captured = groups
        at = position(total - 1 - done if op.backward else done)
        given = [Gather()(sequence, at) for sequence in sequences]
        state, rows = split(step([*state, *given, *captured]), op.carried)
        stacks = [Scatter("set")(x, at, row) for x, row in zip(stacks, rows, strict=True)]
        return [done + 1 < total, done + 1, *state, *stacks]

    initial = [count > 0, count.like(0), *carried, *made, count, *read]
    return While(traced(types_of(initial), build)).results(*initial)[2:]
