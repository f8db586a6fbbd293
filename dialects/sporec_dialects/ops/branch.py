"""A choice between two computations."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects.bodies import marked, picked, placed, present, split
from sporec_dialects.errors import require
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.ops.logic import Xor
from sporec_dialects.ops.presence import exists, flag_of, only_if
from sporec_dialects.ops.sources import Constant
from sporec_dialects.regions import Caller
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import BOOL, TensorType


class If(Caller):
    """Runs one body on the operands that follow the condition. In MLIR, an `scf.if`."""

    then: Function
    otherwise: Function
    name = "scf.if"
    controls = 1

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        condition, *captured = operands
        require(condition == TensorType((), BOOL), f"needs a bool[] condition, got {condition}")
        require(
            self.then.argument_types == captured == self.otherwise.argument_types
            and self.then.result_types == self.otherwise.result_types,
            "needs branches that take its operands and give the same types",
        )
        return self.then.result_types

    def chosen(self, *operands: Value) -> Function | None:
        if not (condition := operands[0].literal):
            return None
        return self.then if condition.scalar else self.otherwise

    def shortcuts(self, *operands: Value) -> Sequence[Value | None]:
        """Where both branches give the same operand, or the same constant."""
        outside = {
            argument: operand
            for body in self.bodies
            for argument, operand in zip(body.arguments, operands[1:], strict=True)
        }

        def agreed(a: Value, b: Value) -> Value | None:
            if a.literal and a.literal == b.literal:
                return Constant(a.literal)()
            return outside.get(a) if outside.get(a) is outside.get(b) else None

        return list(map(agreed, self.then.results, self.otherwise.results))

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """A branch that recomputes its own side, and tells which operands that side used."""
        moving, seeded = marked(wanted[1:]), marked(cotangents)
        flags = [flag_of(cotangent) for cotangent in present(cotangents)]
        operands = [*node.operands, *present(cotangents), *present(flags)]

        def backward(body: Function) -> Function:
            arguments = [Value(x.type) for x in operands[1:]]
            primals, seeds, given = split(arguments, len(body.arguments), len(seeded))
            seeds = list(map(only_if, placed(given, marked(flags), len(flags)), seeds))
            outputs = picked(body.inline(primals), seeded)
            found = rules.cotangents(outputs, seeds, picked(primals, moving))
            return Function("body", arguments, found)

        found = _with_flags(If(*map(backward, self.bodies)), operands)
        return placed(found, marked(wanted), len(wanted))

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value] | None:
        if mapped[0]:
            return None
        return If(*(rules.body(body, mapped[1:], gives) for body in self.bodies)).results(*operands)


def _with_flags(pullback: If, operands: Sequence[Value]) -> list[Value]:
    """The cotangents, each of which exists only if it does in the branch that runs."""
    condition, count = operands[0], len(pullback.then.results)
    exist = [[*map(exists, body.results)] for body in pullback.bodies]
    bodies = (
        replace(body, results=[*body.results, *flags])
        for body, flags in zip(pullback.bodies, exist, strict=True)
    )
    found, flags = split(If(*bodies).results(*operands), count)

    def simplest(then: Value, otherwise: Value, flag: Value) -> Value | None:
        if then.is_splat_of(True) and otherwise.literal:
            return None if otherwise.is_splat_of(True) else condition
        if then.is_splat_of(False) and otherwise.is_splat_of(True):
            return negated
        return flag

    negated = Xor()(condition, condition.like(True))
    return list(map(only_if, map(simplest, *exist, flags), found))
