"""Where an op came from: the user's line, and the public op called there."""

import functools
import os
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

from sporec._state import state
from sporec_dialects import OpError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PACKAGE = str(Path(__file__).parent) + os.sep
_LOCATED = re.compile(r".+:\d+: ")


class Site(NamedTuple):
    file: str
    line: int
    op: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.op}"


def current_site(op: str) -> Site:
    """The call of the public op in progress, or else of `op` from the nearest user code."""
    if state.site:
        return state.site
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno, op)


def public(name: str, assigns: bool = False) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Names a public op in locations and errors. When they nest, the outermost name wins.

    An op with nothing to do may return its operand. Unless the op `assigns`, a Parameter then
    becomes its current value, so that the result does not follow later assignments.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def named(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if state.site:
                return function(*args, **kwargs)
            state.site = site = current_site(name)
            try:
                result = function(*args, **kwargs)
                return result if assigns else frozen(result)
            except (ValueError, TypeError, IndexError) as error:
                _locate(error, site)
                raise
            finally:
                state.site = None

        return named

    return decorate


def frozen(result: _R) -> _R:
    """A Parameter's current value, and anything else as it is."""
    # Parameter is built on this module, and so is known here only by its method.
    freeze = getattr(result, "_frozen", None)
    return freeze() if freeze else result


def _locate(error: Exception, site: Site) -> None:
    """Puts the site before a message of this package's that has none."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame.f_code.co_filename.startswith(_PACKAGE) and not _LOCATED.match(str(error)):
        # An OpError is worded to follow the name of its op.
        error.args = (f"{site} {error}" if isinstance(error, OpError) else f"{site}: {error}",)
