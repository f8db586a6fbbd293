"""Reading and writing at positions that are data."""

import json
import math
from collections.abc import Sequence

import numpy as np

from sporec_dialects import ops
from sporec_dialects.bodies import traced
from sporec_dialects.elements import Element, Lookup, Read, Scalar
from sporec_dialects.errors import BoundsError, DTypeError, require
from sporec_dialects.examples import all_mapped, with_axis_moved
from sporec_dialects.graph import Function, Value
from sporec_dialects.index import Index, Indices, Variable
from sporec_dialects.notation import Factor, Kind, Notation, dimensions
from sporec_dialects.op import Composite, Inlinable, InPlace, Monoid, check_dtypes
from sporec_dialects.ops.branch import If
from sporec_dialects.ops.host import HostCall
from sporec_dialects.ops.reductions import UFUNCS, Reduce
from sporec_dialects.ops.sources import Constant, Iota
from sporec_dialects.tensors import (
    BOOL,
    DTYPES,
    F32,
    I64,
    U64,
    Array,
    DType,
    Literal,
    TensorType,
    compute_dtype,
)

_OF_BOOLS = {"sum": "max", "prod": "min"}


def _selected(batch: int, x: TensorType, indices: TensorType) -> TensorType:
    if indices.dtype != I64:
        raise DTypeError(f"needs int64 indices, got {indices}")
    if not 0 <= batch < x.rank or indices.shape[:batch] != x.shape[:batch]:
        require(False, f"needs {batch} batch axes and an axis to index, got {x} and {indices}")
    return x._replace(shape=indices.shape + x.shape[batch + 1 :])


def _rows(batch: int, x: Array, indices: Array) -> tuple[Array, Array]:
    """Which indices are in range, and the rows that those name once the batch is flattened."""
    size, leading = x.shape[batch], x.shape[:batch]
    starts = np.arange(math.prod(leading)).reshape(leading + (1,) * (indices.ndim - batch)) * size
    is_valid = np.asarray((indices >= 0) & (indices < size))
    return is_valid, np.asarray(starts + indices)[is_valid]


def _table(batch: int, x: Array) -> Array:
    return x.reshape(math.prod(x.shape[: batch + 1]), *x.shape[batch + 1 :])


def _notation(batch: int, x: TensorType, indices: TensorType, kind: Kind) -> Notation:
    """Of a gather, where `kind` is that of the indices' own axes."""
    leading, row = dimensions(x.shape[:batch]), dimensions(x.shape[batch + 1 :])
    indexed = ((Factor(x.shape[batch], Kind.INDEXED, "sum", indexed_by=1),),)
    at = dimensions(indices.shape[batch:], kind)
    return Notation((leading + indexed + row, leading + at), leading + at + row)


class Gather(Inlinable, name="gather"):
    """[*batch, n, *row] at the indices [*batch, *at] is [*batch, *at, *row].

    `batch` counts axes. An index outside [0, n) gives zeros.
    """

    batch: int = 0
    cost = 4
    rereads = slice(1)

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return _selected(self.batch, x, indices)

    def evaluate(self, x: Array, indices: Array) -> Array:
        is_valid, rows = _rows(self.batch, x, indices)
        result = np.zeros(indices.shape + x.shape[self.batch + 1 :], x.dtype)
        result[is_valid] = _table(self.batch, x)[rows]
        return result

    def notation(self, x: TensorType, indices: TensorType) -> Notation:
        return _notation(self.batch, x, indices, Kind.PARALLEL)

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        x, indices = result.operands
        if not x.type.size:
            return Scalar(x.dtype, Literal.splat(0, x.dtype))
        rank, chosen = indices.type.rank, Variable(x.shape[self.batch])
        inside = read(x, (*index[: self.batch], Index.of(chosen), *index[rank:]))
        return Lookup(x.dtype, read(indices, index[:rank]), chosen, inside)

    def varies_with(self, position: int) -> bool:
        return position == 0

    def fold(self, x: Value, indices: Value) -> Value | None:
        if isinstance(x.op, ops.Pull) and len(x.operands) == 1 and not self.batch:
            return x.op.gathered(*x.operands, indices)
        if isinstance(x.op, ops.Cast) and self.infer(x.type, indices.type).size < x.type.size:
            return x.op(self(x.operands[0], indices))
        return None

    def adjoint(self, position: int, cotangent: Value, x: Value, indices: Value) -> Value:
        wide = cotangent.cast(compute_dtype(x.dtype))  # a row may be read thousands of times
        zeros = Constant(Literal.splat(0, wide.dtype, x.shape))()
        return Scatter("sum", self.batch)(zeros, indices, wide).cast(x.dtype)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        if mapped[0]:
            return [Gather(self.batch + 1)(*all_mapped(size, operands, mapped))]
        # The examples share the table, so theirs is one more of the indices' own axes.
        (x, indices), b = operands, self.batch
        rows = self(x, indices.transpose(*range(1, b + 1), 0, *range(b + 1, indices.type.rank)))
        return [rows.transpose(b, *range(b), *range(b + 1, rows.type.rank))]


