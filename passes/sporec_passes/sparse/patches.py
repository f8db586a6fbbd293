"""Table-sized values as a few rows and a rule for the rest, and the ops that keep them so."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sporec_dialects import Op, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import Elementwise, InPlace, Region
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import F32, F64, I64, TensorType
from sporec_passes.simplify import simplest
from sporec_passes.sparse.backgrounds import Backgrounds
from sporec_passes.storing import unviewed


class Listed(NamedTuple):
    """Zeros, to which lists of rows are added. Indices may repeat."""

    indices: tuple[Value, ...]
    values: tuple[Value, ...]
    type: TensorType

    @property
    def slots(self) -> int:
        return sum(part.shape[0] for part in self.indices)

    def joined(self) -> tuple[Value, Value]:
        return ops.Concat(0)(*self.indices), ops.Concat(0)(*self.values)


class Patched(NamedTuple):
    """A background, but for some rows. No index repeats, and -1 marks a vacant slot."""

    indices: Value
    rows: Value
    background: Value

    @property
    def slots(self) -> int:
        return self.indices.shape[0]


Sparse = Listed | Patched


def keeps_rows(x: Value) -> bool:
    """Whether each of its rows comes from that row of its operands alone."""
    if isinstance(x.op, ops.Broadcast | ops.Reshape):
        is_in_place = isinstance(x.op, ops.Reshape) or x.op.axes[:1] == (0,)
        return is_in_place and x.shape[:1] == x.operands[0].shape[:1]
    return isinstance(x.op, Elementwise)


def _with_rows(op: Op, count: int) -> Op:
    if isinstance(op, ops.Broadcast | ops.Reshape):
        return replace(op, shape=(count, *op.shape[1:]))
    return op


class Patches:
    """Builds on the values of one body, and builds nothing twice."""

    def __init__(self) -> None:
        self.backgrounds = Backgrounds()
        self._indices: dict[tuple[tuple[Value, ...], int], Value] = {}
        self._picked: dict[tuple[Value, Value], Value | None] = {}
        self.merged = functools.cache(self.merged)  # type: ignore[method-assign]
        self.flat = functools.cache(self.flat)  # type: ignore[method-assign]

    def flat(self, indices: Value) -> Value:
        return indices.reshape(indices.type.size)

    def _distinct(self, indices: tuple[Value, ...], rows: Value) -> Value:
        """Equal lists give one value, by which patches are known to share their slots."""
        key = indices, rows.shape[0]
        if key not in self._indices:
            self._indices[key] = ops.MergedIndices()(rows)
        return self._indices[key]

    def marked(self, background: Value, indices: Value, rows: Value) -> Patched:
        """The background with equal rows set, so that repeats make no difference."""
        listed = ops.Rows(background.shape[0])(indices, indices.like(0))
        return Patched(self._distinct((indices,), listed), rows, background)

    def merged(self, x: Sparse) -> Patched:
        if isinstance(x, Patched):
            return x
        indices, values = x.joined()
        # Scales come after the sums, which a norm and the clipped update then share.
        scales = []
        while isinstance(values.op, ops.Mul) and values.dtype in (F32, F64):
            if not self.backgrounds.scalar(values.operands[1]):
                break
            values, scale = values.operands
            scales.append(scale)
        listed = ops.Rows(x.type.shape[0])(indices, values)
        rows = functools.reduce(ops.Mul(), reversed(scales), ops.MergedValues()(listed))
        return Patched(self._distinct(x.indices, listed), rows, Value(x.type).like(0))

    def applied(self, op: Op, operands: Sequence[Sparse | Value]) -> Sparse | None:
        """For an op that keeps rows. None if an operand is dense work, which rows cannot save."""
        match op, operands:
            case ops.Add(), [Listed() as a, Listed() as b]:
                return Listed(a.indices + b.indices, a.values + b.values, a.type)
        given = [x if isinstance(x, Value) else self.merged(x) for x in operands]
        patches = self._aligned([x for x in given if isinstance(x, Patched)])
        indices, remaining = patches[0].indices, iter(patches)
        rows, backgrounds = [], []
        for x in given:
            if isinstance(x, Patched):
                _, picked, background = next(remaining)
            elif found := self._pick(x, indices):
                picked, background = found, x
            else:
                return None
            rows.append(picked)
            backgrounds.append(background)
        on_rows = _with_rows(op, indices.shape[0])
        return Patched(indices, simplest(on_rows, *rows), simplest(op, *backgrounds))

    def _aligned(self, patches: list[Patched]) -> list[Patched]:
        """On the union of their indices."""
        lists = tuple(dict.fromkeys(patch.indices for patch in patches))
        if len(lists) == 1:
            return patches
        joined, height = ops.Concat(0)(*lists), patches[0].background.shape[0]
        starts = dict(
            zip(lists, itertools.accumulate((x.shape[0] for x in lists), initial=0), strict=False)
        )

        def widened(patch: Patched) -> Patched:
            start, rest = starts[patch.indices], joined.shape[0] - patch.slots
            numbers = pad(ops.Iota(0, (patch.slots,), I64)() + 1, (start,), (rest - start,))
            listed = ops.Rows(height)(joined, numbers)
            indices, slots = self._distinct(lists, listed), ops.MergedValues()(listed) - 1
            rows, others = ops.Gather()(patch.rows, slots), self._pick(patch.background, indices)
            assert others
            return Patched(indices, _is_taken(slots, rows).where(rows, others), patch.background)

        return list(map(widened, patches))

    def _pick(self, x: Value, indices: Value) -> Value | None:
        """Those rows of a dense value, computed from the same rows of the tables behind it."""
        known, count = self._picked, indices.shape[0]
        nodes = nodes_behind([x], lambda v: (v, indices) in known or not keeps_rows(v))
        for value in [*(v for node in nodes for v in (*node.operands, node.result)), x]:
            if (value, indices) in known:
                continue
            if value.op and keeps_rows(value):
                parts = [part for v in value.operands if (part := known[v, indices])]
                is_known = len(parts) == len(value.operands)
                found = simplest(_with_rows(value.op, count), *parts) if is_known else None
            else:
                found = _gathered(value, indices)
            known[value, indices] = found
        return known[x, indices]

    def reduced(self, op: ops.Reduce, x: Sparse) -> Value | None:
        """Over axes that include the rows. Some row is always untouched."""
        indices, rows, background = self.merged(x)
        if op.kind == "prod" or not (rest := self.backgrounds.scalar(background)):
            return None
        total = op(_is_taken(indices, rows).where(rows, op.combiner.identity(rows.dtype)))
        if op.kind == "sum":
            if rest.is_splat_of(0):
                return total
            vacant = (indices < 0).cast(I64).sum([0]) + (background.shape[0] - indices.shape[0])
            count = vacant * (rows.type.size // indices.shape[0] // total.type.size)
            wide = F64 if rest.dtype.kind not in "iu" else rest.dtype
            rest = (rest.cast(wide) * count.cast(wide)).cast(rest.dtype)
        return op.combiner(total, rest.broadcast((), total.shape))


def _is_taken(slots: Value, rows: Value) -> Value:
    return (slots > -1).broadcast([0], rows.shape)


def _gathered(x: Value, indices: Value) -> Value | None:
    shape = (*indices.shape, *x.shape[1:])
    if x.literal and x.literal.is_splat:
        return ops.Constant(x.literal._replace(type=x.type._replace(shape=shape)))()
    if isinstance(x.op, ops.Broadcast):  # of one row
        return replace(x.op, shape=shape)(*x.operands)
    base = unviewed(x)
    is_table = not base.operands or isinstance(base.op, InPlace | Region | ops.HostCall)
    return ops.Gather()(x, indices) if is_table else None
