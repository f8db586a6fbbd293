"""Jobs in forked processes, so that a crash, a hang or a dead context loses only one."""

import math
import multiprocessing
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple


class Failure(NamedTuple):
    message: str
    details: str = ""


def _serve(jobs: Sequence[Callable[[], Any]], pipe: Connection) -> None:
    while True:
        job = jobs[pipe.recv()]
        try:
            pipe.send(job())
        except Exception as error:
            pipe.send(Failure(f"{type(error).__name__}: {error}"[:400], traceback.format_exc()))


class _Worker:
    def __init__(self, jobs: Sequence[Callable[[], Any]]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(jobs, theirs), daemon=True
        )
        self._process.start()
        theirs.close()

    def start(self, position: int, patience: float) -> None:
        self.position, self.due = position, time.monotonic() + patience
        self.pipe.send(position)

    def outcome(self) -> Any:
        try:
            return self.pipe.recv() if self.pipe.poll() else Failure("it did not end in time")
        except (EOFError, OSError):
            self._process.join(5)
            return Failure(f"its process died with status {self._process.exitcode}")

    def end(self) -> None:
        self._process.kill()
        self._process.join(5)


def outcomes(
    jobs: Sequence[Callable[[], Any]], count: int, patience: float, deadline: float = math.inf
) -> Iterator[tuple[int, Any]]:
    """Each job's position, and its result or Failure. Those left at the deadline give nothing."""
    waiting, idle, busy = deque(range(len(jobs))), list[_Worker](), list[_Worker]()
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < count:
                busy.append(idle.pop() if idle else _Worker(jobs))
                busy[-1].start(waiting.popleft(), patience)
            ready = wait([worker.pipe for worker in busy], 0.5)
            for worker in [x for x in busy if x.pipe in ready or x.due < time.monotonic()]:
                busy.remove(worker)
                if isinstance(outcome := worker.outcome(), Failure):
                    worker.end()
                else:
                    idle.append(worker)
                yield worker.position, outcome
    finally:
        for worker in idle + busy:
            worker.end()
