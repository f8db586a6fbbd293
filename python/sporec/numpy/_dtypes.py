"""The dtypes of `sporec.numpy`: how they are spelled, chosen for Python data and promoted."""

from functools import cache, reduce
from typing import Any

import numpy as np

from sporec.common import dtype as types
from sporec.common.dtype import Type, _from_numpy, _to_numpy, float32, float64, int32, uint32
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._operands import promoted
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F64

_SIZED = [t for t in types.all_types if t is not types.bfloat16]
_BY_NAME = {name: t for t in _SIZED for name in (_to_numpy(t).name, _to_numpy(t).str[1:])}
_BY_NAME |= {"int": int32, "uint": uint32, "float": float32}
_NARROWED = {types.int64: int32, float64: float32}


def as_dtype(given: Any) -> Type:
    """Of a name, a Python class or a numpy type too. Those without a width have 32 bits."""
    if isinstance(given, Type):
        return given
    name = given.__name__.rstrip("_") if isinstance(given, type) else given
    if not isinstance(name, str | np.dtype) or str(name).lower() not in _BY_NAME:
        raise DTypeError(f"needs a dtype, or a name such as 'float32', got {given!r}")
    return _BY_NAME[str(name).lower()]


def cast(x: Tensor, dtype: Type | None) -> Tensor:
    return x if dtype in (None, x.dtype) else F.cast(x, dtype)


def _holds_tensors(data: Any) -> bool:
    if isinstance(data, tuple | list):
        return any(map(_holds_tensors, data))
    return isinstance(data, Tensor)


def as_tensor(data: Any, dtype: Type | None = None) -> Tensor:
    """Whatever is not a tensor yet gets at most 32 bits, unless a dtype is given."""
    if isinstance(data, Tensor):
        if data._is_number:
            return Tensor(data, dtype or _NARROWED.get(data.dtype, data.dtype))
        return cast(data, dtype)
    if _holds_tensors(data):
        return F.stack(promote(*(as_tensor(item, dtype) for item in data)))
    try:
        values = np.asarray(data)
    except ValueError:
        raise ShapeError("needs rows of equal lengths") from None
    found = _from_numpy(values.dtype)
    return Tensor(values, dtype or _NARROWED.get(found, found))


@cache
def _joined(a: Type, b: Type) -> Type:
    """As for the ops, except that uint64 and a signed integer meet in float64."""
    first, second = _to_numpy(a), _to_numpy(b)
    if {first.kind, second.kind} == {"i", "u"} and np.promote_types(first, second) == F64:
        return float64
    return _from_numpy(promoted(Tensor(0, a), Tensor(0, b)))


def common_dtype(*dtypes: Type) -> Type:
    return reduce(_joined, dtypes, types.bool_)


def promote(*operands: Any) -> list[Tensor]:
    """A number counts like a tensor of 32 bits, so int8 + 1 is int32. It is rounded only once."""
    tensors = [as_tensor(x) for x in operands]
    dtype = common_dtype(*(x.dtype for x in tensors))
    return [
        x if x.dtype is dtype and dtype.itemsize < 8 else as_tensor(given, dtype)
        for given, x in zip(operands, tensors, strict=True)
    ]


def floats(x: Tensor) -> Tensor:
    return x if x.dtype.is_floating_point else cast(x, float32)


def wide_floats(x: Tensor) -> Tensor:
    return x if x.dtype is float64 else cast(x, float32)
