"""Where an op came from: the user's line, and the public op called there."""

import contextlib
import os
import re
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

from sporec._state import state
from sporec_dialects import OpError

_PACKAGE = str(Path(__file__).parent) + os.sep
_NOT_THE_USERS = (_PACKAGE, contextlib.__file__)
_LOCATED = re.compile(r".+:\d+: ")


class MisuseError(RuntimeError, ValueError):
    """MindSpore raises one or the other for such a mistake, by mode and by transform."""


class Site(NamedTuple):
    file: str
    line: int
    op: str
    on_host: bool = False  # where an Ascend is to leave it

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.op}"


def current_site(op: str) -> Site:
    """The call of the public op in progress, or else of `op` from the nearest user code."""
    if state.site:
        return state.site
    if state.origin:
        return Site(*state.origin, op)
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_NOT_THE_USERS) and frame.f_back:
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno, op)


def is_ours(file: str) -> bool:
    return file.startswith(_NOT_THE_USERS)


def is_located(error: BaseException) -> bool:
    return bool(_LOCATED.match(str(error)))


def locate(error: Exception, site: Site) -> None:
    """Puts the site before a message of this package's that has none."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if is_ours(frame.f_code.co_filename) and not is_located(error):
        # An OpError is worded to follow the name of its op.
        error.args = (f"{site} {error}" if isinstance(error, OpError) else f"{site}: {error}",)
