"""Ops that ask for a function transform, or steer one. None reaches a backend."""

from collections.abc import Sequence

from sporec_dialects.errors import require
from sporec_dialects.graph import Function
from sporec_dialects.op import Op, Region
from sporec_dialects.tensors import Array, TensorType


class Jvp(Op, name="jvp"):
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


class Example(Op, name="example"):
    """Stands for any one element along the first axis, until a `Vmap` that names it."""

    pure = False

    def infer(self, x: TensorType) -> TensorType:
        require(x.rank, "needs an axis to map over")
        return x._replace(shape=x.shape[1:])

    def evaluate(self, x: Array) -> Array:
        raise NotImplementedError("an example has no one value")


class Vmap(Op, name="vmap"):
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


class Reassigned(Op, name="reassigned"):
    """A parameter after an assignment: the value is `new`, and the gradient still goes to `old`."""

    def infer(self, old: TensorType, new: TensorType) -> TensorType:
        require(old == new, f"cannot replace {old} with {new}")
        return new

    def evaluate(self, old: Array, new: Array) -> Array:
        return new


class CustomGradient(Region, name="custom_gradient"):
    """Gives some outputs back, with `backward` as their derivative in place of their own.

    The operands are `inputs` values, `outputs` values, and what `backward` captures. It takes the
    inputs, the outputs, the outputs' cotangents and the captured values, and gives a cotangent
    for each input. Of values that are not floats, the cotangents are zeros and are ignored.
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


class Recompute(Region, name="recompute"):
    """Runs `body`. A backward pass runs it again, instead of keeping its intermediates."""

    body: Function

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        require(self.body.argument_types == list(operands), "needs a body that takes its operands")
        return self.body.result_types
