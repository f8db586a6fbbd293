"""Ops with no operands."""

from collections.abc import Sequence

import numpy as np

from sporec_dialects.elements import Element, Position, Read, Scalar
from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.index import Indices
from sporec_dialects.notation import Notation, kept_where
from sporec_dialects.op import Inlinable, Op, check_axes, check_dtypes
from sporec_dialects.tensors import NUMBERS, Array, DType, Ints, Literal, TensorType


class Constant(Inlinable, name="constant"):
    """Kernels inline a splat. Any other constant is a buffer of the plan."""

    value: Literal

    def infer(self) -> TensorType:
        type_ = self.value.type
        require(self.value.is_splat or len(self.value.data) == type_.nbytes, "has the wrong size")
        return type_

    def evaluate(self) -> Array:
        return self.value.array()

    def notation(self) -> Notation:
        shape = self.value.type.shape
        return Notation((), kept_where(shape, [self.value.is_splat] * len(shape)))

    def on_slices(self, operands: Sequence[TensorType], shape: Ints) -> Op:
        return Constant(self.value._replace(type=self.value.type._replace(shape=shape)))

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        return Scalar(result.dtype, self.value)


class Iota(Inlinable, name="iota"):
    """Each element is its own index along `axis`."""

    axis: int
    shape: Ints
    dtype: DType

    def infer(self) -> TensorType:
        result = TensorType(self.shape, self.dtype)
        check_axes((self.axis,), result.rank)
        check_dtypes(NUMBERS, result)
        return result

    def evaluate(self) -> Array:
        return np.broadcast_to(np.indices(self.shape, sparse=True)[self.axis], self.shape)

    def notation(self) -> Notation:
        return Notation(
            (), kept_where(self.shape, [a != self.axis for a in range(len(self.shape))])
        )

    def element(self, read: Read, index: Indices, result: Value) -> Element:
        return Position(self.dtype, index[self.axis])
