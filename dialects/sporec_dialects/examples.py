"""Values with a leading axis of examples, which vmap calls mapped."""

from collections.abc import Sequence

from sporec_dialects.graph import Value
from sporec_dialects.tensors import Ints


def repeated(x: Value, size: int) -> Value:
    """The same value for every example."""
    return x.broadcast(range(1, x.type.rank + 1), (size, *x.shape))


def all_mapped(size: int, operands: Sequence[Value], mapped: Sequence[bool]) -> list[Value]:
    return [x if flag else repeated(x, size) for x, flag in zip(operands, mapped, strict=True)]


def shifted(axes: Ints) -> Ints:
    """An example's axes, as they are numbered in a mapped value."""
    return tuple(axis + 1 for axis in axes)


def with_axis_moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.type.rank) if axis != source]
    order.insert(target, source)
    return x.transpose(*order)
