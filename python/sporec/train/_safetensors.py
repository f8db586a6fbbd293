"""The `.safetensors` format, with MindSpore's checksum in its metadata."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sporec.common.dtype import _from_numpy
from sporec_dialects.tensors import Array


def write(path: Path, values: Mapping[str, Any], with_checksum: bool) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: np.asarray(value, order="C") for name, value in values.items()}
    metadata = {"format": "ms"} | ({"crc_num": _checksum(arrays)} if with_checksum else {})
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None


def read(path: Path) -> tuple[dict[str, Array], bool]:
    """The values, and whether a checksum vouched for them. Raises ValueError with the cause."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
            recorded = (file.metadata() or {}).get("crc_num")
        for array in arrays.values():
            _from_numpy(array.dtype)
    except (SafetensorError, TypeError, AttributeError) as error:  # numpy may lack the dtype
        raise ValueError(str(error)) from None
    if recorded is not None and recorded != _checksum(arrays):
        raise ValueError("its checksum does not match")
    return arrays, recorded is not None


def _checksum(arrays: Mapping[str, Array]) -> str:
    checksum = 0
    for name, array in sorted(arrays.items()):
        # MindSpore sums `bytes(array)`, which for an integer scalar is that many zeros.
        is_count = not array.ndim and array.dtype.kind in "iu" and 0 <= int(array) < 1 << 30
        data = bytes(int(array)) if is_count else array.reshape(-1).view(np.uint8).data
        checksum = zlib.crc32(data, zlib.crc32(name.encode(), checksum))
    return str(checksum)
