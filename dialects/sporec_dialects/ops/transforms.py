"""Ops that ask for a function transform, or steer one. None reaches a backend."""

from collections.abc import Sequence

from sporec_dialects.bodies import marked, picked, placed, present, split, traced
from sporec_dialects.errors import require
from sporec_dialects.examples import all_mapped
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.notation import Notation, Ports, dimensions
from sporec_dialects.op import Region, Steering, Transform
from sporec_dialects.ops.markers import Afresh, Watch
from sporec_dialects.regions import Caller
from sporec_dialects.rules import Batching, Changes, Derivatives
from sporec_dialects.tensors import NUMBERS, Array, TensorType


class Jvp(Transform, name="jvp"):
    """The tangents of earlier values, which `--ms-autodiff` expands.

    The operands are `outputs` values, then the variables (results of `Watch`, or the function's
    arguments), then a tangent for each variable. The results are the outputs' tangents.
    """

    outputs: int
    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        rest = operands[self.outputs :]
        half = len(rest) // 2
        require(half and rest[:half] == rest[half:], "needs variables, and a tangent like each")
        return operands[: self.outputs]

    def differentiated(self, *operands: Value) -> Sequence[Value]:
        return operands[: self.outputs]

    def variables(self, *operands: Value) -> Sequence[Value]:
        return operands[self.outputs : (self.outputs + len(operands)) // 2]

    def ports(self, operands: int, results: int) -> Ports:
        variables = range(results, (results + operands) // 2)
        return Ports([*range(results), *variables, *variables], range(results))


class Example(Transform, name="example"):
    """Stands for any one element along the first axis, until a `Vmap` that names it."""

    pure = False

    def infer(self, x: TensorType) -> TensorType:
        require(x.rank, "needs an axis to map over")
        return x._replace(shape=x.shape[1:])

    def evaluate(self, x: Array) -> Array:
        raise NotImplementedError("an example has no one value")


class Vmap(Transform, name="vmap"):
    """Earlier values for each of `size` examples, which `--ms-vmap` expands.

    The operands are `outputs` values, and then the results of `Example` that move together. The
    results are the outputs, stacked along a new first axis.
    """

    outputs: int
    size: int
    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        require(0 <= self.outputs < len(operands), "needs outputs and an example")
        return [x._replace(shape=(self.size, *x.shape)).checked() for x in operands[: self.outputs]]


class Reassigned(Steering, name="reassigned"):
    """A parameter after an assignment: the value is `new`, and the gradient still goes to `old`."""

    def infer(self, old: TensorType, new: TensorType) -> TensorType:
        require(old == new, f"cannot replace {old} with {new}")
        return new

    def evaluate(self, old: Array, new: Array) -> Array:
        return new

    def notation(self, old: TensorType, new: TensorType) -> Notation:
        shared = dimensions(new.shape)
        return Notation((shared, shared), shared)

    def varies_with(self, position: int) -> bool:
        return position == 0

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent

    def plain(self, old: Value, new: Value) -> Sequence[Value]:
        return [new]


class CustomGradient(Region, Steering, name="custom_gradient"):
    """Gives some outputs back, with `backward` as their derivative in place of their own.

    The operands are `inputs` values, `outputs` values, and what `backward` captures. It takes the
    inputs, the outputs, the outputs' cotangents and the captured values, and gives a cotangent
    for each input. Of bools, the cotangents are zeros and are ignored.
    """

    backward: Function
    inputs: int
    outputs: int

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        end = self.inputs + self.outputs
        inputs, outputs = list(operands[: self.inputs]), list(operands[self.inputs : end])
        require(
            self.backward.argument_types == [*inputs, *outputs, *outputs, *operands[end:]]
            and self.backward.result_types == inputs,
            "needs a body from inputs, outputs and cotangents to the inputs' cotangents",
        )
        return outputs

    def plain(self, *operands: Value) -> Sequence[Value]:
        return operands[self.inputs : self.inputs + self.outputs]

    def varies_with(self, position: int) -> bool:
        return position < self.inputs

    def ports(self, operands: int, results: int) -> Ports:
        inputs, outputs = range(self.inputs), range(self.inputs, self.inputs + results)
        captured = [None] * (operands - outputs.stop)
        arguments = [*inputs, *outputs, *outputs, *captured]
        return Ports([*inputs, *outputs, *captured], outputs, arguments, inputs)

    def _applied(self, node: Node, cotangents: Sequence[Value]) -> list[Value]:
        """`backward` sees the op's own results, so that higher orders come through it again."""
        inputs, _, captured = split(node.operands, self.inputs, self.outputs)
        return self.backward.inline([*inputs, *node.results, *cotangents, *captured])

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        """`backward` is linear in the cotangents, so its own pullback at zero is its transpose."""
        zeros, given = [Watch()(y.like(0)) for y in node.results], marked(wanted)
        outputs = picked(self._applied(node, zeros), marked(tangents))
        found = rules.cotangents(outputs, present(tangents), picked(zeros, given))
        return placed(found, given, len(wanted))

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        seeds = [c or y.like(0) for y, c in zip(node.results, cotangents, strict=True)]
        moving = marked(wanted)
        return placed(picked(self._applied(node, seeds), moving), moving, len(wanted))

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value]:
        inputs, outputs, captured = split(operands, self.inputs, self.outputs)
        of_inputs, of_outputs, of_captured = split(mapped, self.inputs, self.outputs)
        takes = [*of_inputs, *[True] * (2 * self.outputs), *of_captured]
        each = rules.body(self.backward, takes, [True] * self.inputs)

        def build(arguments: list[Value]) -> list[Value]:
            return [
                dx if flag else dx.sum([0]) if x.dtype in NUMBERS else x.like(0)
                for x, dx, flag in zip(inputs, each.inline(arguments), of_inputs, strict=True)
            ]

        op = self.with_bodies(traced(each.argument_types, build))
        return op.results(*inputs, *all_mapped(rules.size, outputs, of_outputs), *captured)


class Recompute(Caller, Steering, name="recompute"):
    """Runs `body`. A backward pass runs it again, instead of keeping its intermediates."""

    body: Function

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        require(self.body.argument_types == list(operands), "needs a body that takes its operands")
        return self.body.result_types

    def plain(self, *operands: Value) -> Sequence[Value]:
        return self.body.inline(operands)

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        operands, moving = [Afresh()(x) for x in node.operands], marked(wanted)
        outputs = picked(self.body.inline(operands), marked(cotangents))
        found = rules.cotangents(outputs, present(cotangents), picked(operands, moving))
        return placed(found, moving, len(wanted))

    def map_over(
        self,
        rules: Batching,
        operands: Sequence[Value],
        mapped: Sequence[bool],
        gives: Sequence[bool],
    ) -> Sequence[Value]:
        return Recompute(rules.body(self.body, mapped, gives)).results(*operands)
