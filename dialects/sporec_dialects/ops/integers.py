"""What a quantized network is lowered to: exact products of narrow integers, and their scaling."""

import numpy as np

from sporec_dialects.errors import DTypeError
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.notation import Notation
from sporec_dialects.op import Elementwise, Op, check_dtypes
from sporec_dialects.ops.convolution import Conv
from sporec_dialects.ops.matmul import MatMul
from sporec_dialects.ops.views import check_fill, pad
from sporec_dialects.tensors import F32, F64, I8, I16, I32, U8, Array, DType, TensorType

_NARROW: frozenset[DType] = frozenset({I8, U8, I16})


class _Discrete(Op):
    def varies_with(self, position: int) -> bool:
        return False


def _widened(*factors: TensorType) -> list[TensorType]:
    for x in factors:
        check_dtypes(_NARROW, x)
    return [x._replace(dtype=I32) for x in factors]


class IntegerMul(_Discrete, Elementwise, name="integer_mul"):
    """Each operand is int8, uint8 or int16, and the product is int32."""

    def infer(self, *operands: TensorType) -> TensorType:
        return super().infer(*_widened(*operands))

    def evaluate(self, a: Array, b: Array) -> Array:
        return a.astype(I32) * b

    def lower(self, a: Lanes, b: Lanes) -> Lanes:
        return a.cast(I32) * b.cast(I32)


class IntegerMatMul(_Discrete, MatMul, name="integer_matmul"):
    """Multiplies as `IntegerMul` does. Its sums wrap, and never saturate."""

    def infer(self, lhs: TensorType, rhs: TensorType) -> TensorType:
        return super().infer(*_widened(lhs, rhs))

    def evaluate(self, lhs: Array, rhs: Array) -> Array:
        return super().evaluate(lhs.astype(I32), rhs.astype(I32))


class IntegerConv(_Discrete, Conv, name="integer_conv"):
    """Multiplies as `IntegerMatMul` does. The image is padded with the scalar `fill`."""

    _matmul = IntegerMatMul

    def infer(self, x: TensorType, w: TensorType, fill: TensorType) -> TensorType:  # type: ignore[override]
        check_fill(x, fill)
        return super().infer(*_widened(x, w))

    def evaluate(self, x: Array, w: Array, fill: Array) -> Array:  # type: ignore[override]
        none = (0,) * len(self.low)
        unpadded = Conv(self.strides, self.dilations, none, none, self.groups)
        return unpadded.evaluate(self.padded_array(x.astype(I32), fill.item()), w.astype(I32))

    def notation(self, x: TensorType, w: TensorType, fill: TensorType) -> Notation:  # type: ignore[override]
        operands, result = super().notation(*_widened(x, w))
        return Notation((*operands, ()), result)

    def decompose(self, x: Value, w: Value, fill: Value) -> Value:  # type: ignore[override]
        return self.of_padded(pad(x, (0, *self.low, 0), (0, *self.high, 0), fill), w)


class _Scaling(_Discrete, Elementwise):
    """The first operand is of any number type, and the others are f32."""

    def _checked(self, x: TensorType, *numbers: TensorType) -> TensorType:
        check_dtypes(self.accepts, x)
        check_dtypes(frozenset({F32}), *numbers)
        return super().infer(x._replace(dtype=F32), *numbers)


def _scaled(x: Array, scale: Array, offset: Array) -> Array:
    """Rounds once, as a fused multiply-add does."""
    return np.asarray(x.astype(F32).astype(F64) * scale + offset, F32)


class Dequantize(_Scaling, name="dequantize"):
    """`x * scale + offset`, in f32."""

    cost = 2

    def infer(self, *operands: TensorType) -> TensorType:
        return self._checked(*operands)

    def evaluate(self, x: Array, scale: Array, offset: Array) -> Array:
        return _scaled(x, scale, offset)

    def lower(self, x: Lanes, scale: Lanes, offset: Lanes) -> Lanes:
        return x.cast(F32).multiply_add(scale, offset)


class Requantize(_Scaling, name="requantize"):
    """The code `floor(x * scale + offset)`, held from `low` to `high`. NaN gives `low`.

    Those two must lie from 0 to 255. A target may keep the codes as int16.
    """

    dtype: DType
    cost = 7
    narrows = True

    def infer(self, *operands: TensorType) -> TensorType:
        if self.dtype not in (U8, I16):
            raise DTypeError(f"gives uint8 or int16, not {self.dtype.name}")
        return self._checked(*operands)._replace(dtype=self.dtype)

    def evaluate(self, x: Array, scale: Array, offset: Array, low: Array, high: Array) -> Array:
        y = _scaled(x, scale, offset)
        y = np.where(y > low, y, low)
        return np.where(y < high, y, high)

    def lower(self, x: Lanes, scale: Lanes, offset: Lanes, low: Lanes, high: Lanes) -> Lanes:
        y = x.cast(F32).multiply_add(scale, offset)
        y = (y > low).where(y, low)
        return (y < high).where(y, high).saturated(self.dtype)
