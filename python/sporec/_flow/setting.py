"""The setting in which rewritten code runs, and what becomes of its errors."""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from sporec._capture import Guards
from sporec._scopes import Body, NeedsValues, open_scopes
from sporec._sites import Site, is_ours
from sporec._state import state


@contextmanager
def capturing() -> Iterator[Guards]:
    """Within, in a scope that traces, `converted` functions follow conditions on tensors."""
    if guards := Guards.current():
        yield guards
        return
    scope, guards = state.scope, Guards(_check_write)
    outer, state.tries, state.lost = (state.tries, state.lost), 0, {}
    try:
        with guards.recording():
            try:
                yield guards
            except Exception as error:
                if better := _explained(error, is_conditional=state.scope is not scope):
                    raise better.with_traceback(error.__traceback__) from None
                raise
            if state.scope is not scope:
                raise NeedsValues("an exception was caught under a condition on a tensor")
    except NeedsValues:
        guards.undo()
        raise
    finally:
        state.tries, state.lost = outer


def _check_write(place: str) -> None:
    for scope in open_scopes():
        if isinstance(scope, Body):
            raise NeedsValues(f"a condition on a tensor decides whether {place} changes")
        scope.has_python_effects = True


def _explained(error: Exception, is_conditional: bool) -> BaseException | None:
    """What to raise in place of an error in traced code."""
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    unbound = isinstance(error, NameError) and re.search(r"variable '(\w+)'", str(error))
    if unbound and unbound[1] in state.lost:
        return state.lost[unbound[1]]
    if isinstance(error, RecursionError):
        file, line = max(
            dict.fromkeys(frames), key=lambda at: (not is_ours(at[0]), frames.count(at))
        )
        return RecursionError(
            f"{file}:{line}: calls nest deeper than the limit of {sys.getrecursionlimit()}. "
            "End the recursion on a Python value, write a loop, or raise sys.setrecursionlimit"
        )
    if is_conditional and not is_ours(frames[-1][0]):
        reason = f"a condition on a tensor decides whether {type(error).__name__} is raised"
        return NeedsValues(reason, Site(*frames[-1], ""))
    return None
