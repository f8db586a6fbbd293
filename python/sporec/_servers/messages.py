"""What workers ask of servers. A tensor is split by rows, and each server hears of its own."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporec_dialects.tensors import Array
from sporec_runtime._collectives import Box

Key = str


def shares(height: int, servers: int) -> list[range]:
    """Contiguous rows for each server. The first ones take what does not divide."""
    each, extra = divmod(height, servers)
    ends = (each * at + min(at, extra) for at in range(servers + 1))
    return list(itertools.starmap(range, itertools.pairwise(ends)))


class Create(NamedTuple):
    """Worker 0 also gives the server's rows, or a function that makes that box of the whole."""

    key: Key
    name: str
    type: str
    data: Array | Callable[[Box], Array] | None
    box: Box


class Pull(NamedTuple):
    """Answered with those rows, or all, once this worker's pushes are applied."""

    key: Key
    rows: Array | None


class Push(NamedTuple):
    """One worker's part in a step. With no `rule`, it assigns the only array."""

    key: Key
    rule: dict[str, Any] | None
    scalars: Sequence[Array]
    gradient: Array
    rows: Array | None
    where: str


class Goodbye(NamedTuple):
    pass
