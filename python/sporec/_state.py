"""What each thread is in the middle of recording."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sporec._precision import Precision
    from sporec._scopes import Scope
    from sporec._sites import Site
    from sporec._terms import Term
    from sporec.common.tensor import Tensor


@dataclass
class Notes:
    """What the traced Python has done that a graph may not be able to repeat."""

    tries: int = 0  # `try` and `with` blocks that it is in
    refusal: BaseException | None = None  # a `NeedsValues` that they may have swallowed
    lost: dict[str, BaseException] = field(default_factory=dict)  # why variables are unbound
    unprinted: dict[str, Site] = field(default_factory=dict)  # text that stands for tensors
    frozen: list[Any] = field(default_factory=list)  # containers that must not change


@dataclass
class Watch:
    """What the user's ops have given since the float status was cleared, in that scope."""

    scope: Scope | None
    results: list[Term] = field(default_factory=list)

    def note(self, term: Term) -> None:
        if state.scope is self.scope:
            term.share()
            self.results.append(term)


@dataclass
class Partitioning:
    """A trace that will be partitioned, in which a sliced Parameter has its whole shape."""

    mesh: tuple[int, ...]
    calls: Iterator[int] = field(default_factory=itertools.count)  # numbers those with strategies
    collective: Site | None = None  # the first that the user has written


class Listener(Protocol):
    def __call__(self, name: str, args: tuple[Any, ...], result: Any) -> None:
        """Hears of each public op that does not assign."""

    def knows(self, name: str) -> bool:
        """Whether the name of a layer tells it all that the layer's ops would."""


class _State(threading.local):
    has_looked_up = False  # in any thread. Until then, no gradient need look for sparse lookups.

    def __init__(self) -> None:
        self.site: Site | None = None  # of the outermost public op being called
        self.origin: tuple[str, int] | None = None  # the file and node of an imported op
        self.scope: Scope | None = None  # the innermost transform or body
        self.precision: Precision | None = None  # of the innermost Cell that has one
        self.on_host = False  # an op that was marked for the CPU is being called
        self.is_eager = False  # a function that could not be compiled is running
        self.partitioning: Partitioning | None = None
        self.most_rows: tuple[int, ...] = ()  # of each sparse gradient that ranks gather
        self.notes = Notes()
        self.watch: Watch | None = None
        self.listener: Listener | None = None
        self.unrolls: bool | None = False  # None: a loop was compiled that could be unrolled
        self.pending: list[weakref.ref[Tensor]] = []  # recorded but not yet computed
        self.computed: list[weakref.ref[Tensor]] = []  # read under `grad`, and so still on the tape
        self.assigned: dict[Tensor, Term] = {}  # pending parameters, with their last computed value

    @property
    def is_tracing(self) -> bool:
        """Whether some tensors are stand-ins, which have no values."""
        return self.scope is not None and self.scope.is_tracing

    @property
    def is_in_graph(self) -> bool:
        """Whether this is the Python of a compiled function, even of one that runs eagerly."""
        return self.is_eager or self.is_tracing


state = _State()
serials = itertools.count()
"""Orders steps, scopes and the versions of data."""
