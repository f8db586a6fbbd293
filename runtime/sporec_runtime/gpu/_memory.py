"""A device's memory: blocks that are kept for reuse, and the pinned way to and from them."""

import ctypes
import gc
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sporec_runtime.gpu._driver import Driver

_SMALLEST, _COARSEST = 512, 2 << 20  # steps between the sizes of blocks
_STAGES, _STAGE_BYTES = 4, 8 << 20

_limit = math.inf


def limit_memory(size: int | None) -> None:
    """The most bytes that this process may hold on a device, beside its code."""
    global _limit  # noqa: PLW0603
    _limit = math.inf if size is None else size


def _text(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 10) // 10, 3)
    return f"{size / 1024**power:.1f} {' KMG'[power]}B"


class Allocator:
    """All work is in one stream, so a block may be reused before its last reader has run."""

    def __init__(self, driver: Driver, give_up_spares: Callable[[], None]) -> None:
        self._driver, self._give_up_spares, self.held_bytes = driver, give_up_spares, 0
        self._idle: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> tuple[int, list[int]]:
        """An address, and the list to append it to when done, which any thread may do."""
        step = min(max(1 << size.bit_length() >> 4, _SMALLEST), _COARSEST)
        size = max(size + -size % step, _SMALLEST)
        idle = self._idle[size]
        if idle and self.held_bytes <= _limit:
            self._driver.discard(address := idle.pop(), size)
            return address, idle
        try:
            return self._new(size), idle
        except MemoryError:
            self._give_up_spares()
            gc.collect()
            self.release_idle()
        return self._new(size), idle

    def _new(self, size: int) -> int:
        if self.held_bytes + size > _limit:
            cause = f"max_device_memory is {_text(_limit)}: raise it, or"
        else:
            try:
                address = self._driver.allocate(min(size, 1 << 62))
            except MemoryError:
                cause = f"{self._driver.name} has no more: free some, or"
            else:
                self.held_bytes += size
                return address
        raise MemoryError(
            f"the GPU needs {_text(size)} beside the {_text(self.held_bytes)} in use, but {cause} "
            "use a smaller batch"
        )

    def release_idle(self) -> None:
        self._driver.wait()
        for size, idle in self._idle.items():
            while idle:
                self._driver.free(idle.pop())
                self.held_bytes -= size


class Staging:
    """A ring of pinned memory, through which an upload need not wait for the device."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._start = driver, driver.allocate_pinned(_STAGES * _STAGE_BYTES)
        self._last_uses: list[Any] = [None] * _STAGES
        self._stage = self._used = 0

    def _take(self, size: int) -> int:
        if self._used + size > _STAGE_BYTES:
            self._last_uses[self._stage] = self._driver.record()
            following = (self._stage + 1) % _STAGES
            if event := self._last_uses[following]:
                self._driver.wait_for(event)
            self._stage, self._used = following, 0
        address = self._start + self._stage * _STAGE_BYTES + self._used
        self._used += size + -size % 64
        return address

    def upload(self, destination: int, source: int, size: int) -> None:
        for done in range(0, size, _STAGE_BYTES):
            pinned = self._take(part := min(size - done, _STAGE_BYTES))
            ctypes.memmove(pinned, source + done, part)
            self._driver.upload(destination + done, pinned, part)

    def download(self, destination: int, source: int, size: int) -> None:
        for done in range(0, size, _STAGE_BYTES):
            pinned = self._take(part := min(size - done, _STAGE_BYTES))
            self._driver.download(pinned, source + done, part)
            self._driver.wait()
            ctypes.memmove(destination + done, pinned, part)
