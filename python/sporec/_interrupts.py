"""Puts a thread's recording back in order after Ctrl-C."""

import contextlib
import functools
import traceback
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sporec._state import state

_P = ParamSpec("_P")
_R = TypeVar("_R")

_RECORDED = ("pending", "computed", "assigned")


def unwound_if_interrupted(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Ctrl-C may fall between a `with` and its manager's code, which then does not clean up."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        before = vars(state).copy()
        try:
            return function(*args, **kwargs)
        except KeyboardInterrupt as interrupt:
            for frame, _ in traceback.walk_tb(interrupt.__traceback__):
                if frame.f_globals is vars(contextlib):
                    _close(frame.f_locals.get("self"))
            vars(state).update({k: v for k, v in before.items() if k not in _RECORDED})
            raise

    return call


def _close(manager: object) -> None:
    """Or its generator would end at any later time, when the traceback is dropped."""
    if generator := getattr(manager, "gen", None):
        generator.close()
