"""Writing files in order, now or in the background."""

import atexit
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

__all__ = ["async_ckpt_thread_status"]

_unfinished: list[Future[None]] = []


def run_in_order(job: Callable[[], None], in_background: bool) -> None:
    """Starts `job` when earlier ones have ended, even if one failed."""
    try:
        finish()
    finally:
        if in_background:
            _unfinished.append(ThreadPoolExecutor(1).submit(job))
        else:
            job()


@atexit.register
def finish() -> None:
    """Waits for the jobs in the background, and raises their errors."""
    while _unfinished:
        _unfinished.pop(0).result()


def async_ckpt_thread_status() -> bool:
    """Whether a checkpoint is being written in the background."""
    return not all(job.done() for job in _unfinished)


os.register_at_fork(after_in_child=_unfinished.clear)
