"""Ops with several results, which stand for other computations and have no meaning alone."""

from collections.abc import Sequence
from typing import NewType

from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.notation import Ports
from sporec_dialects.op import Op, Transform, listed
from sporec_dialects.tensors import TensorType

Symbol = NewType("Symbol", str)
Types = tuple[TensorType, ...]
Places = tuple[tuple[str, int], ...]
"""For each of some values, the space that it lives in and where."""


class Grad(Transform, name="grad"):
    """The gradients of earlier values, which `--ms-autodiff` expands.

    The operands are `outputs` values, a cotangent for each, and then the variables: results of
    `Watch`, or the function's arguments. The results are the variables' cotangents.
    """

    outputs: int
    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        count = self.outputs
        require(0 <= 2 * count < len(operands), "needs outputs, their cotangents and a variable")
        outputs, cotangents = operands[:count], operands[count : 2 * count]
        if outputs != cotangents:
            require(False, f"needs cotangents of {listed(outputs)}, got {listed(cotangents)}")
        return operands[2 * count :]

    def differentiated(self, *operands: Value) -> Sequence[Value]:
        return operands[: self.outputs]

    def variables(self, *operands: Value) -> Sequence[Value]:
        return operands[2 * self.outputs :]

    def ports(self, operands: int, results: int) -> Ports:
        outputs, variables = range(self.outputs), range(self.outputs, self.outputs + results)
        return Ports([*outputs, *outputs, *variables], variables)


class Launch(Op):
    """Runs a kernel; in MLIR, a `func.call`. The memory plan fills in `buffers` and `setup`."""

    callee: Symbol
    types: Types
    buffers: Places = ()
    """Of the results."""
    setup: bool = False
    """It depends on weights alone, and so runs only after they change."""
    in_place: bool = False
    """The kernel changes part of its result, whose buffer is that of the first operand."""
    name = "func.call"
    arity = 0  # unchecked here, and never packed

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        require(len(self.buffers) in (0, len(self.types)), "needs one buffer for each result")
        return self.types


class Copy(Op, name="copy"):
    """Its operand, in another buffer. Only the memory plan makes these."""

    buffers: Places = ()
    arity = 1
    pure = False

    def infer(self, x: TensorType) -> TensorType:
        require(len(self.buffers) <= 1, "needs one buffer")
        return x
