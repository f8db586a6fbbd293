"""A choice between two computations."""

from collections.abc import Sequence

from sporec_dialects.errors import require
from sporec_dialects.graph import Function
from sporec_dialects.op import Region
from sporec_dialects.tensors import BOOL, TensorType


class If(Region):
    """Runs one body on the operands that follow the condition. In MLIR, an `scf.if`."""

    then: Function
    otherwise: Function
    name = "scf.if"
    arity = None

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        condition, *captured = operands
        require(condition == TensorType((), BOOL), f"needs a bool[] condition, got {condition}")
        require(
            self.then.argument_types == captured == self.otherwise.argument_types
            and self.then.result_types == self.otherwise.result_types,
            "needs branches that take its operands and give the same types",
        )
        return self.then.result_types
