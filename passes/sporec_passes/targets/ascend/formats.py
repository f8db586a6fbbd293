"""Cancels TransData, by doing the ops between two products in the blocks that the first gave.

A tensor in blocks always has zeros in its padding, since the cube and sums read that too.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sporec_dialects import Function, Literal, Node, Value, ops
from sporec_dialects.ascend.formats import (
    FRACTAL_NZ,
    FRACTAL_Z,
    NC1HWC0,
    ND,
    SIDE,
    Blocks,
    TransData,
    from_format,
    to_format,
)
from sporec_dialects.ascend.tasks import AI_CORE
from sporec_dialects.op import Elementwise, Rearrangement
from sporec_dialects.tensors import F16, F32, FLOATS, Ints
from sporec_passes.simplify import simplify
from sporec_passes.storing import unviewed
from sporec_passes.targets.ascend.units import unit_of


class _Held(NamedTuple):
    """A value in blocks. Its own shape may be a reshape of theirs."""

    stored: Value
    blocks: Blocks


def cancelled(function: Function) -> Function:
    return simplify(_Propagation.of(function.map_bodies(_Propagation.of)))


def _is_padded(blocks: Blocks) -> bool:
    return blocks.padded != blocks.shape


def _masked(x: Value, blocks: Blocks, fill: float = 0) -> Value:
    """With `fill` in the padding."""
    for axis, (size, padded) in enumerate(zip(blocks.shape, blocks.padded, strict=True)):
        if size != padded:
            is_real = ops.Constant(Literal.of(np.arange(padded).reshape(-1, SIDE) < size))()
            places = [at for at, each in enumerate(blocks.axes) if each == axis]
            x = is_real.broadcast(places, x.shape).where(x, fill)
    return x


def _as_format(blocks: Blocks) -> tuple[str, Ints, Ints] | None:
    """The format that holds the blocks, the order of axes that it takes, and their shape then."""
    order = tuple(dict.fromkeys(blocks.axes))
    cut = [axis for axis in order if blocks.lanes(axis) > 1]
    if len(cut) == 2 and blocks.axes[-4:] == (*cut, *cut[::-1]):
        order = (*order[:-2], *cut[::-1])
        return FRACTAL_NZ, order, tuple(blocks.shape[axis] for axis in order)
    if len(cut) == 1 and blocks.axes[-1] == cut[0] != order[-1]:
        sizes, first = [blocks.shape[axis] for axis in order], order.index(cut[0])
        return NC1HWC0, order, (math.prod(sizes[:first]), *sizes[first:])
    return None  # they differ from ND only by padding


def _packed(x: Value, blocks: Blocks) -> Value:
    if not (found := _as_format(blocks)) or _is_repeated(x) or x.dtype.itemsize == 1:
        return blocks.pack(x)
    format_, order, shape = found
    return to_format(format_, x.transpose(*order).reshape(*shape)).reshape(*blocks.stored)


def _unpacked(held: _Held) -> Value:
    stored, blocks = held
    if not (found := _as_format(blocks)) or stored.dtype.itemsize == 1:
        return blocks.unpack(stored)
    format_, order, shape = found
    own = Blocks.of(format_, stored.type._replace(shape=shape)).stored
    plain = from_format(format_, stored.reshape(*own), shape)
    plain = plain.reshape(*(blocks.shape[axis] for axis in order))
    return plain.transpose(*map(order.index, range(len(order))))


def _kept(blocks: Blocks, axes: Sequence[int]) -> Blocks:
    """Of only those axes."""
    shape = tuple(blocks.shape[axis] for axis in axes)
    return Blocks(shape, tuple(axes.index(axis) for axis in blocks.axes if axis in axes))


def _same_axes(axes: Ints, shape: Ints, other: Ints) -> list[int] | None:
    """The axes of a reshape that hold just what those of `shape` do, if there are such."""
    old, new = ([1, *itertools.accumulate(each, operator.mul)] for each in (shape, other))
    spans = [span for at, span in enumerate(itertools.pairwise(old)) if at in axes]
    found = [
        axis
        for axis, (start, end) in enumerate(itertools.pairwise(new))
        if any(max(start, a) < min(end, b) for a, b in spans)
    ]
    is_exact = math.prod(other[axis] for axis in found) == math.prod(shape[a] for a in axes)
    return found if is_exact else None


class _Propagation:
    """Every value also gets a plain form, which is forgotten unless something reads it."""

    def __init__(self, function: Function) -> None:
        self._held: dict[Value, _Held] = {}  # by the plain form
        self._wanted: set[Value] = set()  # the old values that flow into a format
        for node in reversed(function.nodes()):
            is_packing = isinstance(node.op, TransData) and node.op.target in (NC1HWC0, FRACTAL_NZ)
            is_passing = isinstance(node.op, Elementwise | Rearrangement)
            if is_packing or (is_passing and node.result in self._wanted):
                self._wanted.update(node.operands)

    @staticmethod
    def of(function: Function) -> Function:
        return function.rebuild(_Propagation(function)._rule)

    def _rule(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, TransData):
            return [self._transferred(op, *operands)]
        is_round_trip = op == ops.Cast(F16) and operands[0].op == ops.Cast(F32)
        if is_round_trip and operands[0].operands[0].dtype == F16:
            return operands[0].operands
        if not any(map(self._blocks_of, operands)):
            return node.copy(operands)
        is_on_core = not op.has_many_results and unit_of([node], node.location) == AI_CORE
        if not (is_on_core and (held := self._in_blocks(node, operands))):
            return node.copy(operands)
        is_kept = isinstance(op, Rearrangement)
        plain = node.copy(operands)[0] if is_kept else _unpacked(held).reshape(*node.result.shape)
        if _as_format(held.blocks):
            self._held[plain] = held
        return [plain]

    def _transferred(self, op: TransData, x: Value) -> Value:
        blocks = op.blocks(x.dtype)
        if op.special == FRACTAL_Z or blocks.last_lanes != SIDE:
            return op(x)
        if op.target == ND:
            # A product's padding is zero times the other factor, which may be infinite.
            stored = _masked(x, blocks) if x.dtype in FLOATS else x
            self._held[plain := op(x)] = _Held(stored, blocks)
            return plain
        return self._found(x, blocks) or op(x)

    def _blocks_of(self, x: Value) -> Blocks | None:
        """Those that it has, or would have as a broadcast of channels that have some."""
        if held := self._held.get(x):
            return held.blocks
        held = self._held.get(x.operands[0]) if isinstance(x.op, ops.Broadcast) else None
        is_image = held and held.blocks == _channels_last(x.operands[0].shape)
        return (
            _channels_last(x.shape)
            if is_image and vars(x.op)["axes"][-1] == x.type.rank - 1
            else None
        )

    def _found(self, x: Value, blocks: Blocks) -> Value | None:
        held = self._held.get(x)
        return held.stored if held and held.blocks == blocks else None

    def _brought(self, x: Value, blocks: Blocks) -> Value:
        """In those blocks, but with anything in the padding."""
        if found := self._found(x, blocks):
            return found
        if x.literal and x.literal.is_splat:
            return ops.Constant(x.literal._replace(type=x.type._replace(shape=blocks.stored)))()
        if isinstance(x.op, ops.Broadcast):
            (source,) = x.operands
            axes = _same_axes(x.op.axes, x.shape, blocks.shape)
            if axes is not None and source.shape == tuple(x.shape[axis] for axis in x.op.axes):
                part = _kept(blocks, axes)
                small = self._found(source, part) or _packed(source.reshape(*part.shape), part)
                places = [at for at, axis in enumerate(blocks.axes) if axis in axes]
                return small.broadcast(places, blocks.stored)
        return _packed(x.reshape(*blocks.shape), blocks)

    def _in_blocks(self, node: Node, operands: list[Value]) -> _Held | None:
        op = node.op
        if isinstance(op, Elementwise):
            return self._elementwise(node, op, operands)
        if not (held := self._held.get(operands[0])):
            return None
        if isinstance(op, ops.Reshape):
            return held
        if isinstance(op, ops.Reduce):
            return _reduced(op, held, operands[0].shape)
        if held.blocks.shape != operands[0].shape:
            return None
        shape = node.result.shape
        match op:
            case ops.Transpose():
                axes = tuple(map(op.permutation.index, held.blocks.axes))
                return _Held(held.stored, Blocks(shape, axes))
            case ops.Windows() | ops.OverlapAdd():
                return _windowed(op, held, shape)
            case ops.Slice() | ops.Pad():
                return _resized(op, held, shape)
            case ops.Concat():
                return self._joined(op, operands, Blocks(shape, held.blocks.axes))
        return None

    def _elementwise(self, node: Node, op: Elementwise, operands: list[Value]) -> _Held | None:
        blocks = next(filter(None, map(self._blocks_of, sorted(operands, key=_is_repeated))))
        found = [self._found(x, blocks) for x in operands]
        others = [x for x, own in zip(operands, found, strict=True) if not own]
        is_free = all(map(_is_repeated, others))
        if not (is_free or node.result in self._wanted):
            return None
        stored = op(*(self._brought(x, blocks) for x in operands))
        if _is_padded(blocks) and not _keeps_zeros(op, operands, found):
            stored = _masked(stored, blocks)
        return _Held(stored, blocks)

    def _joined(self, op: ops.Concat, parts: list[Value], blocks: Blocks) -> _Held | None:
        lanes = blocks.lanes(op.axis)
        if any(x.shape[op.axis] % lanes or not x.type.size for x in parts):
            return None
        each = [Blocks(x.shape, blocks.axes) for x in parts]
        stored = [
            self._found(x, own) or _packed(x, own) for x, own in zip(parts, each, strict=True)
        ]
        return _Held(ops.Concat(blocks.axes.index(op.axis))(*stored), blocks)


def _is_repeated(x: Value) -> bool:
    """Whether it only repeats or makes up elements, and so takes any format with no task."""
    base = unviewed(x)
    return base.type.size < x.type.size or bool(base.node and not base.operands)


def _keeps_zeros(op: Elementwise, operands: list[Value], found: list[Value | None]) -> bool:
    paddings = []
    for x, own in zip(operands, found, strict=True):
        if own:
            paddings.append(np.zeros((), x.dtype))
        elif x.literal and x.literal.is_splat:
            paddings.append(np.asarray(x.literal.scalar))
        else:
            return False
    return bool(op.run(*paddings) == 0)


def _reduced(op: ops.Reduce, held: _Held, shape: Ints) -> _Held | None:
    stored, blocks = held
    if not (axes := _same_axes(op.axes, shape, blocks.shape)):
        return None
    rest = _kept(blocks, [axis for axis in range(len(blocks.shape)) if axis not in axes])
    is_diluted = op.kind != "sum" and any(blocks.padded[x] != blocks.shape[x] for x in axes)
    if is_diluted:
        stored = _masked(stored, blocks, op.combiner.identity(stored.dtype))
    places = tuple(at for at, axis in enumerate(blocks.axes) if axis in axes)
    total = replace(op, axes=places)(stored)
    return _Held(_masked(total, rest) if is_diluted else total, rest)


def _channels_last(shape: Ints) -> Blocks:
    last = len(shape) - 1
    return Blocks(shape, (0, last, *range(1, last), last))


def _windowed(op: ops.Windows | ops.OverlapAdd, held: _Held, shape: Ints) -> _Held | None:
    """Each block of channels is an image of its own."""
    if held.blocks != _channels_last(held.blocks.shape):
        return None
    blocks, (n, c1, *rest) = _channels_last(shape), held.stored.shape
    own = replace(op, shape=(n * c1, *blocks.stored[2:])) if isinstance(op, ops.OverlapAdd) else op
    return _Held(own(held.stored.reshape(n * c1, *rest)).reshape(*blocks.stored), blocks)


def _resized(op: ops.Slice | ops.Pad, held: _Held, shape: Ints) -> _Held | None:
    """Along an axis that is cut, it must keep to whole blocks."""
    old, blocks = held.blocks, Blocks(shape, held.blocks.axes)
    is_slice = isinstance(op, ops.Slice)
    starts, steps = (op.starts, op.steps) if isinstance(op, ops.Slice) else (op.low, op.gaps)
    for axis, size in enumerate(shape):
        lanes, is_dense = blocks.lanes(axis), steps[axis] == is_slice
        is_whole = size == old.shape[axis] or size % lanes == old.shape[axis] % lanes == 0
        if lanes > 1 and not (is_dense and is_whole and starts[axis] % lanes == 0):
            return None

    def of_blocks(numbers: Ints) -> Ints:
        places = enumerate(blocks.axes)
        return tuple(
            0 if blocks.holds_lanes(at) else numbers[x] // blocks.lanes(x) for at, x in places
        )

    each = tuple(steps[axis] for axis in blocks.axes)
    if isinstance(op, ops.Slice):
        return _Held(ops.Slice(of_blocks(starts), each, blocks.stored)(held.stored), blocks)
    padded = ops.Pad(of_blocks(op.low), of_blocks(op.high), each, op.fill)(held.stored)
    return _Held(_masked(padded, blocks) if op.fill.scalar else padded, blocks)
