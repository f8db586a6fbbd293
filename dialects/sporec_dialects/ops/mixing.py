"""A small constant matrix applied along one axis, as in Winograd's transforms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sporec_dialects.elements import Apply, Element, Read, Scalar, Within, guarded
from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.index import Index, Indices
from sporec_dialects.notation import Notation, kept_where
from sporec_dialects.op import Inlinable, check_axes, check_dtypes
from sporec_dialects.ops.arithmetic import Add, Mul, Sub
from sporec_dialects.tensors import FLOATS, NUMBERS, Array, Literal, TensorType


class Mix(Inlinable, name="mix"):
    """Element i along `axis` is the sum of `matrix[i, j]` times element j, where that is not 0."""

    axis: int
    matrix: Literal
    cost = 10

    def infer(self, x: TensorType) -> TensorType:
        check_dtypes(NUMBERS, x)
        check_axes((self.axis,), x.rank)
        shape, count = self.matrix.type.shape, x.shape[self.axis]
        is_matrix = len(shape) == 2 and shape[0] and shape[1] == count
        require(is_matrix, f"needs a matrix with {count} columns, got {self.matrix.type}")
        is_whole = x.dtype in FLOATS or self.matrix.type.dtype not in FLOATS
        require(is_whole, f"needs a matrix of integers for {x}, got {self.matrix.type}")
        return x._replace(shape=(*x.shape[: self.axis], shape[0], *x.shape[self.axis + 1 :]))

    def _rows(self) -> list[list[tuple[int, float]]]:
        return [[(j, w) for j, w in enumerate(row) if w] for row in self.matrix.array().tolist()]

    def evaluate(self, x: Array) -> Array:
        zeros = np.zeros_like(x.sum(self.axis))
        rows = [sum((w * x.take(j, self.axis) for j, w in row), zeros) for row in self._rows()]
        return np.stack(rows, self.axis)

    def notation(self, x: TensorType) -> Notation:
        is_kept = [axis != self.axis for axis in range(x.rank)]
        read, written = kept_where(x.shape, is_kept), kept_where(self.infer(x).shape, is_kept)
        return Notation((read,), (*read[: self.axis], written[self.axis], *read[self.axis + 1 :]))

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        (x,), rows = result.operands, self._rows()

        def number(value: float) -> Element:
            return Scalar(x.dtype, Literal.splat(value, x.dtype))

        def total(row: list[tuple[int, float]]) -> Element:
            found = None
            for j, weight in sorted(row, key=lambda term: term[1] < 0):
                term = read(x, (*index[: self.axis], Index(j), *index[self.axis + 1 :]))
                if (scale := abs(weight) if found else weight) != 1:
                    term = Apply(x.dtype, Mul(), (term, number(scale)))
                found = (
                    Apply(x.dtype, Sub() if weight < 0 else Add(), (found, term)) if found else term
                )
            return found or number(0)

        at = index[self.axis]
        if not at.terms:
            return total(rows[at.constant])
        element = total(rows[-1])
        for i, row in enumerate(rows[:-1]):
            element = guarded([Within(at - i, 1)], lambda row=row: total(row), element)  # type: ignore[misc]
        return element

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return Mix(self.axis, Literal.of(self.matrix.array().T))(cotangent)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        return [replace(self, axis=self.axis + 1)(*operands)]
