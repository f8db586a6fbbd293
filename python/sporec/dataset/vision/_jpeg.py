"""Decodes a JPEG only as far down as a crop reaches, by lowering the height in its header."""

import struct
from typing import NamedTuple, Self

from sporec.dataset._pixels import decoded
from sporec_dialects.tensors import Array

_START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN = 0xFFC0, 0xFFDA
# After these, more markers may follow the scan: restarts, or a second picture's. libjpeg would
# report the rows that it skips on its way to one as damage.
_RESTART_INTERVAL, _APP2 = 0xFFDD, 0xFFE2
_MARGIN = 8  # rows, since halved colour is interpolated from below too


class Jpeg(NamedTuple):
    """A baseline one, which has all its channels in one scan and is not cut short."""

    data: bytes
    height_at: int
    size: tuple[int, int]

    @classmethod
    def of(cls, data: bytes) -> Self | None:
        """None for every other file."""
        if not (data.startswith(_START) and data.endswith(_END)):
            return None
        found, channels, place = None, 0, len(_START)
        while place + 10 <= len(data):
            marker, length, first = struct.unpack_from(">HHB", data, place)
            if marker == _SCAN:
                return found if first == channels else None
            if marker in (_RESTART_INTERVAL, _APP2) or not _BASELINE_FRAME <= marker < 0xFFFF:
                break
            if marker == _BASELINE_FRAME:
                height, width, channels = struct.unpack_from(">HHB", data, place + 5)
                found = cls(data, place + 5, (height, width)) if height and width else None
            place += 2 + length
        return None

    def top(self, rows: int) -> Array:
        """At least that many rows."""
        height, place = min(rows + _MARGIN, self.size[0]).to_bytes(2), self.height_at
        # Zeros replace the end's marker for the same reason, and the decoder reads ahead into them.
        parts = self.data[:place], height, self.data[place + 2 : -len(_END)], bytes(16)
        return decoded(b"".join(parts))
