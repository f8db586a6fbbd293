"""Stretches of the program that are recorded apart: under a transform, or as a body.

A scope keeps the writes to tensors that are older than itself. So they can be taken back, turned
into the results of a branch, or passed on when the scope ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from sporec._sites import Site, current_site
from sporec._state import serials, state
from sporec._terms import Term

if TYPE_CHECKING:
    from sporec._parallel.row_counts import Count
    from sporec.common.tensor import Tensor


class NeedsValues(BaseException):
    """The traced Python cannot go on without tensors' values, and must be run again eagerly.

    It is no `Exception`, so that the user's own handlers let it pass.
    """

    def __init__(self, reason: str, site: Site | None = None) -> None:
        site = site or current_site("")
        super().__init__(f"{site.file}:{site.line}: {reason}")


class Scope:
    def __init__(self, is_tracing: bool = False) -> None:
        self.outer = state.scope
        self.has_stand_ins = is_tracing
        self.is_tracing: bool = is_tracing or state.is_tracing
        self.start = next(serials)
        self.is_open = False
        self.has_python_effects = False  # the traced code wrote to an older Python object
        self.calls_back = False  # a backward pass over it may call Python
        self.example_number: Term | None = None  # if it is that of a vmap
        self.written: dict[Tensor, Term] = {}
        self.last_calls: dict[Any, Any] = {}  # by Cell, for a gradient that repeats one
        self.formatted: list[tuple[Term, str]] = []  # stand-ins that were turned into text

    def open(self) -> Self:
        state.scope, self.is_open = self, True
        return self

    def close(self) -> None:
        """Also closes the scopes within, which an exception may have left open."""
        for scope in open_scopes():
            scope.is_open = False
            if scope is self:
                break
        state.scope = self.outer

    def check_open(self) -> None:
        """Its stand-ins mean nothing once it has ended."""
        if not self.is_open:
            raise RuntimeError(
                f"{current_site('an op')} got a tensor left over from compiling a function, which "
                "has no value; return it from that function instead of storing it"
            )

    @contextmanager
    def entered(self) -> Iterator[Self]:
        site, state.site = state.site, None  # the ops within keep their own lines
        try:
            yield self.open()
        finally:
            state.site = site
            self.close()

    def adopt(self, tensor: Tensor) -> None:
        """Notes a new tensor."""
        tensor._born = self.start

    def read(self, tensor: Tensor) -> Term:
        if tensor._born >= self.start:
            return tensor._term
        return self.written.get(tensor) or self.read_outer(tensor)

    def read_outer(self, tensor: Tensor) -> Term:
        return self.outer.read(tensor) if self.outer else tensor._term

    def write(self, tensor: Tensor, term: Term) -> None:
        if tensor._born >= self.start:
            tensor._hold(term)
        else:
            self.written[tensor] = term

    def note_value_read(self, leaves: list[Term]) -> None:
        """Python has seen a value that was computed from this data."""
        if self.outer:
            self.outer.note_value_read(leaves)

    def note_parameter(self, parameter: Tensor) -> None:
        """A Parameter has just been made."""
        if self.outer:
            self.outer.note_parameter(parameter)

    def note_lent(self, tensors: Sequence[Tensor]) -> None:
        """If a compiled function returns one of them, its caller gets that tensor and no copy."""
        if self.outer:
            self.outer.note_lent(tensors)

    def note_row_count(self, count: Count) -> int:
        """Ranks gather a sparse gradient. Gives its number among those of the graph."""
        if not self.outer:
            raise NeedsValues("ranks gather a sparse gradient")
        return self.outer.note_row_count(count)


class Body(Scope):
    """A branch or a loop's step, which may run any number of times."""

    def __init__(self) -> None:
        super().__init__(is_tracing=True)

    def check_open(self) -> None:
        if not self.is_open and state.is_tracing:
            raise NeedsValues("a Python object holds a tensor from a branch or a loop's step")
        super().check_open()

    def note_parameter(self, parameter: Tensor) -> None:
        raise NeedsValues("a condition on a tensor decides whether a Parameter is made")


class Doubt(Scope):
    """The scope of a tensor that a write may have changed, on some paths. It cannot be read."""

    def __init__(self) -> None:
        super().__init__()
        self._site = current_site("")

    def check_open(self) -> None:
        raise NeedsValues(
            "which tensors this write changes depends on a branch or loop", self._site
        )


def outlives_tracing(tensor: Tensor) -> bool:
    """Whether it is older than the innermost compiled or mapped function."""
    functions = (s for s in open_scopes() if s.has_stand_ins and not isinstance(s, Body))
    return tensor._born < next(functions, Scope()).start


def is_in_doubt(term: Term) -> bool:
    return isinstance(term.scope, Doubt)


def open_scopes() -> Iterator[Scope]:
    """From the innermost outward."""
    scope = state.scope
    while scope:
        yield scope
        scope = scope.outer


def tracing_scope() -> Scope | None:
    """The innermost scope that has stand-ins. That of a `grad` ends before its values do."""
    return next((scope for scope in open_scopes() if scope.has_stand_ins), None)
