"""A choice between two computations."""

from collections.abc import Sequence

from sporec_dialects.bodies import marked, placed, present
from sporec_dialects.errors import require
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.ops.sources import Constant
from sporec_dialects.regions import Caller, cotangent_body, tangent_body
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import BOOL, TensorType


class If(Caller):
    """Runs one body on the operands that follow the condition. In MLIR, an `scf.if`."""

    then: Function
    otherwise: Function
    name = "scf.if"
    arity = None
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

    # Either derivative is a branch that recomputes its own side, so the other adds nothing.
    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        moving, given = marked(tangents[1:]), marked(wanted)
        derived = If(*(tangent_body(rules, body, moving, given) for body in self.bodies))
        return placed(derived.results(*node.operands, *present(tangents)), given, len(wanted))

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        moving, seeded = marked(wanted[1:]), marked(cotangents)
        derived = If(*(cotangent_body(rules, body, moving, seeded) for body in self.bodies))
        found = derived.results(*node.operands, *present(cotangents))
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
