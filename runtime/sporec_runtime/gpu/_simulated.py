"""The simulator as a driver: its memory is the host's, and all work is done at once."""

import ctypes
import math
import os
import time
from collections.abc import Callable, Sequence

import numpy as np

from sporec_runtime._machine import host_features
from sporec_runtime.gpu._driver import Work
from sporec_runtime.plan import DeviceKernel

_ALIGNMENT = 256  # as on a card
_POISON = 0xFF  # NaN in every float


class _Function:
    def __init__(self, run: Callable[[Sequence[int]], None]) -> None:
        self.run = run


class _Graph:
    def __init__(self, works: Sequence[Work]) -> None:
        self._works = list(works)

    def change(self, position: int, work: Work) -> None:
        self._works[position] = work

    def replay(self) -> None:
        for work in self._works:
            _launch(work)


def _launch(work: Work) -> None:
    try:
        work.function.run(work.addresses)
    except RuntimeError as fault:
        fault.args = (f"{work.label} failed: {fault}",)
        raise


class Simulated:
    name = "the simulator"
    capability, shared_bytes, gflops = (9, 0), 227 << 10, math.nan
    dlpack_type = 12  # an unknown device, so that no library takes its memory for a card's
    stream = -1  # DLPack's word for none

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._blocks: dict[int, np.ndarray] = {}
        # Poisoning touches every page, so the system could only refuse by killing the process.
        self._room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2

    def check_host(self, features: Sequence[str]) -> None:
        if missing := ", ".join(sorted({*features} - host_features())):
            raise ValueError(f"the simulator's code needs CPU features that are lacking: {missing}")

    def allocate(self, size: int) -> int:
        if size + _ALIGNMENT > self._room:
            raise MemoryError
        block = np.full(size + _ALIGNMENT, _POISON, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % _ALIGNMENT
        self._blocks[address] = block
        self._room -= block.size
        return address

    def free(self, address: int) -> None:
        self._room += self._blocks.pop(address).size

    def discard(self, address: int, size: int) -> None:
        ctypes.memset(address, _POISON, size)

    def copy(self, destination: int, source: int, size: int) -> None:
        ctypes.memmove(destination, source, size)

    def upload(self, destination: int, pinned: int, size: int) -> None:
        self.copy(destination, pinned, size)

    def download(self, pinned: int, source: int, size: int) -> None:
        self.copy(pinned, source, size)

    def load(self, kernel: DeviceKernel) -> _Function:
        if not kernel.simulated:
            raise ValueError(
                "the program has no code for the simulator: compile it with SPOREC_SIMULATE=1 too"
            )
        from sporec_runtime import _simulator  # native code, which a card does not need

        return _Function(_simulator.load(kernel))

    def launch(self, work: Work) -> None:
        _launch(work)

    def graph(self, works: Sequence[Work]) -> _Graph:
        return _Graph(works)

    def record(self) -> int:
        return time.perf_counter_ns()

    def nanoseconds(self, start: int, end: int) -> int:
        return end - start

    def _do_nothing(self, *args: object, **kwargs: object) -> None:
        pass

    allocate_pinned = allocate
    enter = leave = wait = wait_for = wait_for_all_streams = hold_back = _do_nothing
