"""MindSpore's `.ckpt` format: a protobuf message whose field 1 repeats an entry.

A large tensor is several entries of one name. After the message may come "crc_num" and a CRC-32 of
the message, in ten bytes.
"""

import contextlib
import itertools
import json
import math
import mmap
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from sporec import _protobuf
from sporec._parallel.slices import Placement
from sporec.common.dtype import _BY_NUMPY, _from_numpy
from sporec_dialects import TensorType
from sporec_dialects.mesh import check_layout
from sporec_dialects.tensors import MAX_RANK, Array, Ints
from sporec_runtime import _json

# `continues` is our own field, which MindSpore skips. Nothing else shows a cut between entries.
# So is `placement`, which says in JSON what slice of a parameter a rank has saved, and so is
# `has_checksum`, without which a file that has lost its end would pass for one that had none.
_SCHEMA = """
name: "sporec_checkpoint.proto"
message_type {
  name: "Entry"
  field { number: 1 name: "name" type: TYPE_STRING label: LABEL_REQUIRED }
  field { number: 2 name: "tensor" type: TYPE_MESSAGE type_name: "Tensor" label: LABEL_REQUIRED }
  field { number: 1000 name: "continues" type: TYPE_BOOL }
  field { number: 1001 name: "placement" type: TYPE_STRING }
  field { number: 1002 name: "has_checksum" type: TYPE_BOOL }
}
"""
_SLICE_BYTES = 32 << 20
_CHECKSUM_MARK, _CHECKSUM_BYTES = b"crc_num", 10
_DTYPES = {str(type_): dtype for dtype, type_ in _BY_NUMPY.items()}


class Stored(NamedTuple):
    """A tensor that stays in the file until it is read."""

    type: TensorType
    placement: Placement | None
    read: Callable[[], Array]


def write(
    path: Path,
    values: Mapping[str, Array | str],
    with_checksum: bool,
    placements: Mapping[str, Placement] = MappingProxyType({}),
) -> None:
    slices = [fields for item in values.items() for fields in _slices(*item)]
    checksum = 0
    with path.open("wb") as file:
        for count, (name, shape, dtype, data) in enumerate(slices, 1):
            tensor = {"shape": shape, "dtype": dtype, "data": data.tobytes()}
            continues = count < len(slices) or None
            placement = json.dumps(placements[name]) if name in placements else None
            entry = _protobuf.encoded(
                _SCHEMA,
                name=name,
                tensor=tensor,
                continues=continues,
                placement=placement,
                has_checksum=with_checksum or None,
            )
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


def _end_of_entries(data: mmap.mmap) -> int:
    """Verifies the checksum that follows them, if there is one."""
    end = len(data) - len(_CHECKSUM_MARK) - _CHECKSUM_BYTES
    if end < 0 or data[end:-_CHECKSUM_BYTES] != _CHECKSUM_MARK:
        return len(data)
    if zlib.crc32(memoryview(data)[:end]) != int.from_bytes(data[-_CHECKSUM_BYTES:]):
        raise ValueError("its checksum does not match")
    return end


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _values(data: mmap.mmap, end: int) -> Iterator[tuple[str, Array | str, Placement | None]]:
    for name, entries in itertools.groupby(_entries(data, end), lambda entry: entry.name):
        first = next(entries)
        value = _joined(name, itertools.chain([first], entries))  # noqa: B031
        yield name, value, _placement(name, first.placement, np.shape(value))


def _placement(name: str, text: str, shape: Ints) -> Placement | None:
    if not text:
        return None
    with contextlib.suppress(ValueError):
        found: Placement = _json.typed(Placement, _json.parsed(text), "the slice")
        check_layout(found.mesh, found.shape, found.layout)
        if found.slice_shape == shape and found.rank < found.devices:
            return found
    raise ValueError(f"it is damaged where it says which slice {name!r} is")


def read(path: Path) -> tuple[dict[str, Array | str], bool, dict[str, Placement]]:
    """The values, whether a checksum vouched for them, and what slices they are.

    Raises ValueError with the cause.
    """
    with _mapped(path) as data:
        found = list(_values(data, end := _end_of_entries(data)))
        placements = {name: placement for name, _, placement in found if placement}
        return {name: value for name, value, _ in found}, end < len(data), placements


def index(path: Path) -> dict[str, Stored | str]:
    """Checks the file, with one tensor at a time in memory."""
    data = _mapped(path)
    end, starts, start = _end_of_entries(data), dict[str, int](), 0
    for entry in _entries(data, end):
        starts.setdefault(entry.name, start)
        start = data.tell()

    def value(name: str) -> tuple[str, Any, Placement | None]:
        data.seek(starts[name])
        return next(_values(data, end))

    def stored(name: str, x: Array | str, placement: Placement | None) -> Stored | str:
        if isinstance(x, str):
            return x
        return Stored(TensorType(x.shape, x.dtype), placement, lambda: value(name)[1])

    return {name: stored(*value(name)) for name in starts}


def _entries(data: Any, end: int) -> Iterator[Any]:
    entry = None
    for entry in _protobuf.entries(_SCHEMA, data, end):
        if not isinstance(entry.name, str):  # protobuf gives the bytes of what is not UTF-8
            raise ValueError(f"it is damaged at the name {entry.name!r}")
        if entry.has_checksum and end == len(data):
            raise ValueError("it has lost its checksum: it is cut short, or damaged")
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
    if len(shape) > MAX_RANK:
        raise ValueError(f"{name!r} has {len(shape)} dimensions, not at most {MAX_RANK}")
    if shape == (0,) and data:  # how MindSpore once wrote a scalar
        shape = ()
    if min(shape, default=0) < 0 or len(data) != math.prod(shape) * _DTYPES[dtype].itemsize:
        raise ValueError(f"{name!r} has {len(data)} bytes, which do not make {dtype} of {shape}")
    return np.frombuffer(data, _DTYPES[dtype]).reshape(shape)
