"""The outer layer of a `.spx` file: JSON and aligned blobs, versioned and checksummed."""

import json
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sporec_runtime.plan import ALIGNMENT

_MAGIC = b"\x89SPX\r\n\x1a\n"  # a transfer as text would change it
CPU_VERSION = 2  # version 1 had only launches and copies, and is read as it stands
# Each is only for the plans of that device, so that older runtimes still read the others.
GPU_VERSION = 3
ASCEND_VERSION = _VERSION = 4
_HEADER = struct.Struct("<8sIQQ")  # magic, version, the file's size, the metadata's size
_CHECKSUM = struct.Struct("<I")


def _padding(size: int) -> int:
    return -size % ALIGNMENT


class Writer:
    def __init__(self, version: int = CPU_VERSION) -> None:
        self._version = version
        self._blobs: list[bytes | memoryview] = []
        self._size = 0

    def add(self, blob: bytes | memoryview) -> list[int]:
        """Returns the reference to `blob` that the metadata should hold."""
        reference = [self._size, len(blob)]
        self._blobs += [blob, bytes(_padding(len(blob)))]
        self._size += len(blob) + _padding(len(blob))
        return reference

    def write(self, path: Path, metadata: object) -> None:
        """Replaces `path` at once, or not at all."""
        chunks = list(self._chunks(json.dumps(metadata, separators=(",", ":")).encode()))
        partial = path.parent / f".{os.urandom(8).hex()}.partial"
        try:
            with partial.open("xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            if partial.exists():
                partial.unlink()

    def _chunks(self, metadata: bytes) -> Iterator[bytes | memoryview]:
        padded = metadata + bytes(_padding(_HEADER.size + len(metadata)))
        size = _HEADER.size + len(padded) + self._size + _CHECKSUM.size
        checksum = 0
        header = _HEADER.pack(_MAGIC, self._version, size, len(metadata))
        for chunk in [header, padded, *self._blobs]:
            checksum = zlib.crc32(chunk, checksum)
            yield chunk
        yield _CHECKSUM.pack(checksum)


class Reader:
    """Reads a whole file into memory of its own. Raises ValueError with the cause."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            metadata_end = _HEADER.size + _check_header(file.read(_HEADER.size), size)
            contents = _aligned_bytes(size)
            file.seek(0)
            file.readinto(contents.data)
        body, checksum = contents[: -_CHECKSUM.size], contents[-_CHECKSUM.size :]
        if _CHECKSUM.pack(zlib.crc32(body.data)) != checksum.tobytes():
            raise ValueError("the file is damaged: its checksum does not match")
        self._metadata = body[_HEADER.size : metadata_end].tobytes()
        self._blobs = body[metadata_end + _padding(metadata_end) :]

    def metadata(self) -> Any:
        return json.loads(self._metadata)

    def blob(self, reference: list[int]) -> np.ndarray:
        """The blob's bytes: aligned, writable and not copied."""
        offset, size = reference
        if offset < 0 or size < 0 or offset + size > len(self._blobs) or _padding(offset):
            raise ValueError(f"no blob lies at {reference}")
        return self._blobs[offset : offset + size]


def _check_header(header: bytes, file_size: int) -> int:
    """Returns the size of the metadata."""
    if not header or not _MAGIC.startswith(header[: len(_MAGIC)]):
        raise ValueError("not a .spx file")
    if len(header) < _HEADER.size:
        raise ValueError("the file is truncated within its header")
    _, version, size, metadata_size = _HEADER.unpack(header)
    if not 1 <= version <= _VERSION:
        advice = "; it needs a newer sporec" if version > _VERSION else ""
        raise ValueError(
            f"the file has format version {version}, but this runtime reads 1 to {_VERSION}{advice}"
        )
    if size != file_size:
        cause = "truncated" if file_size < size else "damaged"
        raise ValueError(f"the file is {cause}: it has {file_size} bytes, not {size}")
    return metadata_size


def _aligned_bytes(size: int) -> np.ndarray:
    memory = np.empty(size + ALIGNMENT, np.uint8)
    start = _padding(memory.ctypes.data)
    return memory[start : start + size]
