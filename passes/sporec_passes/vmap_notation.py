"""Batches an op from its index notation alone."""

import math
from collections.abc import Sequence

from sporec_dialects import Node, Op, Value
from sporec_dialects.bodies import types_of
from sporec_dialects.examples import all_mapped, with_axis_moved
from sporec_dialects.notation import Dimensions, Factor, Kind
from sporec_dialects.tensors import Ints


def by_notation(
    node: Node, size: int, operands: Sequence[Value], mapped: Sequence[bool]
) -> list[Value] | None:
    """None if the notation has no place for the examples."""
    op = node.op
    if type(op).notation is Op.notation:
        return None
    notation, result = op.notation(*types_of(node.operands)), node.result
    factors = [factor for dimension in notation.result for factor in dimension]
    parallel = [factor for factor in factors if factor.kind is Kind.PARALLEL]
    if parallel == factors and all(each == notation.result for each in notation.operands):
        # It treats all axes alike, so one more makes no difference.
        wide = op.widened(size, mapped, (size, *result.shape))
        return [wide(*all_mapped(size, operands, mapped))]
    # Parts of a parallel factor are independent, as examples are: so they can be its major part.
    for factor in parallel:
        if [any(factor in d for d in each) for each in notation.operands] == list(mapped):
            merged = [
                _merged(x, dimensions, factor) if flag else x
                for x, dimensions, flag in zip(operands, notation.operands, mapped, strict=True)
            ]
            axis, parts = _cut(result.shape, notation.result, factor)
            shape = _scaled(result.shape, axis, size)
            y = op.widened(size, mapped, shape)(*merged)
            if axis or parts[0] != 1:
                y = y.reshape(*parts[: axis + 1], size, *parts[axis + 1 :])
                y = with_axis_moved(y, axis + 1, 0)
            return [y.reshape(size, *result.shape)]
    return None


def _cut(shape: Ints, dimensions: Dimensions, factor: Factor) -> tuple[int, Ints]:
    """The axis that holds the factor, and the shape with that axis cut just before it."""
    axis = next(axis for axis, dimension in enumerate(dimensions) if factor in dimension)
    sizes, at = [each.size for each in dimensions[axis]], dimensions[axis].index(factor)
    return axis, (*shape[:axis], math.prod(sizes[:at]), math.prod(sizes[at:]), *shape[axis + 1 :])


def _scaled(shape: Ints, axis: int, size: int) -> Ints:
    return (*shape[:axis], size * shape[axis], *shape[axis + 1 :])


def _merged(x: Value, dimensions: Dimensions, factor: Factor) -> Value:
    size, shape = x.shape[0], x.shape[1:]
    axis, parts = _cut(shape, dimensions, factor)
    moved = with_axis_moved(x.reshape(size, *parts), 0, axis + 1) if axis or parts[0] != 1 else x
    return moved.reshape(*_scaled(shape, axis, size))
