"""Keeps other threads, a fork and Ctrl-C out of work that they would leave half done."""

import _signal  # type: ignore[import-not-found]  # `signal` would take ten times as long
import concurrent.futures.thread  # noqa: F401  # a fork must take its lock, and logging's, last
import os
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


def lock_awaited_by_fork() -> threading.RLock:
    """One that lasts as long as the process. Its holder must not wait for another such lock."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


compiler_lock = lock_awaited_by_fork()
"""MLIR's bindings, llvmlite and `warnings` keep state for the whole process."""


class interrupts_held:
    """Ctrl-C takes effect at the end, or where the function that this gives is called."""

    _handler: Any = None
    _arrived: tuple[int, FrameType | None] | None = None

    def __init__(self, second_passes: bool = False) -> None:
        self._second_passes = second_passes

    def __enter__(self) -> Callable[[], None]:
        handler = _signal.getsignal(_signal.SIGINT)
        if callable(handler) and threading.get_ident() == threading.main_thread().ident:
            self._handler = handler
            _signal.signal(_signal.SIGINT, self._note)
        return self._deliver

    def __exit__(self, *error: object) -> None:
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            self._deliver()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._second_passes:
            self._deliver()
        self._arrived = number, frame

    def _deliver(self) -> None:
        if arrived := self._arrived:
            self._arrived = None
            self._handler(*arrived)


def _end_holds() -> None:
    """The thread that would end them may be one that the child of a fork does not have."""
    while (
        type(hold := getattr(_signal.getsignal(_signal.SIGINT), "__self__", 0)) is interrupts_held
    ):
        _signal.signal(_signal.SIGINT, hold._handler)


os.register_at_fork(after_in_child=_end_holds)
