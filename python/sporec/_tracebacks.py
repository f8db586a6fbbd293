"""Leaves our own frames out of an uncaught error that is about the user's code."""

import sys
import traceback
from types import TracebackType

from sporec._sites import is_located, is_ours

_PACKAGES = ("sporec_dialects", "sporec_passes", "sporec_runtime")


def _users_frames(error: BaseException, whole: TracebackType | None) -> TracebackType | None:
    """An error that we did not mean to raise keeps every frame."""
    entries = []
    while whole:
        entries.append(whole)
        whole = whole.tb_next
    kept = [entry for entry in entries if not _is_internal(entry)]
    if not kept or not (kept[-1] is entries[-1] or is_located(error)):
        kept = entries
    shown = None
    for entry in reversed(kept):
        shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return shown


def _is_internal(entry: TracebackType) -> bool:
    frame = entry.tb_frame
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return is_ours(frame.f_code.co_filename) or package in _PACKAGES


def _report(kind: type[BaseException], error: BaseException, whole: TracebackType | None) -> None:
    traceback.print_exception(kind, error, _users_frames(error, whole))


def install() -> None:
    """Unless the program has a hook of its own, or runs with `python -X dev`."""
    if sys.excepthook is sys.__excepthook__ and not sys.flags.dev_mode:
        sys.excepthook = _report
