"""Ops on the bits of numbers."""

import numpy as np

from sporec_dialects.errors import DTypeError
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import Elementwise, check_dtypes
from sporec_dialects.tensors import INTEGERS, NUMBERS, Array, DType, TensorType


class _Shift(Elementwise):
    """A count that is negative, or not below the width, shifts every bit out."""

    accepts = INTEGERS

    def varies_with(self, position: int) -> bool:
        return False

    @staticmethod
    def _fits(count: Lanes) -> Lanes:
        return count.bitcast(np.dtype(f"u{count.dtype.itemsize}")) < 8 * count.dtype.itemsize


class ShiftLeft(_Shift, name="shift_left"):
    def evaluate(self, x: Array, count: Array) -> Array:
        return x << count

    def lower(self, x: Lanes, count: Lanes) -> Lanes:
        return self._fits(count).where(x << count, 0)


class ShiftRight(_Shift, name="shift_right"):
    """Fills with the sign bit, if there is one."""

    def evaluate(self, x: Array, count: Array) -> Array:
        return x >> count

    def lower(self, x: Lanes, count: Lanes) -> Lanes:
        filled = x >> (8 * x.dtype.itemsize - 1) if x.is_signed else 0
        return self._fits(count).where(x >> count, filled)


class Bitcast(Elementwise, name="bitcast"):
    """The same bits as another dtype. Half precision may lose the payload of a NaN."""

    dtype: DType

    def infer(self, *operands: TensorType) -> TensorType:
        x = super().infer(*operands)
        result = TensorType(x.shape, self.dtype)
        check_dtypes(NUMBERS, result)
        if x.dtype.itemsize != self.dtype.itemsize:
            raise DTypeError(f"needs dtypes of one width, got {x} and {self.dtype.name}")
        return result

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def evaluate(self, x: Array) -> Array:
        return x.view(self.dtype)

    def lower(self, x: Lanes) -> Lanes:
        return x.bitcast(self.dtype)

    def varies_with(self, position: int) -> bool:
        return False

    def fold(self, x: Value) -> Value | None:
        return x if x.dtype == self.dtype else None
