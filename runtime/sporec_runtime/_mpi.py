"""The link between the processes that `mpiexec` started. When one fails, it ends them all."""

import atexit
import functools
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from sporec_runtime._notices import ENDED, NOTICE_BYTES
from sporec_runtime._transport import Channel, Transport

_LARGEST_MESSAGE = 1 << 30  # MPI counts in 32 bits
_SPIN, _NAP, _LONG_NAP, _PATIENCE = 0.02, 2e-4, 5e-3, 1.0  # seconds
_PUSHES = len(Channel)  # a tag
_T = TypeVar("_T")

_role = "rank"  # among parameter servers and their workers, each kind is a world of its own


def _library() -> Any:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError("several processes need MPI: pip install 'sporec[mpi]'") from error
    return MPI


def _awaited(poll: Callable[[], _T], is_urgent: Callable[[], bool] = lambda: True) -> _T:
    """MPI's own waits spin, which would starve a rank that shares the core, and miss Ctrl-C."""
    began = time.monotonic()
    while not (found := poll()):
        waited = time.monotonic() - began
        if waited < _SPIN and is_urgent():
            os.sched_yield()
        else:
            time.sleep(_NAP if waited < _PATIENCE else _LONG_NAP)
    return found


class _World:
    def __init__(self) -> None:
        self._mpi = MPI = _library()
        self._world = MPI.COMM_WORLD.Split(_role == "server")  # apart from the program's messages
        self.rank, self.size, self.is_awaited = self._world.rank, self._world.size, False
        self.hosts: list[str] = self._world.allgather(MPI.Get_processor_name())
        self._ended: set[int] = set()
        self.pushes = 0  # a worker's count of them goes along with each of its notices
        self._early_counts: dict[int, int] = {}
        if MPI.COMM_WORLD.size > 1:
            sys.excepthook = functools.partial(self._fail, sys.excepthook)
            atexit.register(self._end)

    def swap(
        self, channel: Channel, sends: Mapping[int, np.ndarray], receives: Mapping[int, np.ndarray]
    ) -> None:
        awaited = {rank: x for rank, x in receives.items() if rank not in self._ended}
        requests = [
            post(data[start : start + _LARGEST_MESSAGE], rank, channel)
            for post, arrays in ((self._world.Irecv, awaited), (self._world.Isend, sends))
            for rank, array in arrays.items()
            for data in [array.reshape(-1).view(np.uint8)]
            for start in range(0, data.size, _LARGEST_MESSAGE)
        ]
        tells_pushes = channel == Channel.NOTICES and _role == "worker"
        requests += [
            self._world.isend(self.pushes, rank, _PUSHES) for rank in sends if tells_pushes
        ]
        _awaited(
            lambda: self._mpi.Request.Testall(requests),
            lambda: channel != Channel.BACKGROUND or self.is_awaited,
        )
        for rank in awaited if tells_pushes else ():
            self._count_of(rank)
            del self._early_counts[rank]
        for rank, notice in receives.items() if channel == Channel.NOTICES else ():
            if rank in self._ended or not notice.any():
                self._ended.add(rank)
                notice[...] = ENDED

    def _count_of(self, rank: int) -> int:
        if rank not in self._early_counts:
            self._early_counts[rank] = self._world.recv(source=rank, tag=_PUSHES)
        return self._early_counts[rank]

    def check_none_is_behind(self) -> None:
        """A worker that waits for this one cannot make the push for which the servers wait."""
        for rank in range(self.size):
            is_waiting = rank in self._early_counts or self._world.iprobe(rank, _PUSHES)
            if is_waiting and self._count_of(rank) < self.pushes:
                raise RuntimeError(
                    f"worker {self.rank} has changed a weight on the servers, but worker {rank} "
                    "has ended or gone on to a collective: all must take the same steps"
                )

    def _fail(self, report: Any, *error: Any) -> None:
        try:
            print(f"{_role} {self.rank} of {self.size} failed:", file=sys.stderr)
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


class Post:
    """Messages of any size between workers and parameter servers, by their ranks in the launch."""

    def __init__(self, is_server: bool) -> None:
        from mpi4py.util import pkl5  # which sends arrays without copying them

        self._mpi = MPI = _library()
        self._all, self._sending = pkl5.Intracomm(MPI.COMM_WORLD.Dup()), list[Any]()
        self.rank, self.is_server, flags = self._all.rank, is_server, self._all.allgather(is_server)
        self.servers = [rank for rank, flag in enumerate(flags) if flag]
        self.workers = [rank for rank, flag in enumerate(flags) if not flag]

    def send(self, rank: int, message: object) -> None:
        """Its arrays must stay as they are until it has arrived."""
        self._sending.append(self._all.isend(message, rank))

    def _is_sent(self) -> bool:
        self._sending = [request for request in self._sending if not request.test()[0]]
        return not self._sending

    def finish(self) -> None:
        _awaited(self._is_sent)

    def receive(self, rank: int | None = None) -> tuple[int, Any]:
        """The sender and the next message from it, or from anyone."""
        status, source = self._mpi.Status(), self._mpi.ANY_SOURCE if rank is None else rank
        self._is_sent()

        def poll() -> Any:
            if not self.is_server:
                _world().check_none_is_behind()
            return self._all.improbe(source, status=status)

        found = _awaited(poll)
        return status.source, found.recv()

    def count_push(self) -> None:
        _world().pushes += 1


def take_role(is_server: bool | None, last: int) -> Post:
    """Every process must call it, before `transport`. With no role, the `last` ranks serve."""
    global _role  # noqa: PLW0603
    everyone = _library().COMM_WORLD
    post = Post(everyone.rank >= everyone.size - last if is_server is None else is_server)
    _role = "server" if post.is_server else "worker"
    _world()
    return post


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
