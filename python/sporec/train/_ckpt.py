"""MindSpore's `.ckpt` format: a protobuf message whose field 1 repeats an entry.

A large tensor is several entries of one name. After the message may come "crc_num" and a CRC-32 of
the message, in ten bytes.
"""

import itertools
import math
import mmap
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sporec import _protobuf
from sporec.common.dtype import _BY_NUMPY, _from_numpy
from sporec_dialects.tensors import Array

# `continues` is our own field, which MindSpore skips. Nothing else shows a cut between entries.
_SCHEMA = """
name: "sporec_checkpoint.proto"
message_type {
  name: "Entry"
  field { number: 1 name: "name" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 2 name: "tensor" type: TYPE_MESSAGE type_name: "Tensor" label: LABEL_REQUIRED }
  field { number: 1000 name: "continues" type: TYPE_BOOL }
}
"""
_SLICE_BYTES = 32 << 20
_CHECKSUM_MARK, _CHECKSUM_BYTES = b"crc_num", 10
_DTYPES = {str(type_): dtype for dtype, type_ in _BY_NUMPY.items()}


def write(path: Path, values: Mapping[str, Array | str], with_checksum: bool) -> None:
    slices = [fields for item in values.items() for fields in _slices(*item)]
    checksum = 0
    with path.open("wb") as file:
        for count, (name, shape, dtype, data) in enumerate(slices, 1):
            tensor = {"shape": shape, "dtype": dtype, "data": data.tobytes()}
            continues = count < len(slices) or None
            entry = _protobuf.encoded(_SCHEMA, name=name, tensor=tensor, continues=continues)
            file.write(entry)
            if with_checksum:
                checksum = zlib.crc32(entry, checksum)
        if with_checksum:
            file.write(_CHECKSUM_MARK + checksum.to_bytes(_CHECKSUM_BYTES))


def _slices(name: str, value: Array | str) -> Iterator[tuple[str, tuple[int, ...], str, Array]]:
    shape = (0,) if isinstance(value, str) else value.shape
    dtype = "str" if isinstance(value, str) else str(_from_numpy(value.dtype))
    data = np.ravel(value).view(np.uint8)
    for start in range(0, max(data.size, 1), _SLICE_BYTES):
        yield name, shape, dtype, data[start : start + _SLICE_BYTES]


def read(path: Path) -> tuple[dict[str, Array | str], bool]:
    """The values, and whether a checksum vouched for them. Raises ValueError with the cause."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data) - len(_CHECKSUM_MARK) - _CHECKSUM_BYTES
        if end < 0 or data[end:-_CHECKSUM_BYTES] != _CHECKSUM_MARK:
            end = len(data)
        elif zlib.crc32(memoryview(data)[:end]) != int.from_bytes(data[-_CHECKSUM_BYTES:]):
            raise ValueError("its checksum does not match")
        values = {
            name: _joined(name, slices)
            for name, slices in itertools.groupby(_entries(data, end), lambda entry: entry.name)
        }
        return values, end < len(data)


def _entries(data: Any, end: int) -> Iterator[Any]:
    entry = None
    for entry in _protobuf.entries(_SCHEMA, data, end):
        if not isinstance(entry.name, str):  # protobuf gives the bytes of what is not UTF-8
            raise ValueError(f"it is damaged at the name {entry.name!r}")
        yield entry
    if entry and entry.continues:
        raise ValueError(f"it is cut short after {entry.name!r}")


def _joined(name: str, slices: Iterator[Any]) -> Array | str:
    data = bytearray()
    for entry in slices:
        data += entry.tensor.data
    shape, dtype = tuple(entry.tensor.shape), entry.tensor.dtype
    if dtype == "str":
        return data.decode("utf-32-le").rstrip("\0")
    if dtype not in _DTYPES:
        raise ValueError(f"{name!r} has the unsupported dtype {dtype!r}")
    if shape == (0,) and data:  # how MindSpore once wrote a scalar
        shape = ()
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * _DTYPES[dtype].itemsize:
        raise ValueError(f"{name!r} has {len(data)} bytes, which do not make {dtype} of {shape}")
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
