"""The file that `Print` appends to: MindSpore's `Print` message, in protobuf's wire format.

Field 1 repeats a value, which holds a text (1) or a tensor (2). A tensor has its sizes (1), the
name of its dtype (2) and its bytes (3). Messages that follow each other read as one.
"""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec._sites import current_site
from sporec.common.dtype import _BY_NUMPY, _from_numpy
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array
from sporec_runtime import host

_NUMBER, _BYTES = 0, 2  # wire types
_DTYPES = {str(type_).lower(): dtype for dtype, type_ in _BY_NUMPY.items()}


def append(payload: str, arrays: list[Array]) -> Sequence[Array]:
    """A host function like "print", for one text or one tensor."""
    fields = json.loads(payload)
    if fields["is_tensor"]:
        array = arrays[1]
        sizes = b"".join(_varint(1 << 3 | _NUMBER) + _varint(size) for size in array.shape)
        name = str(_from_numpy(array.dtype)).encode()
        value = _field(2, sizes + _field(2, name) + _field(3, array.tobytes()))
    else:
        value = _field(1, host.text_of(fields, arrays[1:]).encode())
    with Path(fields["path"]).open("ab") as file:
        file.write(_field(1, value))
    return arrays[:1]


def parse_print(print_file_name: str | os.PathLike[str]) -> list[str | Tensor]:
    """The strings and tensors that `Print` wrote to the context's `print_file_path`."""
    data = Path(print_file_name).read_bytes()
    try:
        return [
            str(content, "utf-8") if number == 1 else _tensor(content)
            for _, value in _fields(memoryview(data))
            for number, content in _fields(value)
        ]
    except (ValueError, TypeError, KeyError, IndexError):
        raise ValueError(
            f"{current_site('parse_print')} cannot read {print_file_name}: "
            "it is cut short, or Print did not write it"
        ) from None


def _tensor(data: memoryview) -> Tensor:
    fields = list(_fields(data))
    shape = [size for number, size in fields if number == 1]
    dtype = _DTYPES[str(dict(fields)[2], "utf-8").lower()]
    array = np.frombuffer(dict(fields)[3], dtype)
    # MindSpore gives a scalar the one size 0.
    return Tensor(array.reshape(() if shape == [0] and array.size == 1 else shape))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(len(content)) + content


def _read_varint(data: memoryview) -> tuple[int, memoryview]:
    number = 0
    for at in range(10):
        number |= (data[at] & 127) << 7 * at
        if data[at] < 128:
            return number, data[at + 1 :]
    raise ValueError("a number is too long")


def _fields(data: memoryview) -> Iterator[tuple[int, Any]]:
    while len(data):
        tag, data = _read_varint(data)
        number, data = _read_varint(data)
        if tag & 7 == _NUMBER:
            yield tag >> 3, number
        elif tag & 7 == _BYTES and number <= len(data):
            yield tag >> 3, data[:number]
            data = data[number:]
        else:
            raise ValueError("a field is malformed")
