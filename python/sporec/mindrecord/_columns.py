"""A MindRecord row as bytes: its scalars are a MessagePack map, and the rest is a blob."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sporec._extras import library
from sporec_dialects.tensors import Array

_NUMBERS = ("int32", "int64", "float32", "float64")
_INTEGERS = {"int32": range(-(2**31), 2**31), "int64": range(-(2**63), 2**63)}
_NO_BLOB = bytes(4)  # what a schema of scalars alone has in its place
# A byte holds the widths of four integers, as powers of two, with the first in its top bits.
_WIDTHS = 1 << ((np.arange(256)[:, None] >> np.array([6, 4, 2, 0])) & 3)


def _packed(integers: Array) -> bytes:
    """Their count, their widths, and each in the fewest of 1, 2, 4 and 8 bytes."""
    wide = integers.astype("<i8").ravel()
    powers = np.sum([wide != wide.astype(narrow) for narrow in ("i1", "i2", "i4")], axis=0)
    widths = np.packbits(np.stack([powers >> 1, powers & 1], axis=1))
    body = wide.view(np.uint8).reshape(-1, 8)[np.arange(8) < (1 << powers)[:, None]]
    return len(wide).to_bytes(4, "big") + widths.tobytes() + body.tobytes()


def _unpacked(data: bytes) -> Array:
    count = int.from_bytes(data[:4], "big")
    start = 4 + (count + 3) // 4
    widths = _WIDTHS.take(np.frombuffer(data[4:start], np.uint8), axis=0).ravel()[:count]
    ends, body = widths.cumsum(), data[start:]
    if len(data) < start or len(body) != (ends[-1] if count else 0):
        raise ValueError(f"{len(data)} bytes are not {count} packed integers")
    # The eight bytes that end with an integer have its sign on top, which the shift extends.
    windows = np.ndarray(len(body) + 1, "<i8", bytes(8) + body, strides=(1,))
    return windows[ends] >> (64 - 8 * widths)


def _numbers(value: Any, kind: str) -> Array:
    array, is_integer = np.asarray(value), kind.startswith("int")
    if array.size and array.dtype.kind not in ("biu" if is_integer else "biuf"):
        raise ValueError(f"{value!r:.40} is not of {kind}")
    with np.errstate(over="ignore"):
        cast = array.astype(kind)
    if (cast != array if is_integer else np.isinf(cast) != np.isinf(array)).any():
        raise ValueError(f"{value!r:.40} is outside the range of {kind}")
    return cast


def _is_scalar(value: Any, kind: str) -> bool:
    if kind in _INTEGERS:
        return isinstance(value, int) and int(value) in _INTEGERS[kind]
    return isinstance(value, str if kind == "string" else (int, float))


def _check_column(name: Any, column: Any) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w+", name, re.ASCII)):
        raise ValueError(f"a column's name is of ASCII letters, digits and '_', got {name!r}")
    if not isinstance(column, Mapping) or set(column) - {"shape"} != {"type"}:
        raise ValueError(f"column '{name}' needs a 'type' and may have a 'shape', got {column!r}")
    kinds = _NUMBERS if "shape" in column else (*_NUMBERS, "string", "bytes")
    if column["type"] not in kinds:
        raise ValueError(f"the type of '{name}' must be one of {kinds}, got {column['type']!r}")
    shape = column.get("shape", [])
    is_shape = isinstance(shape, list) and all(type(n) is int and n >= -1 for n in shape)
    if not is_shape or shape.count(-1) > 1:
        raise ValueError(f"the shape of '{name}' must list sizes and at most one -1, got {shape!r}")


class Columns:
    """A schema: for each name, in sorted order, a "type" and for an array a "shape"."""

    def __init__(self, schema: Mapping[str, Mapping[str, Any]]) -> None:
        if not (isinstance(schema, Mapping) and schema):
            raise ValueError(f"a schema is a dict of one or more columns, got {schema!r:.60}")
        for name, column in schema.items():
            _check_column(name, column)
        self.schema = {name: dict(schema[name]) for name in sorted(schema)}
        self.blobs = [n for n, c in self.schema.items() if "shape" in c or c["type"] == "bytes"]
        self.scalars = [name for name in self.schema if name not in self.blobs]

    def checked(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row as a reader would give it. Keys outside the schema are left out."""
        values = {}
        for name, column in self.schema.items():
            if name not in row:
                raise ValueError(f"it has no '{name}'")
            try:
                values[name] = self._checked(row[name], column["type"], column.get("shape"))
            except ValueError as error:
                raise ValueError(f"in '{name}', {error}") from None
        return values

    @staticmethod
    def _checked(value: Any, kind: str, shape: list[int] | None) -> Any:
        if kind == "string" and isinstance(value, str):
            return str(value)
        if kind == "bytes" and isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        if kind not in _NUMBERS:
            raise ValueError(f"{value!r:.40} is not of type {kind}")
        numbers = _numbers(value, kind)
        if shape is not None:
            return numbers.reshape(shape)
        if numbers.ndim:
            raise ValueError(f"an array of shape {numbers.shape} needs a 'shape' in the schema")
        return float(value) if kind.startswith("float") else int(value)

    def encode(self, row: Mapping[str, Any]) -> tuple[bytes, bytes]:
        """The scalars and the blob of a row that has been checked."""
        parts = [row[name] for name in self.blobs]
        for place, part in enumerate(parts):
            if isinstance(part, np.ndarray):
                parts[place] = _packed(part) if part.dtype.kind == "i" else part.tobytes()
        if len(parts) > 1:
            parts = [piece for part in parts for piece in (len(part).to_bytes(8, "big"), part)]
        scalars = library("msgpack").packb({name: row[name] for name in self.scalars})
        return scalars, b"".join(parts) if parts else _NO_BLOB

    def decode_scalars(self, data: bytes, names: Sequence[str]) -> dict[str, Any]:
        scalars = library("msgpack").unpackb(data)
        if not isinstance(scalars, dict):
            raise ValueError("a row's scalars are no map")
        values = {name: scalars.get(name) for name in self.scalars if name in names}
        for name, value in values.items():
            if not _is_scalar(value, kind := self.schema[name]["type"]):
                raise ValueError(f"a row has {value!r:.40} for '{name}', which is of {kind}")
        return values

    def decode_blob(self, data: bytes, names: Sequence[str]) -> dict[str, Any]:
        parts = zip(self.blobs, _parts(data) if len(self.blobs) > 1 else [data], strict=True)
        return {
            name: self._decoded(self.schema[name], part) for name, part in parts if name in names
        }

    @staticmethod
    def _decoded(column: Mapping[str, Any], data: bytes) -> Any:
        if (kind := column["type"]) == "bytes":
            return data
        numbers = _unpacked(data) if kind.startswith("int") else np.frombuffer(data, kind)
        return numbers.astype(kind).reshape(column["shape"])


def _parts(blob: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(blob):
        start = end + 8
        if (end := start + int.from_bytes(blob[end:start], "big")) > len(blob):
            raise ValueError("a column runs past the end of its row")
        yield blob[start:end]