class Scatter(InPlace, name="scatter"):
    """Combines `updates`, in order, into the rows that `Gather` would read.

    `kind` is "set", "sum", "prod", "max" or "min". An index outside [0, n) is skipped. Half
    precision is rounded after each update. Tied extremes share the gradient.
    """

    kind: str
    batch: int = 0
    is_grouped: bool = False  # a promise: the indices have one axis, and equal ones are neighbours

    def combiner(self, dtype: DType) -> Monoid | None:
        """What joins an element and its update; None if the update replaces it."""
        kind = _OF_BOOLS.get(self.kind, self.kind) if dtype == BOOL else self.kind
        return None if kind == "set" else Reduce(kind, ()).combiner

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        known = ("set", *UFUNCS)
        require(self.kind in known, f"knows {', '.join(known)}, got {self.kind!r}")
        check_dtypes(DTYPES, x, updates)
        expected = _selected(self.batch, x, indices)
        require(updates == expected, f"needs updates of {expected}, got {updates}")
        return x

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        is_valid, rows = _rows(self.batch, x, indices)
        table, updates = _table(self.batch, x).copy(), updates[is_valid]
        if self.kind == "set":  # numpy does not promise which of two writers wins
            rows, last = np.unique(rows[::-1], return_index=True)
            table[rows] = updates[::-1][last]
        else:
            UFUNCS[self.kind].at(table, rows, updates)
        return table.reshape(x.shape)

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def notation(self, x: TensorType, indices: TensorType, updates: TensorType) -> Notation:
        (table, at), rows = _notation(self.batch, x, indices, Kind.UNSPLITTABLE)
        return Notation((table, at, rows), table)

    def varies_with(self, position: int) -> bool:
        return position != 1

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        x, indices, updates = result.operands
        if self.kind in ("max", "min"):
            return self._extremum_jvp(position, tangent, result)
        if position == 0:
            return self._kept(tangent, indices, updates)
        if self.kind == "prod":
            return self._summed(x.like(0), indices, tangent * self._other_factors(result))
        return self(x.like(0), indices, tangent)

    def adjoint(self, position: int, cotangent: Value, *operands: Value) -> Value:
        x, indices, updates = operands
        if position == 0:
            return self._kept(cotangent, indices, updates)
        rows = Gather(self.batch)(cotangent, indices)
        return self._is_last(x, indices, updates).where(rows, 0) if self.kind == "set" else rows

    def _summed(self, x: Value, indices: Value, updates: Value) -> Value:
        return Scatter("sum", self.batch)(x, indices, updates)

    def _kept(self, change: Value, indices: Value, updates: Value) -> Value:
        """How much of a change to the first operand reaches the result."""
        if self.kind == "sum":
            return change
        return self(change, indices, updates.like(0) if self.kind == "set" else updates)

    def _is_last(self, x: Value, indices: Value, updates: Value) -> Value:
        """Whether no later update goes to the same row."""
        turns = Iota(0, (indices.type.size,), I64)().reshape(*indices.shape)
        nobody = Constant(Literal.splat(-1, I64, x.shape[: self.batch + 1]))()
        winners = Gather(self.batch)(self(nobody, indices, turns), indices)
        return winners.equals(turns).broadcast(range(indices.type.rank), updates.shape)

    def _other_factors(self, result: Value) -> Value:
        """For each update, the product of all else that meets in its element.

        That is what came before it times what comes after. Dividing the result by the update
        would fail at zeros and infinities, and wherever the result overflows or underflows.
        """
        x, indices, updates = result.operands
        batch, row = x.shape[: self.batch], x.shape[self.batch + 1 :]
        count = math.prod(indices.shape[self.batch :])
        turns = [
            with_axis_moved(each, self.batch, 0)
            for each in (indices.reshape(*batch, count), updates.reshape(*batch, count, *row))
        ]

        def step(arguments: list[Value]) -> list[Value]:
            table, index, update = arguments
            so_far = Gather(self.batch)(table, index)
            return [Scatter("set", self.batch)(table, index, so_far * update), so_far]

        body = traced([x.type, *(each.type._replace(shape=each.shape[1:]) for each in turns)], step)
        steps = Constant(Literal.splat(count, I64))()
        _, before = ops.Scan(body, 1, 2, count).results(steps, x, *turns)
        _, after = ops.Scan(body, 1, 2, count, backward=True).results(steps, x.like(1), *turns)
        return with_axis_moved(before * after, 0, self.batch).reshape(*updates.shape)

    def _extremum_jvp(self, position: int, tangent: Value, result: Value) -> Value:
        x, indices, updates = result.operands

        def if_wins(own: Value, best: Value, share: Value) -> Value:
            return (own < best if self.kind == "max" else own > best).where(share.like(0), share)

        best = Gather(self.batch)(result, indices)
        old, new = if_wins(x, result, x.like(1)), if_wins(updates, best, updates.like(1))
        ties = self._summed(old.cast(F32), indices, new.cast(F32)).cast(x.dtype)
        if position == 0:
            return if_wins(x, result, tangent) / ties
        return self._summed(x.like(0), indices, if_wins(updates, best, tangent)) / ties

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [Scatter(self.kind, self.batch + 1)(*all_mapped(size, operands, mapped))]

    def fold(self, x: Value, indices: Value, updates: Value) -> Value | None:
        return None if x.type.size and updates.type.size else x


