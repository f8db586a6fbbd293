"""The outer layer of a `.spx` file: JSON and aligned blobs, versioned and checksummed."""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec_runtime import _files, _json
from sporec_runtime._machine import native
from sporec_runtime.plan import ALIGNMENT

_MAGIC = b"\x89SPX\r\n\x1a\n"  # a transfer as text would change it
CPU_VERSION = 2  # version 1 had only launches and copies, and is read as it stands
# Each is only for the files that need it, so that older runtimes still read the others.
GPU_VERSION = 3
ASCEND_VERSION = 4
PREPARED_VERSION = 5
_HEADER = struct.Struct("<8sIQQ")  # magic, version, the file's size, the metadata's size
_CHECKSUM = struct.Struct("<I")


class _Reference(NamedTuple):
    offset: int
    size: int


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
        _json.check_depth(text := json.dumps(metadata, separators=(",", ":")))

        def write_to(partial: Path) -> None:
            with partial.open("wb") as file:
                file.writelines(self._chunks(text.encode()))

        _files.replace(path, write_to)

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
    """A file's contents as they were when it was opened. Raises ValueError with the cause."""

    def __init__(self, path: Path) -> None:
        with path.open("rb", buffering=0) as file:
            self.contents: Any = native().Container(file.fileno())
        self._blobs = np.frombuffer(self.contents, np.uint8)

    def metadata(self) -> Any:
        return _json.parsed(self.contents.metadata())

    def blob(self, reference: Any) -> np.ndarray:
        """The blob's bytes: not copied, and to be written only if the contents are not mapped."""
        offset, size = _json.typed(_Reference, reference, "a blob")
        if offset + size > len(self._blobs) or _padding(offset):
            raise ValueError(f"no blob lies at {reference}")
        return self._blobs[offset : offset + size]
