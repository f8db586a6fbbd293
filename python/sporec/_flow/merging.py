"""Saves, restores and merges the state that one branch or loop can change."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CellType
from typing import Any, NamedTuple

from sporec._flow import joins
from sporec._flow.aliases import freeze
from sporec._flow.joins import Box, Builder, Disagreement, Joiner, Slot
from sporec._flow.places import Missing, Place, is_same, places_of
from sporec._flow.progress import Jump, Progress
from sporec._scopes import Body, NeedsValues, open_scopes
from sporec._sites import Site, current_site
from sporec._state import state
from sporec._terms import Term

_DEEPEST = 48  # branches and loops within one another
IF, AFTER_JUMP, LOOP, OPERATOR = "if", "the code after a jump", "a loop", "an operator"

Lines = Mapping[str, int]
"""Where an arm last assigns each variable."""


class Path(NamedTuple):
    """The state at the end of a path: the jump, the returned value, and each place's value."""

    values: list[Any]
    jumps: frozenset[Jump]
    returned_at: Site | None


class Lost(NamedTuple):
    """A variable on which paths disagree. It is unbound, and reading it raises this."""

    error: BaseException


class Merger:
    def __init__(
        self,
        progress: Progress,
        mentions: Sequence[Callable[..., Any]],
        construct: str,
        lines: Sequence[Lines] = ({}, {}),
    ) -> None:
        self.progress, self._construct, self._lines = progress, construct, lines
        self.site: Site = current_site(construct)
        self.places: list[Place] = places_of(mentions, progress.shared)
        if sum(isinstance(scope, Body) for scope in open_scopes()) >= _DEEPEST:
            raise NeedsValues(
                f"conditions on tensors nest more than {_DEEPEST} deep, as in a recursion "
                "(write it as a loop)"
            )

    def open(self) -> Body:
        self.progress.depth += 1
        return Body().open()

    def close(self, body: Body) -> Path:
        if state.scope is not body:
            raise NeedsValues("an exception was caught under a condition on a tensor", self.site)
        body.close()
        self.progress.depth -= 1
        return self.path()

    def path(self) -> Path:
        progress, has_left = self.progress, self.progress.has_left
        values = [Missing.UNUSED if has_left and p.is_local else p.get() for p in self.places]
        return Path([progress.jump, progress.value, *values], progress.jumps, progress.returned_at)

    def restore(self, path: Path, terms: Iterable[Term] = ()) -> None:
        """Continues from a path. If it is a join, there is a term for each distinct slot."""
        builder = Builder(dict(zip(distinct_slots(path), terms, strict=True)))
        jump, self.progress.value, *held = map(builder.build, path.values)
        self.progress.set_jump(jump, path.jumps)
        self.progress.returned_at = path.returned_at
        for place, value in zip(self.places, held, strict=True):
            if isinstance(value, Lost):
                state.notes.lost[place.name] = value.error
            is_unbound = isinstance(value, Lost) or value is Missing.UNUSED
            place.set(Missing.UNBOUND if is_unbound else value)
        if builder.containers:
            freeze(builder.containers)

    def join(self, start: int, first: Path, second: Path) -> Path:
        places = [None, None, *self.places]
        pairs = list(zip(places, first.values, second.values, strict=True))
        older = {
            id(place.holder): isinstance(a, Box) or not is_same(a, b)
            for place, a, b in pairs
            if place and not isinstance(place.holder, CellType)
        }
        joiner, joined = Joiner(start, older, self._construct == LOOP), []
        for place, a, b in pairs:
            try:
                is_untouched = place and older.get(id(place.holder)) is False
                joined.append(a if isinstance(a, Lost) or is_untouched else joiner.join(a, b))
            except Disagreement as found:
                error = self._error(place, found, (first, second))
                if place is None or not place.is_local:
                    raise error from None
                if a is Missing.UNBOUND or b is Missing.UNBOUND:
                    error = state.notes.lost.get(place.name, error)
                joined.append(Lost(error))
        return Path(joined, first.jumps | second.jumps, first.returned_at or second.returned_at)

    def _error(
        self, place: Place | None, found: Disagreement, paths: Sequence[Path]
    ) -> BaseException:
        name, sides = repr(place.name) if place else "the result", []
        for value, path, lines in zip(found.values, paths, self._lines, strict=True):
            site = (None if place else path.returned_at) or joins.site_of(value)
            if place and place.name in lines:
                site = self.site._replace(line=lines[place.name])
            sides.append(
                joins.described(value) + (f" from {site.file}:{site.line}" if site else "")
            )
        is_branch = self._construct == IF or (place is None and self._construct != OPERATOR)
        if found.kind and is_branch:
            return found.kind(
                f"{self.site.file}:{self.site.line}: the branches of a condition on a tensor must "
                f"agree on the dtype of {name}:\n  {sides[0]}\n  {sides[1]}"
            )
        return NeedsValues(f"{name} is {' or '.join(sides)}, depending on a tensor", self.site)


def distinct_slots(join: Path) -> list[Slot]:
    return list(dict.fromkeys(s for template in join.values for s in joins.slots_in(template)))


def terms_of(join: Path, path: Path) -> list[Term]:
    """What the distinct slots hold on one path."""
    terms: dict[Slot, Term] = {}
    for template, value in zip(join.values, path.values, strict=True):
        joins.fill(template, value, terms)
    return list(terms.values())
