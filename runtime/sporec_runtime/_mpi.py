"""The link between the processes that `mpiexec` started. When one fails, it ends them all."""

import atexit
import functools
import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sporec_runtime._notices import ENDED, NOTICE_BYTES
from sporec_runtime._transport import Channel, Transport

_LARGEST_MESSAGE = 1 << 30  # MPI counts in 32 bits
_SPIN, _NAP, _LONG_NAP, _PATIENCE = 0.02, 2e-4, 5e-3, 1.0  # seconds


class _World:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except ImportError as error:
            raise ImportError("several processes need MPI: pip install 'sporec[mpi]'") from error
        self._mpi, self._world = MPI, MPI.COMM_WORLD.Dup()  # apart from the program's own messages
        self.rank, self.size, self.is_awaited = self._world.rank, self._world.size, False
        self.hosts: list[str] = self._world.allgather(MPI.Get_processor_name())
        self._ended: set[int] = set()
        if self.size > 1:
            sys.excepthook = functools.partial(self._fail, sys.excepthook)
            atexit.register(self._end)

    def swap(
        self, channel: Channel, sends: Mapping[int, np.ndarray], receives: Mapping[int, np.ndarray]
    ) -> None:
        """MPI's own waits spin, which would starve a rank that shares the core, and miss Ctrl-C."""
        awaited = {rank: x for rank, x in receives.items() if rank not in self._ended}
        requests = [
            post(data[start : start + _LARGEST_MESSAGE], rank, channel)
            for post, arrays in ((self._world.Irecv, awaited), (self._world.Isend, sends))
            for rank, array in arrays.items()
            for data in [array.reshape(-1).view(np.uint8)]
            for start in range(0, data.size, _LARGEST_MESSAGE)
        ]
        began = time.monotonic()
        while not self._mpi.Request.Testall(requests):
            waited = time.monotonic() - began
            if waited < _SPIN and (channel != Channel.BACKGROUND or self.is_awaited):
                os.sched_yield()
            else:
                time.sleep(_NAP if waited < _PATIENCE else _LONG_NAP)
        for rank, notice in receives.items() if channel == Channel.NOTICES else ():
            if rank in self._ended or not notice.any():
                self._ended.add(rank)
                notice[...] = ENDED

    def _fail(self, report: Any, *error: Any) -> None:
        try:
            print(f"rank {self.rank} of {self.size} failed:", file=sys.stderr)
            report(*error)
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.2)  # mpiexec drops the output that it has not read when the job ends
        finally:
            self._mpi.COMM_WORLD.Abort(1)

    def _end(self) -> None:
        """Tells the others, in case one is waiting for this rank, and stays until they end too."""
        if self._mpi.Is_finalized():
            return
        sys.stdout.flush()
        sends = dict.fromkeys({*range(self.size)} - {self.rank}, ENDED)
        while left := {*range(self.size)} - {self.rank} - self._ended or sends.keys():
            self.swap(Channel.NOTICES, sends, {r: np.empty(NOTICE_BYTES, np.uint8) for r in left})
            sends = {}


@functools.cache
def _world() -> _World:
    return _World()


@functools.cache
def transport() -> Transport:
    """Joins the other processes on first use. Without `mpiexec`, this one is alone."""
    return Transport(_world())


def hosts() -> list[str]:
    """The name of each rank's machine."""
    return _world().hosts


def call(payload: str, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
    return transport()(payload, arrays)
