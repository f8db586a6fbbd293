"""The one contraction. Convolutions are this op on windows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sporec_dialects.errors import require
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.graph import Value
from sporec_dialects.notation import Kind, Notation, dimensions
from sporec_dialects.op import Op, check_dtypes
from sporec_dialects.tensors import NUMBERS, Array, Ints, TensorType, compute_dtype


class MatMulShapes(NamedTuple):
    batch: Ints
    rows: Ints
    depth: Ints
    columns: Ints


class MatMul(Op, name="matmul"):
    """[*batch, *rows, *depth] times [*batch, *depth, *columns] is [*batch, *rows, *columns].

    `batch` and `depth` count axes. Half precision accumulates in f32.
    """

    batch: int
    depth: int
    is_partial: bool = False  # its sums are parts of longer ones, and are not rounded to half
    tf32: bool = False  # factors in f32 may first be rounded to 11 significant bits

    rereads = slice(None)

    def shapes(self, lhs: Ints, rhs: Ints) -> MatMulShapes:
        shared = self.batch + self.depth
        rows = lhs[self.batch : len(lhs) - self.depth]
        return MatMulShapes(rhs[: self.batch], rows, rhs[self.batch : shared], rhs[shared:])

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        check_dtypes(NUMBERS, lhs, rhs)
        if min(self.batch, self.depth) < 0 or self.batch + self.depth > min(lhs.rank, rhs.rank):
            counts = f"{self.batch} batch and {self.depth} contracted axes"
            require(False, f"cannot find {counts} in {lhs} and {rhs}")
        batch, rows, depth, columns = self.shapes(lhs.shape, rhs.shape)
        if lhs.shape != batch + rows + depth:
            require(False, f"needs equal batch and contracted sizes, got {lhs} and {rhs}")
        dtype = compute_dtype(lhs.dtype) if self.is_partial else lhs.dtype
        return TensorType(batch + rows + columns, dtype)

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        shapes = self.shapes(lhs.shape, rhs.shape)
        b, m, k, n = map(math.prod, shapes)
        product: Array = lhs.reshape(b, m, k) @ rhs.reshape(b, k, n)
        return product.reshape(shapes.batch + shapes.rows + shapes.columns)

    def notation(self, lhs: TensorType, rhs: TensorType) -> Notation:
        shapes = self.shapes(lhs.shape, rhs.shape)
        batch, rows, columns = map(dimensions, (shapes.batch, shapes.rows, shapes.columns))
        depth = dimensions(shapes.depth, Kind.REDUCED, "sum")
        return Notation((batch + rows + depth, batch + depth + columns), batch + rows + columns)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        """The examples are one more axis of the batch, or else of the rows or the columns."""
        lhs, rhs = operands
        if all(mapped):
            return [replace(self, batch=self.batch + 1)(lhs, rhs)]
        if mapped[0]:
            product = self(with_axis_moved(lhs, 0, self.batch), rhs)
            return [with_axis_moved(product, self.batch, 0)]
        product = self(lhs, with_axis_moved(rhs, 0, self.batch + self.depth))
        return [with_axis_moved(product, lhs.type.rank - self.depth, 0)]

    def adjoint(self, position: int, cotangent: Value, lhs: Value, rhs: Value) -> Value:
        _, rows, _, columns = map(len, self.shapes(lhs.shape, rhs.shape))
        if position:
            return MatMul(self.batch, rows)(swapped(lhs, self.batch, rows), cotangent)
        return MatMul(self.batch, columns)(cotangent, swapped(rhs, self.batch, self.depth))


def swapped(x: Value, batch: int, first: int) -> Value:
    """Moves the `first` axes behind the batch to the end."""
    axes = range(x.type.rank)
    return x.transpose(*axes[:batch], *axes[batch + first :], *axes[batch : batch + first])
