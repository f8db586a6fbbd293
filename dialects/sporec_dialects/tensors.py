"""Dtypes, tensor types and literals as plain Python values, and their MLIR forms."""

import math
import re
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from sporec_dialects.errors import DTypeError, require
from sporec_dialects.mlir import ir

Array = np.ndarray[Any, Any]
DType = np.dtype[Any]
Ints = tuple[int, ...]

BOOL, I32, I64 = np.dtype("bool"), np.dtype("int32"), np.dtype("int64")
I8, U8, I16 = np.dtype("int8"), np.dtype("uint8"), np.dtype("int16")
U16, U32, U64 = np.dtype("uint16"), np.dtype("uint32"), np.dtype("uint64")
F16, BF16 = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)
F32, F64 = np.dtype("float32"), np.dtype("float64")

_SPELLINGS = {
    BOOL: "i1",
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
    F16: "f16",
    BF16: "bf16",
    F32: "f32",
    F64: "f64",
}
_DTYPES_BY_SPELLING = {spelling: dtype for dtype, spelling in _SPELLINGS.items()}

DTYPES = frozenset(_SPELLINGS)
FLOATS = frozenset({F16, BF16, F32, F64})
NUMBERS = DTYPES - {BOOL}
INTEGERS = NUMBERS - FLOATS

_UNKNOWN = -1  # a size that MLIR spells `?`; only the sequences of scans have one
MAX_RANK = 32
MAX_ELEMENTS = 2**56  # byte offsets must fit in 64 bits


def compute_dtype(dtype: DType) -> DType:
    """Half-precision arithmetic is done in f32, and rounded after each op."""
    return F32 if dtype in (F16, BF16) else dtype


def element_type(dtype: DType) -> ir.Type:
    return ir.Type.parse(_SPELLINGS[dtype])


class TensorType(NamedTuple):
    shape: Ints
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"

    def checked(self) -> "TensorType":
        if self.dtype not in DTYPES:
            raise DTypeError(f"does not support the dtype {self.dtype}")
        if self.rank > MAX_RANK or min(self.shape, default=0) < 0 or self.size > MAX_ELEMENTS:
            require(self.rank <= MAX_RANK, f"takes at most {MAX_RANK} dimensions, got {self.rank}")
            require(min(self.shape) >= 0, f"needs sizes of at least 0, got {list(self.shape)}")
            require(False, f"takes at most 2**56 elements, got the shape {list(self.shape)}")
        return self

    def to_mlir(self) -> ir.Type:
        unknown = ir.ShapedType.get_dynamic_size()
        shape = [unknown if size == _UNKNOWN else size for size in self.shape]
        return ir.RankedTensorType.get(shape, element_type(self.dtype))

    @staticmethod
    def from_mlir(mlir_type: ir.Type, may_be_dynamic: bool = False) -> "TensorType":
        is_ranked = isinstance(mlir_type, ir.RankedTensorType)
        if not is_ranked or not (may_be_dynamic or mlir_type.has_static_shape):
            raise DTypeError(f"needs tensors of static shape, got {mlir_type}")
        dtype = _DTYPES_BY_SPELLING.get(str(mlir_type.element_type))
        if dtype is None:
            raise DTypeError(f"does not support the element type {mlir_type.element_type}")
        shape = tuple(max(size, _UNKNOWN) for size in mlir_type.shape)
        TensorType(tuple(map(abs, shape)), dtype).checked()
        return TensorType(shape, dtype)


class Literal(NamedTuple):
    """A constant tensor, compared by its bits. A splat holds one element for all."""

    type: TensorType
    data: bytes

    @staticmethod
    def of(array: Array) -> "Literal":
        data, first = array.tobytes(), array.flat[:1].tobytes()
        is_splat = data == first * array.size
        return Literal(TensorType(array.shape, array.dtype), first if is_splat else data)

    @staticmethod
    def splat(value: Any, dtype: DType, shape: Ints = ()) -> "Literal":
        with np.errstate(all="ignore"):
            return Literal(TensorType(shape, dtype), np.array(value).astype(dtype).tobytes())

    @property
    def is_splat(self) -> bool:
        return len(self.data) == self.type.dtype.itemsize

    @property
    def scalar(self) -> Any:
        """The element of a splat."""
        return np.frombuffer(self.data, self.type.dtype)[0]

    def array(self) -> Array:
        if self.is_splat:
            return np.full(self.type.shape, self.scalar)
        return np.frombuffer(self.data, self.type.dtype).reshape(self.type.shape)

    def to_mlir(self) -> ir.Attribute:
        elements = np.frombuffer(self.data, f"u{self.type.dtype.itemsize}")
        return ir.DenseElementsAttr.get(elements, type=self.type.to_mlir())

    @staticmethod
    def from_mlir(attribute: ir.Attribute) -> "Literal":
        if not isinstance(attribute, ir.DenseElementsAttr):
            raise DTypeError(f"needs a dense literal, got {attribute}")
        shape, dtype = TensorType.from_mlir(attribute.type)
        if attribute.is_splat and dtype in FLOATS:
            return Literal.splat(attribute.get_splat_value().value, dtype, shape)
        if attribute.is_splat:
            bits = int(attribute.get_splat_value().value) % 2**64
            return Literal.splat(np.uint64(bits), dtype, shape)
        elements = _bfloat_elements(attribute) if dtype == BF16 else np.array(attribute)
        return Literal.of(elements.astype(dtype).reshape(shape))


def _bfloat_elements(attribute: ir.Attribute) -> Array:
    """The bindings expose bf16 elements only as text: a hex blob, or decimals and hex patterns."""
    text = str(attribute).removeprefix("dense<").partition(">")[0]
    if text.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(text[3:-1]), BF16)
    words = re.findall(r"[^][, ]+", text)
    return np.array(
        [np.uint16(int(w, 16)).view(BF16) if "x" in w else float(w) for w in words], BF16
    )
