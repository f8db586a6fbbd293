"""Scales and shifts: small tensors with their subject's rank, and size 1 where they do not vary."""

import math
from collections.abc import Iterable

import numpy as np

from sporec_dialects import Literal, Op, Value, ops
from sporec_dialects.tensors import F32, Ints
from sporec_passes.layout import unarranged
from sporec_passes.simplify import simplest


def number(value: float, rank: int) -> Value:
    return ops.Constant(Literal.splat(value, F32, (1,) * rank))()


def along(x: Value, axes: Iterable[int], rank: int) -> Value:
    """The axes of x become those of a coefficient."""
    sizes = dict(zip(axes, x.shape, strict=True))
    return simplest(ops.Reshape(tuple(sizes.get(axis, 1) for axis in range(rank))), x)


def compact(x: Value) -> Value | None:
    """The coefficient that x repeats, if it shows that it does."""
    if x.literal and x.literal.is_splat:
        return number(x.literal.scalar, x.type.rank)
    if isinstance(x.op, ops.Broadcast):
        return along(x.operands[0], x.op.axes, x.type.rank)
    return x if unarranged(x).type.rank <= 1 else None  # as a bias is, for a batch of one


def spread(coefficient: Value, shape: Ints) -> Value:
    return simplest(ops.Broadcast(tuple(range(len(shape))), shape), coefficient)


def joined(op: Op, *coefficients: Value) -> Value:
    """An elementwise op, with numpy's broadcasting."""
    shape = np.broadcast_shapes(*(x.shape for x in coefficients))
    return simplest(op, *(spread(x, shape) for x in coefficients))


def rearranged(coefficient: Value, view: Op, old: Ints, new: Ints) -> Value | None:
    """The coefficient of a view of its subject, unless that cuts up an axis on which it varies."""
    if coefficient.type.size == 1:
        return simplest(ops.Reshape((1,) * len(new)), coefficient)
    if isinstance(view, ops.Transpose):
        return view(coefficient)
    if not isinstance(view, ops.Reshape):
        return None
    places = {(math.prod(new[:axis]), size): axis for axis, size in enumerate(new)}
    varying = [(math.prod(old[:at]), n) for at, n in enumerate(coefficient.shape) if n > 1]
    if not all(place in places for place in varying):
        return None
    flat = coefficient.reshape(*(size for _, size in varying))
    return along(flat, map(places.__getitem__, varying), len(new))
