"""Runs tasks in other processes, so that a crash or a hang is the result of one task."""

import multiprocessing
import time
from multiprocessing.connection import wait
from typing import NamedTuple


class Died(NamedTuple):
    reason: str


def _serve(function, connection):
    while True:
        connection.send(function(connection.recv()))


class _Worker:
    def __init__(self, function):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(function, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def begin(self, task, seconds):
        self.task, self.deadline = task, time.monotonic() + seconds
        self.connection.send(task)

    def result(self):
        if not self.connection.poll():
            return Died("it hung")
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Died(f"it crashed with the exit status {self.process.exitcode}")

    def stop(self):
        self.process.kill()
        self.process.join()
        self.connection.close()


def results(function, tasks, jobs, seconds):
    """Yields each task with its result, or with `Died`, as they finish."""
    waiting, idle, busy = list(tasks)[::-1], [], []
    try:
        while waiting or busy:
            while waiting and len(busy) < jobs:
                busy.append(idle.pop() if idle else _Worker(function))
                busy[-1].begin(waiting.pop(), seconds)
            timeout = min(worker.deadline for worker in busy) - time.monotonic()
            ready = wait([worker.connection for worker in busy], max(timeout, 0))
            for worker in [
                w for w in busy if w.connection in ready or w.deadline < time.monotonic()
            ]:
                result = worker.result()
                busy.remove(worker)
                if isinstance(result, Died):
                    worker.stop()
                else:
                    idle.append(worker)
                yield worker.task, result
    finally:
        for worker in idle + busy:
            worker.stop()
