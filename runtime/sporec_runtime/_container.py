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
_DEVICE_STARTS = [_MAGIC + x.to_bytes(4, "little") for x in (GPU_VERSION, ASCEND_VERSION)]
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
        self.contents: Any
        with path.open("rb", buffering=0) as file:
            if file.read(len(_DEVICE_STARTS[0])) in _DEVICE_STARTS:
                file.seek(0)
                self.contents = _DeviceContents(np.fromfile(file, np.uint8))
                self._blobs = self.contents.blobs
            else:
                self.contents = native().Container(file.fileno())
                self._blobs = np.frombuffer(self.contents, np.uint8)

    def metadata(self) -> Any:
        return _json.parsed(self.contents.metadata())

    def blob(self, reference: Any) -> np.ndarray:
        """The blob's bytes: not copied, and to be written only if the contents are not mapped."""
        offset, size = _json.typed(_Reference, reference, "a blob")
        if offset + size > len(self._blobs) or _padding(offset):
            raise ValueError(f"no blob lies at {reference}")
        return self._blobs[offset : offset + size]


class _DeviceContents:
    """Stands in for the native container, which a card does without. Its weights are uploaded."""

    def __init__(self, data: np.ndarray) -> None:
        if len(data) < _HEADER.size:
            raise ValueError("the file is truncated within its header")
        _, _, size, metadata_size = _HEADER.unpack_from(data.data)
        if size != len(data):
            cause = "truncated" if len(data) < size else "damaged"
            raise ValueError(f"the file is {cause}: it has {len(data)} bytes, not {size}")
        body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
        if _CHECKSUM.pack(zlib.crc32(body.data)) != checksum.tobytes():
            raise ValueError("the file is damaged: its checksum does not match")
        end = _HEADER.size + metadata_size
        self._metadata, self.blobs = body[_HEADER.size : end], body[end + _padding(end) :]

    def metadata(self) -> bytes:
        return self._metadata.tobytes()

    def is_mapped(self) -> bool:
        return False

    def require_intact(self) -> None:
        """A copy always is."""
