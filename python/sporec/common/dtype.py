"""The element types of tensors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sporec_dialects.tensors import BF16, DType

_BY_NUMPY: dict[DType, "Type"] = {}


class Type:
    """There is one object for each type, so they compare by identity."""

    def __init__(self, name: str, numpy: Any) -> None:
        self._name = name
        self._numpy: DType = np.dtype(numpy)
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


int_, float_ = Kind("Int"), Kind("Float")

bool_ = bool = Type("Bool", np.bool_)
int8 = byte = Type("Int8", np.int8)
int16 = short = Type("Int16", np.int16)
int32 = intc = Type("Int32", np.int32)
int64 = intp = Type("Int64", np.int64)
uint8 = ubyte = Type("UInt8", np.uint8)
uint16 = ushort = Type("UInt16", np.uint16)
uint32 = uintc = Type("UInt32", np.uint32)
uint64 = uintp = Type("UInt64", np.uint64)
float16 = half = Type("Float16", np.float16)
bfloat16 = Type("BFloat16", BF16)
float32 = single = Type("Float32", np.float32)
float64 = double = Type("Float64", np.float64)

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, bfloat16, float32, float64)
number_type = int_type + uint_type + float_type


def dtype_to_nptype(type_: Type) -> type:
    return _to_numpy(type_).type


def pytype_to_dtype(obj: Any) -> Type:
    """The dtype for a Python or numpy type."""
    return obj if isinstance(obj, Type) else _from_numpy(np.dtype(obj))


def _to_numpy(dtype: Type) -> DType:
    if not isinstance(dtype, Type):
        raise TypeError(f"expected a dtype such as sporec.float32, got {dtype!r}")
    return dtype._numpy


def _from_numpy(dtype: DType) -> Type:
    if dtype not in _BY_NUMPY:
        raise TypeError(f"a tensor cannot hold elements of {dtype}")
    return _BY_NUMPY[dtype]
