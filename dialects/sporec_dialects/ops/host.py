"""Calls from compiled code to Python."""

from collections.abc import Sequence

from sporec_dialects.op import Op
from sporec_dialects.ops.calls import Types
from sporec_dialects.tensors import TensorType


class HostCall(Op, name="host_call"):
    """Calls a function that the runtime knows by name, with `payload` and the operands.

    Like any op it is dropped if unused, and merged with its equals. So a call with an effect
    takes the previous effect's result as its first operand, and gives that back.
    """

    function: str
    payload: str
    types: Types
    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        return self.types
