"""Brings a function into the form that the search reads."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Value
from sporec_dialects.bodies import traced, types_of, with_watches
from sporec_dialects.notation import Kind
from sporec_dialects.op import Composite, Rearrangement
from sporec_passes.autodiff import is_expanded, vmap
from sporec_passes.merging import merge


def _opened(node: Node, operands: list[Value]) -> Sequence[Value]:
    """The parts of a composite may be split where the whole cannot: a variance is two sums."""
    if isinstance(node.op, Composite):
        tensors = node.op.notation(*types_of(operands)).operands
        if any(f.kind is Kind.UNSPLITTABLE for tensor in tensors for d in tensor for f in d):
            return [node.op.decompose(*operands)]
    return node.copy(operands)


def prepared(function: Function) -> Function:
    """With no vmap, with a mark on each variable, and with one view of a weight for all uses."""

    def prepare(body: Function) -> Function:
        body = with_watches(body).rebuild(_opened)
        return merge(body, lambda op: isinstance(op, Rearrangement))

    def with_own_arguments(body: Function) -> Function:
        return replace(traced(body.argument_types, prepare(body).inline), name=body.name)

    function = function if is_expanded(function) else vmap(function)
    return prepare(function.map_bodies(with_own_arguments))
