"""Replacing a file at once or not at all, now or in the background."""

import atexit
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

__all__ = ["async_ckpt_thread_status"]

_unfinished: list[Future[None]] = []


def replace(path: Path, write: Callable[[Path], None]) -> None:
    try:
        with TemporaryDirectory(".partial", ".", path.parent) as folder:
            partial = Path(folder, "contents")
            write(partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise OSError(f"cannot save {path}: {error}") from None
        raise OSError(error.errno, error.strerror, str(path)) from None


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