class InRange(Composite, name="in_range"):
    """Indices into an axis of `size`, with negative ones counted from its end.

    One that is out of range raises "{where}: index 7 is out of bounds for an axis of size 3".
    """

    size: int
    where: str

    def infer(self, indices: TensorType) -> TensorType:
        check_dtypes(frozenset({I64}), indices)
        require(0 <= self.size < 2**62, f"needs the size of an axis, got {self.size}")
        return indices

    def varies_with(self, position: int) -> bool:
        return False

    def _message(self) -> tuple[str, str]:
        """What stands before and after the index."""
        return f"{self.where}: index ", f" is out of bounds for an axis of size {self.size}"

    def _offender(self, indices: Array) -> int | None:
        """Shifted by `size` and read as unsigned, a bad index exceeds every good one."""
        shifted = (indices.reshape(-1) + self.size).view(U64)
        if not indices.size or shifted.max() < 2 * self.size:
            return None
        return int(indices.flat[shifted.argmax()])

    def evaluate(self, indices: Array) -> Array:
        if (offender := self._offender(indices)) is not None:
            raise BoundsError(str(offender).join(self._message()))
        return np.where(indices < 0, indices + self.size, indices)

    def notation(self, indices: TensorType) -> Notation:
        shared = dimensions(indices.shape)
        return Notation((shared,), shared)

    def decompose(self, indices: Value) -> Value:
        if folded := self.fold(indices):
            return folded
        worst = Reduce("max", tuple(range(indices.type.rank)))((indices + self.size).cast(U64))
        offender = worst.cast(I64) - self.size
        check = If(self._branch(raises=False), self._branch(raises=True))
        (zero,) = check.results(worst < 2 * self.size, offender)
        # Adding the zero makes whatever reads the indices wait for the check.
        return (indices < 0).where(indices + self.size, indices) + zero.broadcast((), indices.shape)

    def _branch(self, raises: bool) -> Function:
        offender = Value(TensorType((), I64))
        zero = offender.like(0)
        if raises:
            before, after = self._message()
            payload = json.dumps({"error": "BoundsError", "parts": [before, None, after]})
            (zero,) = HostCall("raise", payload, (zero.type,)).results(zero, offender)
        return Function("out_of_range" if raises else "in_range", [offender], [zero])

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [self(*operands)]

    def fold(self, indices: Value) -> Value | None:
        if not indices.type.size or (isinstance(indices.op, InRange) and indices.op == self):
            return indices
        if indices.literal and self._offender(array := indices.literal.array()) is None:
            return Constant(Literal.of(self.evaluate(array)))()
        return None
