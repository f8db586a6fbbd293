"""Shares the rows of a stage among threads or processes, and keeps their order."""

import itertools
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import numpy as np

from sporec.dataset import config
from sporec.dataset._checks import at_least
from sporec.dataset._draws import Draws, Key
from sporec.dataset._epochs import Epoch
from sporec.dataset._reseeding import Reseeder
from sporec.dataset._rows import PipelineError, Row, Rows, reported_as

_CHUNK_SECONDS, _MOST_ROWS = 0.02, 64  # so that handing a chunk over costs little
_QUICK_SECONDS = 0.0003  # such a row is mostly Python, for which threads would only fight

Items = Iterator[tuple[int, Any]]  # with their numbers


class Workers:
    """Those of one stage. Unless `is_ours`, its work runs a user's code."""

    def __init__(
        self,
        count: int | None = 1,
        are_processes: bool = False,
        is_ours: bool = True,
        transforms: Iterable[Any] = (),
    ) -> None:
        self._count = None if count is None else at_least(1, count, "num_parallel_workers")
        self._are_processes, self._is_ours = are_processes and not is_ours, is_ours
        self._draws = Draws(transforms)
        self._salt = config._seeding().next_for(Workers) if self._are_processes else 0

    @property
    def count(self) -> int:
        """Unless asked, one thread runs a user's code, which need not be safe for more."""
        usual = config.get_num_parallel_workers() if self._is_ours else config._Settings.workers
        return self._count or usual or 1

    def map(
        self, stage: str, work: Callable[[Any], Row], items: Iterable[Any], epoch: Epoch
    ) -> Rows:
        job = _Job(stage, work, self._draws, self._draws.key_of(epoch))
        numbered: Items = enumerate(items, epoch.skipped)
        if self.count == 1 or not epoch.reading or config.get_debug_mode():
            yield from itertools.starmap(job.row, numbered)
        elif self._are_processes and not multiprocessing.current_process().daemon:
            epoch.reading.is_waiting.wait()  # so that a child inherits no lock from the reader
            job = job._replace(reseeder=Reseeder(), salt=self._salt)
            forking = multiprocessing.get_context("fork")  # since a closure cannot be pickled
            pool = ProcessPoolExecutor(self.count, forking, _become_worker, (job,))
            yield from _pooled(pool, _chunk_in_process, numbered, self.count)
        else:
            yield from _while_quick(job, numbered) if self._is_ours else _if_drawing(job, numbered)
            threads = ThreadPoolExecutor(self.count, f"sporec {stage}")
            yield from _pooled(threads, job.chunk, numbered, self.count)


class _Chunk(NamedTuple):
    rows: list[Row]
    seconds: float
    failure: tuple[str, BaseException | None] | None  # of the next row: a message and its cause


class _Job(NamedTuple):
    stage: str
    work: Callable[[Any], Row]
    draws: Draws
    key: Key
    reseeder: Reseeder | None = None  # for processes
    salt: int = 0  # which tells their stages apart

    def row(self, number: int, item: Any) -> Any:
        if self.reseeder:
            self.reseeder.reseed((self.salt, *self.key, number))
        try:
            return self.draws.run(self.work, item, (*self.key, number))
        except StopIteration as error:  # which would pass for the end of the rows
            raise RuntimeError("it raised StopIteration").with_traceback(
                error.__traceback__
            ) from error

    def chunk(self, items: Sequence[tuple[int, Any]]) -> _Chunk:
        rows, start = list[Row](), time.perf_counter()
        try:
            with reported_as(self.stage):
                rows.extend(itertools.starmap(self.row, items))
        except PipelineError as error:
            return _Chunk(rows, 0, (str(error), error.__cause__))
        return _Chunk(rows, time.perf_counter() - start, None)


def _while_quick(job: _Job, items: Items) -> Rows:
    slow_in_a_row = 0
    while slow_in_a_row < 3 and (item := next(items, None)):
        start = time.perf_counter()
        row = job.row(*item)
        slow_in_a_row = (slow_in_a_row + 1) * (time.perf_counter() - start > _QUICK_SECONDS)
        yield row


def _if_drawing(job: _Job, items: Items) -> Rows:
    """Under a seed, a function that draws from a global generator must do so in order."""

    def states() -> bytes:
        return pickle.dumps((random.getstate(), np.random.get_state()))

    if config._seeding().seed is not None and (item := next(items, None)):
        before, row = states(), job.row(*item)
        has_drawn = states() != before
        yield row
        yield from itertools.starmap(job.row, items if has_drawn else ())


def _pooled(pool: Executor, run: Callable[..., _Chunk], items: Items, count: int) -> Rows:
    waiting, size = deque[Future[_Chunk]](), 1
    upstream: Exception | None = None  # which comes after the rows before it
    try:
        while True:
            while not upstream and len(waiting) < 2 * count:
                chunk = list[tuple[int, Any]]()
                try:
                    chunk.extend(itertools.islice(items, size))
                except Exception as error:
                    upstream = error
                if not chunk:
                    break
                waiting.append(pool.submit(run, chunk))
            if not waiting:
                break
            rows, seconds, failure = waiting.popleft().result()
            yield from rows
            if failure:
                raise PipelineError(failure[0]) from failure[1]
            size = max(1, min(int(_CHUNK_SECONDS * len(rows) / seconds), 2 * size, _MOST_ROWS))
        if upstream:
            raise upstream
    except BrokenProcessPool:
        raise RuntimeError("a worker process died: it crashed, or ran out of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


_own_job: _Job | None = None  # in a worker process


def _become_worker(job: _Job) -> None:
    global _own_job  # noqa: PLW0603
    _own_job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and ends its workers
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _chunk_in_process(items: Sequence[tuple[int, Any]]) -> _Chunk:
    assert _own_job
    if not (chunk := _own_job.chunk(items)).failure:
        return chunk
    try:
        pickle.loads(pickle.dumps(chunk.failure))
    except Exception:  # the message has the cause's class and text in any case
        return chunk._replace(failure=(chunk.failure[0], None))
    return chunk
