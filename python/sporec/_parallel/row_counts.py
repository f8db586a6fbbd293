"""How many rows the ranks pad their sparse gradients to, so that each may have any number.

Shapes are static, and a rank cannot know the others' counts while it traces. So a graph is first
traced for its own. Before each run the ranks compare counts, and take a graph traced for the most.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sporec._parallel import context
from sporec._sites import current_site
from sporec._state import state
from sporec_runtime._mpi import transport


class Count(NamedTuple):
    ranks: tuple[int, ...]
    own: int


def agreed(counts: Sequence[Count]) -> tuple[int, ...]:
    """The largest of each in its group. Every member must ask."""
    most = np.array([count.own for count in counts], np.int64)
    for ranks in dict.fromkeys(x.ranks for x in counts) if context.is_launched() else ():
        chosen = [count.ranks == ranks for count in counts]
        group = {"mesh": [len(ranks)], "axes": [0], "ranks": ranks}
        where = str(current_site("the counts of sparse gradients"))
        (most[chosen],) = transport().run_alone(
            "all_reduce", [most[chosen]], kind="max", where=where, **group
        )
    return tuple(most.tolist())


def padded(counts: Sequence[Count]) -> Sequence[int]:
    if not (state.scope and state.is_tracing):
        return agreed(counts)
    numbers = map(state.scope.note_row_count, counts)
    return [
        state.most_rows[at] if state.most_rows else x.own
        for at, x in zip(numbers, counts, strict=True)
    ]


@contextmanager
def assuming(most: tuple[int, ...]) -> Iterator[None]:
    state.most_rows = most
    try:
        yield
    finally:
        state.most_rows = ()
