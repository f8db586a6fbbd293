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
    def _halves(count: Lanes) -> tuple[Lanes, Lanes]:
        """Two valid counts that together shift as far, or else every bit out.

        LLVM would take a select around one shift for PTX's, which reads only 32 bits of its count.
        """
        bits, unsigned = (
            8 * count.dtype.itemsize,
            count.bitcast(np.dtype(f"u{count.dtype.itemsize}")),
        )
        total = (unsigned < bits).where(count, bits)
        return total >> 1, total - (total >> 1)


class ShiftLeft(_Shift, name="shift_left"):
    """A count that is negative, or not below the width, gives 0."""

    def evaluate(self, x: Array, count: Array) -> Array:
        return x << count

    def lower(self, x: Lanes, count: Lanes) -> Lanes:
        first, second = self._halves(count)
        return x << first << second


class ShiftRight(_Shift, name="shift_right"):
    """Fills with the sign bit, if there is one."""

    def evaluate(self, x: Array, count: Array) -> Array:
        return x >> count

    def lower(self, x: Lanes, count: Lanes) -> Lanes:
        first, second = self._halves(count)
        return x >> first >> second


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
