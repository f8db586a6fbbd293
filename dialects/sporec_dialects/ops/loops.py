"""Loops."""

from collections.abc import Sequence

from sporec_dialects.errors import require
from sporec_dialects.graph import Function
from sporec_dialects.op import Region
from sporec_dialects.tensors import BOOL, I64, TensorType

DYNAMIC = -1
"""The length of a sequence that has as many elements as some loop had steps."""


class While(Region):
    """Runs `body` while the first carried value is true. In MLIR, an `scf.while`.

    The operands, and the body's arguments, are the carried values and then the captured ones.
    The body gives the next carried values, and the op the last.
    """

    body: Function
    name = "scf.while"
    arity = None

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        carried = self.body.result_types
        require(carried[:1] == [TensorType((), BOOL)], "must carry a bool[] condition first")
        require(
            self.body.argument_types == list(operands)
            and list(operands[: len(carried)]) == carried,
            "needs a body that takes its operands and keeps the carried types",
        )
        return carried


class Scan(Region, name="scan"):
    """Runs `body` once for each position of some sequences, from the last if `backward`.

    The operands are the count of steps (an int64 scalar), `carried` values, `sliced` sequences
    and the captured values. The body takes the carried values, an element of each sequence and
    the captured values. It gives the next carried values, and an element of each new sequence.

    With a `length`, the count is that number, and a sequence is a tensor with that first axis.
    Otherwise its first axis is `DYNAMIC`, and only scans may use it.
    """

    body: Function
    carried: int
    sliced: int
    length: int = DYNAMIC
    backward: bool = False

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
