"""The element types of tensors."""

import builtins
import enum
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sporec import _lacking
from sporec_dialects.tensors import BF16, FLOATS, DType

_BY_NUMPY: dict[DType, "Type"] = {}


class Type:
    """There is one object for each type, so they compare by identity."""

    def __init__(self, name: str, numpy: Any) -> None:
        self._name = name
        self._numpy: DType = np.dtype(numpy)
        self.itemsize = self._numpy.itemsize
        self.is_floating_point, self.is_complex = self._numpy in FLOATS, self._numpy.kind == "c"
        self.is_signed = self._numpy.kind not in "bu"
        if not self.is_complex:
            _BY_NUMPY[self._numpy] = self

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"sporec.{self._numpy.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_numpy, (self._numpy,)


@dataclass(frozen=True)
class Kind:
    """The type of a Python value. No tensor has one as its dtype."""

    name: str

    def __str__(self) -> str:
        return self.name


class QuantDtype(enum.Enum):
    """The integers that a quantized tensor is held in."""

    INT1, INT2, INT3, INT4, INT5, INT6, INT7, INT8 = range(8)
    INT9, INT10, INT11, INT12, INT13, INT14, INT15, INT16 = range(8, 16)
    UINT1, UINT2, UINT3, UINT4, UINT5, UINT6, UINT7, UINT8 = range(100, 108)
    UINT9, UINT10, UINT11, UINT12, UINT13, UINT14, UINT15, UINT16 = range(108, 116)

    def __str__(self) -> str:
        return self.name

    def value(self) -> builtins.int:  # type: ignore[override]
        """A method, as in MindSpore."""
        return builtins.int(self._value_)

    @property
    def num_bits(self) -> builtins.int:
        return builtins.int(self.name.rpartition("INT")[2])


int_, uint, float_, number = Kind("Int"), Kind("UInt"), Kind("Float"), Kind("Number")
string, type_none, type_type = Kind("String"), Kind("None"), Kind("TypeType")
list_, tuple_, tensor_type = Kind("List"), Kind("Tuple"), Kind("Tensor")

bool_ = Type("Bool", np.bool_)
int8 = byte = Type("Int8", np.int8)
int16 = short = Type("Int16", np.int16)
int32 = intc = Type("Int32", np.int32)
int64 = long = intp = Type("Int64", np.int64)
uint8 = ubyte = Type("UInt8", np.uint8)
uint16 = ushort = Type("UInt16", np.uint16)
uint32 = uintc = Type("UInt32", np.uint32)
uint64 = uintp = Type("UInt64", np.uint64)
float16 = half = Type("Float16", np.float16)
bfloat16 = Type("BFloat16", BF16)
float32 = single = Type("Float32", np.float32)
float64 = double = Type("Float64", np.float64)
# Programs list these beside the others, but no tensor here has them.
complex64 = cfloat = Type("Complex64", np.complex64)
complex128 = cdouble = Type("Complex128", np.complex128)

__all__ = [name for name, value in dict(globals()).items() if isinstance(value, Type | Kind)]
__all__ += ["QuantDtype", "Type"]
__all__ += ["dtype_to_nptype", "dtype_to_pytype", "get_py_obj_dtype", "pytype_to_dtype"]

if not TYPE_CHECKING:  # nor are they in `__all__`: they hide the builtins
    bool, int, float = bool_, int32, float32

complex_type = (complex64, complex128)
int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, bfloat16, float32, float64)
number_type = int_type + uint_type + float_type
signed_type = int_type + float_type
all_types = (bool_, *number_type)


def dtype_to_nptype(type_: Type) -> type:
    return _to_numpy(type_).type


def dtype_to_pytype(type_: Type) -> type:
    return type(_to_numpy(type_).type(0).item())


def type_size_in_bytes(dtype: Type) -> builtins.int:
    return _to_numpy(dtype).itemsize


def get_py_obj_dtype(obj: Any) -> Type | Kind:
    """The type of a Python value, or the one that a Python class stands for."""
    cls = obj if isinstance(obj, type) else type(obj)
    kinds = {list: list_, tuple: tuple_, str: string, type(None): type_none, Type: type_type}
    if isinstance(getattr(obj, "dtype", None), Type):
        return Kind(f"Tensor[{obj.dtype}]")
    return kinds.get(cls) or pytype_to_dtype(cls)


def pytype_to_dtype(obj: Any) -> Type:
    """The dtype for a Python or numpy type."""
    return obj if isinstance(obj, Type) else _from_numpy(np.dtype(obj))


def _to_numpy(dtype: Type) -> DType:
    if not isinstance(dtype, Type):
        raise TypeError(f"expected a dtype such as sporec.float32, got {dtype!r}")
    if dtype.is_complex:
        raise TypeError(_lacking.lacks(f"tensors of {dtype}"))
    return dtype._numpy


def _from_numpy(dtype: DType) -> Type:
    if dtype.kind == "c":
        raise TypeError(_lacking.lacks(f"tensors of {dtype}"))
    if dtype not in _BY_NUMPY:
        raise TypeError(f"a tensor cannot hold elements of {dtype}")
    return _BY_NUMPY[dtype]


__getattr__ = _lacking.in_module(__name__)
