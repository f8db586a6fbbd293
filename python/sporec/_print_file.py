"""The file that `Print` appends to, in MindSpore's format: an entry for each text or tensor."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec import _protobuf
from sporec._sites import current_site
from sporec.common.dtype import _BY_NUMPY, _from_numpy
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array
from sporec_runtime import host

_SCHEMA = """
name: "sporec_print.proto"
message_type {
  name: "Entry"
  field { number: 1 name: "text" type: TYPE_BYTES }
  field { number: 2 name: "tensor" type: TYPE_MESSAGE type_name: "Tensor" }
}
"""
_DTYPES = {str(type_).lower(): dtype for dtype, type_ in _BY_NUMPY.items()}


def append(payload: str, arrays: list[Array]) -> Sequence[Array]:
    """A host function like "print", for one text or one tensor."""
    fields = json.loads(payload)
    if fields["is_tensor"]:
        x = arrays[1]
        tensor = {"shape": x.shape, "dtype": str(_from_numpy(x.dtype)), "data": x.tobytes()}
        entry = _protobuf.encoded(_SCHEMA, tensor=tensor)
    else:
        entry = _protobuf.encoded(_SCHEMA, text=host.text_of(fields, arrays[1:]).encode())
    with Path(fields["path"]).open("ab") as file:
        file.write(entry)
    return arrays[:1]


def parse_print(print_file_name: str | os.PathLike[str]) -> list[str | Tensor]:
    """The strings and tensors that `Print` wrote to the context's `print_file_path`."""
    data = Path(print_file_name).read_bytes()
    try:
        return [
            entry.text.decode() if entry.HasField("text") else _tensor(entry.tensor)
            for entry in _protobuf.entries(_SCHEMA, io.BytesIO(data), len(data))
        ]
    except (ValueError, KeyError):
        raise ValueError(
            f"{current_site('parse_print')} cannot read {print_file_name}: "
            "it is cut short, or Print did not write it"
        ) from None


def _tensor(saved: Any) -> Tensor:
    array, shape = np.frombuffer(saved.data, _DTYPES[saved.dtype.lower()]), tuple(saved.shape)
    # MindSpore gives a scalar the one size 0.
    return Tensor(array.reshape(() if shape == (0,) and array.size == 1 else shape))
