"""The setting in which rewritten code runs, and what becomes of its errors."""

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sporec._capture import Guards
from sporec._flow.aliases import check_frozen
from sporec._scopes import Body, NeedsValues, open_scopes
from sporec._sites import Site, is_ours
from sporec._state import Notes, state
from sporec_dialects.exclusion import lock_awaited_by_fork

_T = TypeVar("_T")
_limits: dict[object, int] = {}  # the user's recursion limit, once for each trace under way
_limit_lock = lock_awaited_by_fork()


@contextmanager
def capturing() -> Iterator[Guards]:
    """Within, in a scope that traces, `converted` functions follow conditions on tensors."""
    if guards := Guards.current():
        yield guards
        return
    scope, guards = state.scope, Guards(_check_write)
    outer, state.notes = state.notes, Notes()
    try:
        with guards.recording(), _deeper_calls():
            try:
                yield guards
            except (Exception, SystemExit) as error:
                _check_notes()
                if better := _explained(error, is_conditional=state.scope is not scope):
                    raise better.with_traceback(error.__traceback__) from None
                raise
            _check_notes()
            if state.scope is not scope:
                raise NeedsValues("an exception was caught under a condition on a tensor")
    except (NeedsValues, KeyboardInterrupt):
        guards.undo()
        raise
    finally:
        state.notes = outer


def unrolling_if_needed(trace: Callable[[], _T]) -> _T:
    """A loop whose count Python knows is compiled as a loop, unless only unrolling can work."""
    state.unrolls = False
    try:
        try:
            return trace()
        except NeedsValues:
            if state.unrolls is not None:
                raise
        state.unrolls = True
        return trace()
    finally:
        state.unrolls = False


@contextmanager
def _deeper_calls() -> Iterator[None]:
    """A rewritten call counts several times toward Python's limit."""
    own = object()
    try:
        with _limit_lock:
            _limits[own] = _usual_limit()
            sys.setrecursionlimit(_limits[own] * 4)
        yield
    finally:
        with _limit_lock:
            if own in _limits:
                limit = _limits[own]
                del _limits[own]  # Ctrl-C comes only at calls, and so not before the next line's
                if not _limits:
                    sys.setrecursionlimit(limit)


def _usual_limit() -> int:
    return next(iter(_limits.values()), sys.getrecursionlimit())


def _check_notes() -> None:
    if state.notes.refusal:
        raise state.notes.refusal
    for site in state.notes.unprinted.values():
        raise NeedsValues("a tensor becomes text that is not printed", site)
    check_frozen()


def _check_write(place: str) -> None:
    for scope in open_scopes():
        if isinstance(scope, Body):
            raise NeedsValues(f"a condition on a tensor decides whether {place} changes")
        scope.has_python_effects = True


def _explained(error: BaseException, is_conditional: bool) -> BaseException | None:
    """What to raise in place of an error in traced code."""
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    unbound = isinstance(error, NameError) and re.search(r"variable '(\w+)'", str(error))
    if unbound and unbound[1] in state.notes.lost:
        return state.notes.lost[unbound[1]]
    if isinstance(error, RecursionError):
        file, line = max(
            dict.fromkeys(frames), key=lambda at: (not is_ours(at[0]), frames.count(at))
        )
        return RecursionError(
            f"{file}:{line}: calls nest deeper than the limit of {_usual_limit()}. "
            "End the recursion on a Python value, write a loop, or raise sys.setrecursionlimit"
        )
    if is_conditional and (isinstance(error, LookupError) or not is_ours(frames[-1][0])):
        reason = f"a condition on a tensor decides whether {type(error).__name__} is raised"
        return NeedsValues(
            reason, Site(*([at for at in frames if not is_ours(at[0])] or frames)[-1], "")
        )
    return None
