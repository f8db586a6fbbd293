"""Saving a protobuf model, with its tensors in a second file if they are too large for one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sporec_dialects.tensors import Array
from sporec_runtime import _files

LARGEST = 2**31 - 2**24  # bytes in a message, less room for the tensors' lengths
_SMALL = 1024  # bytes, below which a tensor stays in the model, for readers that infer shapes
_ALIGNMENT = 4096

Stored = tuple[Any, Array]
"""A message that has a field `raw_data`, and the array for that."""


def save(
    model: Any,
    tensors: Sequence[Stored],
    path: Path,
    refer: Callable[[Any, str, int, int], None],
    header: bytes = b"",
) -> None:
    """`refer` gives a tensor the name of the second file, an offset and a length."""
    is_split = model.ByteSize() + sum(array.nbytes for _, array in tensors) > LARGEST
    data_path, apart, end = path.with_name(f"{path.name}.data"), [], len(header)
    for proto, array in tensors:
        if is_split and array.nbytes >= _SMALL:
            offset = -(-end // _ALIGNMENT) * _ALIGNMENT
            refer(proto, data_path.name, offset, array.nbytes)
            apart.append((offset, array))
            end = offset + array.nbytes
        else:
            proto.raw_data = array.tobytes()

    def write_data(partial: Path) -> None:
        with partial.open("wb") as file:
            file.write(header)
            for offset, array in apart:
                file.seek(offset)
                file.write(np.ascontiguousarray(array).view(np.uint8).data)

    def write_both(partial: Path) -> None:
        """Neither file is replaced until both are written."""
        partial.write_bytes(model.SerializeToString())
        if apart:
            _files.replace(data_path, write_data)

    _files.replace(path, write_both)
