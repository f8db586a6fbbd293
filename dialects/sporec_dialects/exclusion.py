"""Keeps other threads, a fork and Ctrl-C out of work that they would leave half done."""

import _signal  # type: ignore[import-not-found]  # `signal` would take ten times as long
import concurrent.futures.thread  # noqa: F401  # a fork must take its lock, and logging's, last
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


def lock_awaited_by_fork() -> threading.RLock:
    """One that lasts as long as the process. Its holder must not wait for another such lock."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


compiler_lock = lock_awaited_by_fork()
"""MLIR's bindings, llvmlite and `warnings` keep state for the whole process."""


@contextmanager
def interrupts_held(second_passes: bool = False) -> Iterator[Callable[[], None]]:
    """Ctrl-C takes effect at the end, or where the function that this gives is called."""
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield lambda: None
        return
    arrived: list[tuple[int, FrameType | None]] = []

    def deliver() -> None:
        if arrived:
            handler(*arrived.pop())

    def note(number: int, frame: FrameType | None) -> None:
        if second_passes:
            deliver()
        arrived[:] = [(number, frame)]

    _signal.signal(_signal.SIGINT, note)
    try:
        yield deliver
    finally:
        _signal.signal(_signal.SIGINT, handler)
        deliver()
