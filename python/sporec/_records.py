"""Files of records: naming several, and the framing of TFRecord and TensorBoard's event files.

A record is its length in 8 bytes, their checksum, the data, and the data's checksum.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

Files = str | Path | Sequence[str | Path]


def checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and shifted so that data may hold checksums itself."""
    import google_crc32c

    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return b"".join([length, checksum(length), data, checksum(data)])
