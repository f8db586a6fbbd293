"""The tensors, attributes and constants of a file, as Python values."""

import enum
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec._importing.external import read_external
from sporec._mindir_schema import DTYPES, Kind
from sporec.common.dtype import _from_numpy
from sporec_dialects.tensors import MAX_RANK, Array, DType, Ints

ANY_RANK = (-2,)  # as a shape; any other negative size stands for any size


class Monad(enum.Enum):
    """What orders the effects in a file. Ours happen in the order of the nodes."""

    MONAD = enum.auto()


class Unreadable(NamedTuple):
    """A value that has no counterpart here. It is refused only where it is needed."""

    kind: str


class Declared(NamedTuple):
    shape: Ints
    dtype: DType


def kind_name(code: int) -> str:
    return Kind(code).name.lower() if code in {*Kind} else f"number {code}"


def dtype_of(tensor: Any, about: str) -> DType:
    if tensor.data_type not in DTYPES:
        raise ValueError(f"{about} has the dtype {kind_name(tensor.data_type)}, which sporec lacks")
    return DTYPES[tensor.data_type]


def array_of(tensor: Any, path: Path, about: str) -> Array:
    dtype, shape, place = dtype_of(tensor, about), tuple(tensor.dims), tensor.external_data
    if tensor.compression_type or tensor.quant_params:
        raise ValueError(f"{about} is compressed or quantized for MindSpore Lite")
    if len(shape) > MAX_RANK:
        raise ValueError(f"{about} has {len(shape)} dimensions, not at most {MAX_RANK}")
    if tensor.HasField("external_data"):
        data = read_external(path, str(place.location), place.offset, place.length)
    else:
        data = tensor.raw_data
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{about} has {len(data)} bytes for {dtype.name}{list(shape)}")
    return np.frombuffer(data, dtype).reshape(shape)


def value_of(attribute: Any, path: Path) -> Any:
    kind = attribute.type
    if kind in (Kind.UMONAD, Kind.IOMONAD):
        return Monad.MONAD
    if kind == Kind.NONE:
        return None
    if kind in (Kind.TUPLE, Kind.LIST):
        return tuple(value_of(item, path) for item in attribute.values)
    if "[" in str(attribute.ref_attr_name):
        raise ValueError("it has MindSpore 1's form of tuples: export it again with MindSpore 2")
    items = _items(attribute, path)
    return items[0] if items else Unreadable(kind_name(kind))


def _items(attribute: Any, path: Path) -> list[Any]:
    """A lone value may be in the field for one, or in that for several."""
    kind = attribute.type
    if kind == Kind.TENSORS:
        return [_tensor_or_dtype(x, path) for x in attribute.tensors]
    if kind == Kind.STRING:
        return [x.decode(errors="replace") for x in _either(attribute, "s", "strings")]
    if kind == Kind.FLOAT:
        return _either(attribute, "f", "floats")
    if kind == Kind.DOUBLE:
        return _either(attribute, "d", "doubles")
    if kind in DTYPES and DTYPES[kind].kind in "biu":
        return [bool(x) if kind == Kind.BOOL else x for x in _either(attribute, "i", "ints")]
    return []


def _either(attribute: Any, one: str, several: str) -> list[Any]:
    return [getattr(attribute, one)] if attribute.HasField(one) else [*getattr(attribute, several)]


def _tensor_or_dtype(tensor: Any, path: Path) -> Any:
    if tensor.data_type not in DTYPES:
        return Unreadable(kind_name(tensor.data_type))
    if tensor.HasField("raw_data"):
        return array_of(tensor, path, "a constant")
    return _from_numpy(DTYPES[tensor.data_type])


def declared_by(attribute: Any) -> Any:
    """What a node's "shape" says of its result: a tensor's type, a tuple of such, or None."""
    if attribute.type in (Kind.TUPLE, Kind.LIST):
        return tuple(map(declared_by, attribute.values))
    if attribute.type != Kind.TENSORS or not attribute.tensors:
        return None
    tensor = attribute.tensors[0]
    dtype = DTYPES.get(tensor.data_type)
    return None if dtype is None else Declared(tuple(tensor.dims), dtype)


def leaves_of(value: Any) -> list[Any]:
    return [y for x in value for y in leaves_of(x)] if type(value) is tuple else [value]
