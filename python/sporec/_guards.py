"""Tells a compiled function that the Cells it may have read have changed.

A trace does not see which attributes it reads, so an edit of any Cell older than a trace outdates
them all. That costs a new trace, but no compilation unless the graph differs.
"""

from sporec._state import state

traces = 0  # how many have been made
edits = 0


def note_trace() -> None:
    global traces  # noqa: PLW0603
    traces += 1


def note_edit(traces_at_birth: int) -> None:
    """Records a change to an object made when `traces` had that value."""
    global edits  # noqa: PLW0603
    if traces_at_birth < traces and state.trace is None:
        edits += 1
