"""A thread that runs a pipeline ahead of its reader."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Generator
from contextlib import closing

from sporec.dataset import config
from sporec.dataset._rows import Row

_MOST_BYTES = 256 << 20  # beyond two rows
_PATIENCE = 5  # seconds that a reader who leaves waits for the row in the making


class Prefetched:
    """It starts to run ahead at the second row, so that a look at the first costs no more."""

    def __init__(self, rows: Generator[Row, None, None], is_waiting: threading.Event) -> None:
        self._queue = _Queue(rows, is_waiting)
        weakref.finalize(self, self._queue.close)

    def __iter__(self) -> "Prefetched":
        return self

    def __next__(self) -> Row:
        return self._queue.take()


class _Queue:
    def __init__(self, rows: Generator[Row, None, None], is_waiting: threading.Event) -> None:
        self._ready: deque[Row] = deque()
        self._is_waiting = is_waiting
        is_waiting.clear()
        self._end: BaseException | None = None
        self._bytes, self._asked, self._is_closed = 0, 0, False
        self._most_rows, self._process = config.get_prefetch_size(), os.getpid()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._fill, args=(rows,), daemon=True)
        self._thread.start()

    def take(self) -> Row:
        if os.getpid() != self._process:
            raise RuntimeError("an iterator cannot go on after a fork: make a new one")
        with self._changed:
            self._asked += 1
            if not self._ready:
                self._is_waiting.set()
            self._changed.notify()
            self._changed.wait_for(lambda: self._ready or self._end)
            if self._ready:
                self._bytes -= _size_of(self._ready[0])
                self._changed.notify()
                return self._ready.popleft()
            assert self._end
            end, self._end = self._end, StopIteration()
        raise end

    def close(self) -> None:
        if os.getpid() == self._process:
            with self._changed:
                self._is_closed = True
                self._is_waiting.set()
                self._changed.notify()
            if threading.current_thread() is not self._thread:
                self._thread.join(_PATIENCE)

    def _fill(self, rows: Generator[Row, None, None]) -> None:
        end: BaseException = StopIteration()
        try:
            with closing(rows):
                for row in rows:
                    with self._changed:
                        self._ready.append(row)
                        self._is_waiting.clear()
                        self._bytes += _size_of(row)
                        self._changed.notify()
                        self._changed.wait_for(lambda: self._is_closed or self._has_room())
                    if self._is_closed:
                        break
        except BaseException as error:
            end = error
        with self._changed:
            self._end = end
            self._changed.notify()

    def _has_room(self) -> bool:
        is_small = len(self._ready) < 2 or self._bytes < _MOST_BYTES
        return self._asked > 1 and len(self._ready) < self._most_rows and is_small


def _size_of(row: Row) -> int:
    return sum(getattr(cell, "nbytes", 0) for cell in row)
