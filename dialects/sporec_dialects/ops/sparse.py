"""Ops on some rows of a table, which `--ms-reduce-sparse-grad` puts in place of table-sized ones.

Merging gives each listed row a slot, in the order of the indices. The first slot of equal indices
takes their sum, and the others stay vacant. So no shape depends on how many indices repeat.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sporec_dialects.bodies import split
from sporec_dialects.elements import Element, Read, Scalar, Summed
from sporec_dialects.errors import DTypeError, require
from sporec_dialects.examples import all_mapped
from sporec_dialects.graph import Value
from sporec_dialects.index import Index, Indices, Variable
from sporec_dialects.notation import Kind, Notation, dimensions
from sporec_dialects.op import Composite, Inlinable, InPlace, Op, check_dtypes
from sporec_dialects.ops.arithmetic import FloorDiv, Minimum
from sporec_dialects.ops.indexing import Gather, Scatter
from sporec_dialects.ops.logic import Or
from sporec_dialects.ops.markers import Materialize
from sporec_dialects.ops.running import Cumulative
from sporec_dialects.ops.sorting import ArgSort
from sporec_dialects.ops.sources import Iota
from sporec_dialects.ops.views import Slice, pad
from sporec_dialects.rows import RowTensorType
from sporec_dialects.tensors import I64, NUMBERS, U64, Array, Literal, TensorType, compute_dtype

# Slots. No one sum takes more, so an index that fills most of a batch is still shared by threads.
_CHUNK = 256


def _check_line(indices: TensorType) -> None:
    if indices.dtype != I64 or indices.rank != 1:
        raise DTypeError(f"needs one axis of int64 indices, got {indices}")


class Rows(Op, name="rows"):
    """Zeros of `height` rows, with `values[i]` added to the row `indices[i]` if there is one."""

    height: int
    arity = 2
    gives_rows = True
    may_be_precomputed = False

    def infer(self, indices: TensorType, values: TensorType) -> Any:
        _check_line(indices)
        check_dtypes(NUMBERS, values)
        require(values.shape[:1] == indices.shape, f"needs a row for each index, got {values}")
        dense = values._replace(shape=(self.height, *values.shape[1:]))
        return RowTensorType(indices.size, dense)


class _Slots(NamedTuple):
    order: Value  # where each slot's row is listed
    indices: Value  # the height stands for any that is out of range
    is_first: Value  # of equal indices
    is_valid: Value

    @staticmethod
    def of(rows: Value) -> "_Slots":
        (given, _), height = rows.operands, rows.shape[0]
        keys = (given.cast(U64) < height).where(given, height)
        order = ArgSort(0, False, keys.type.size)(keys)
        indices = Gather()(keys, order)
        previous = Slice((0,), (1,), keys.shape)(pad(indices, (1,), (0,), -1))
        return _Slots(order, indices, indices > previous, indices < height)

    @property
    def is_taken(self) -> Value:
        return self.is_first.where(self.is_valid, False)


class _Merging(Composite):
    arity = 1
    takes_rows = True


class MergedIndices(_Merging, name="merged_indices"):
    """Of each slot: an index that no other has, or -1 if it is vacant."""

    def infer(self, rows: RowTensorType) -> TensorType:
        return TensorType((rows.listed,), I64)

    def decompose(self, rows: Value) -> Value:
        slots = _Slots.of(rows)
        return slots.is_taken.where(slots.indices, -1)


class MergedValues(_Merging, name="merged_values"):
    """Of each slot: the sum of its index's rows, or zeros. Its order depends on the data alone."""

    def infer(self, rows: RowTensorType) -> TensorType:
        return rows.values

    def decompose(self, rows: Value) -> Value:
        slots, (count,) = _Slots.of(rows), rows.operands[0].shape
        values = Gather()(rows.operands[1], slots.order).cast(compute_dtype(rows.dtype))
        own = Iota(0, (count,), I64)()
        starts = Slice((1,), (1,), (count,))(
            pad(slots.is_first.where(own, count), (0,), (1,), count)
        )
        ends = Cumulative(0, True, "min")(starts)  # of each slot's equals
        cut = Minimum()(ends, Or()(own, own.like(_CHUNK - 1)) + 1)
        total = RangeSum()(values, own, slots.is_taken.where(cut, 0))
        if count > _CHUNK:
            firsts = Slice((0,), (_CHUNK,), (-(-count // _CHUNK),))
            is_continued = slots.is_first.where(slots.is_valid.like(False), slots.is_valid)
            parts = RangeSum()(values, firsts(own), firsts(is_continued.where(cut, 0)))
            parts = Materialize()(parts)  # or else one thread would compute all that its sum reads
            after, end = (FloorDiv()(x, own.like(_CHUNK)) + 1 for x in (own, ends - 1))
            total += RangeSum()(parts, after, slots.is_taken.where(end, 0))
        return total.cast(rows.dtype)


class RangeSum(Inlinable, name="range_sum"):
    """Row i is the sum, in order, of those rows of x that lie in [starts[i], ends[i])."""

    cost = 256  # for a sum of a whole chunk

    def infer(self, x: TensorType, starts: TensorType, ends: TensorType) -> TensorType:
        _check_line(starts)
        check_dtypes(NUMBERS, x)
        require(x.rank and starts == ends, f"needs rows, and an end for each start, got {ends}")
        return x._replace(shape=(starts.size, *x.shape[1:]))

    def evaluate(self, x: Array, starts: Array, ends: Array) -> Array:
        result = np.zeros((starts.size, *x.shape[1:]), x.dtype)
        for at, (start, end) in enumerate(zip(starts.clip(0), ends.clip(0), strict=True)):
            for row in x[start:end]:
                result[at] += row
        return result

    def notation(self, x: TensorType, starts: TensorType, ends: TensorType) -> Notation:
        ranges, row = dimensions(starts.shape), dimensions(x.shape[1:])
        summed = dimensions(x.shape[:1], Kind.UNSPLITTABLE)
        return Notation((summed + row, ranges, ranges), ranges + row)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        """Each example's rows follow those of the one before."""
        x, starts, ends = all_mapped(size, operands, mapped)
        (_, height, *row), firsts = x.shape, Iota(0, starts.shape, I64)() * x.shape[1]
        inside = (Minimum()((at > 0).where(at, 0), at.like(height)) for at in (starts, ends))
        bounds = ((at + firsts).reshape(starts.type.size) for at in inside)
        return [self(x.reshape(size * height, *row), *bounds).reshape(*starts.shape, *row)]

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        x, starts, ends = result.operands
        if not x.type.size:
            return Scalar(x.dtype, Literal.splat(0, x.dtype))
        row = Variable(x.shape[0])
        inside = read(x, (Index.of(row), *index[1:]))
        return Summed(x.dtype, read(starts, index[:1]), read(ends, index[:1]), row, inside)


class PutRows(InPlace, name="put_rows"):
    """Takes tables, new rows for each, and the indices of those, none of which may repeat.

    An index outside the tables is skipped. Since each row has one writer, threads share the rows,
    and the new ones may be computed from the old as they are written.
    """

    has_many_results = True

    def result_types(self, *operands: TensorType) -> Sequence[TensorType]:
        require(len(operands) >= 3 and len(operands) % 2, "needs tables, their rows and indices")
        tables, rows, (indices,) = split(operands, len(operands) // 2, len(operands) // 2)
        _check_line(indices)
        for table, new in zip(tables, rows, strict=True):
            Scatter("set").infer(table, indices, new)
            require(table.shape == tables[0].shape, f"needs tables of one shape, got {table}")
        return tables

    def evaluate(self, *operands: Array) -> list[Array]:
        tables, rows, (indices,) = split(operands, len(operands) // 2, len(operands) // 2)
        return [Scatter("set").evaluate(x, indices, y) for x, y in zip(tables, rows, strict=True)]
