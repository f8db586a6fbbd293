"""Calls from compiled code to Python."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects.errors import IRError
from sporec_dialects.graph import Node, Value
from sporec_dialects.mlir import ir
from sporec_dialects.op import Op
from sporec_dialects.ops.calls import Places, Types
from sporec_dialects.rules import Changes, Derivatives
from sporec_dialects.tensors import FLOATS, TensorType


class HostCall(Op, name="host_call"):
    """Calls a function that the runtime knows by name, with `payload` and the operands.

    Like any op it is dropped if unused, and merged with its equals. So a call with an effect
    takes the previous effect's result as its first operand, and gives that back.
    """

    function: str
    payload: str
    types: Types
    buffers: Places = ()
    """Of the results, once memory is planned."""
    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        return self.types

    def varies_with(self, position: int) -> bool:
        """A token has no derivative."""
        return any(type_.dtype in FLOATS for type_ in self.types)

    def _no_gradient(self, node: Node) -> IRError:
        place = node.location
        name = place.name_str if isinstance(place, ir.NameLoc) else repr(self.function)
        message = f"{name} has no gradient; give it a bprop that can be traced"
        return IRError(node.location, message)

    def push(
        self, rules: Derivatives, node: Node, tangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        raise self._no_gradient(node)

    def pull(
        self, rules: Derivatives, node: Node, cotangents: Changes, wanted: Sequence[bool]
    ) -> Changes:
        raise self._no_gradient(node)


class Pull(HostCall, name="pull"):
    """Fetches a weight from the parameter servers. Its operand is the weight's version.

    With indices as well, it fetches only what a gather would read.
    """

    def gathered(self, version: Value, indices: Value) -> Value:
        (whole,) = self.types
        rows = whole._replace(shape=indices.shape + whole.shape[1:])
        return replace(self, types=(rows,)).results(version, indices)[0]


class Push(HostCall, name="push"):
    """Sends the parameter servers a weight's gradient, and gives the weight's next version."""
