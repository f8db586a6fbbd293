"""Where one call of a rewritten function stands, and how its paths are merged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sporec._capture import Guards
from sporec._flow.joins import Box, Builder, Disagreement, Joiner, Slot, fill, slots_in
from sporec._flow.places import Missing, Place, places_of
from sporec._scopes import Body, NeedsValues, open_scopes
from sporec._sites import Site, current_site
from sporec._state import state
from sporec._terms import Term

_DEEPEST = 48  # branches and loops within one another


class Jump(IntEnum):
    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3
    RAISE = 4


_LEAVING = frozenset({Jump.RETURN, Jump.RAISE})


class Progress:
    """Under a condition on a tensor, a jump is noted here, and the code after it is skipped."""

    def __init__(self, shared: Sequence[str] | None = None) -> None:
        self.jump: Any = Jump.NONE.value  # or a run-time number
        self.jumps = frozenset({Jump.NONE})  # those that it may be
        self.value: Any = Missing.UNUSED  # what is returned
        self.depth = 0  # of open bodies
        self.shared = shared  # the function's nonlocal variables

    def set_jump(self, jump: Any, among: Iterable[Jump]) -> None:
        self.jumps = frozenset(among)
        self.jump = min(self.jumps).value if len(self.jumps) == 1 else jump


class Path(NamedTuple):
    """The state at the end of a path: the jump, the returned value, and each place's value."""

    values: list[Any]
    jumps: frozenset[Jump]


class Lost(NamedTuple):
    """A variable on which paths disagree. It is unbound, and reading it raises this."""

    error: BaseException


class Merger:
    """Saves, restores and merges the state that one branch or loop can change."""

    def __init__(
        self, progress: Progress, mentions: Sequence[Callable[..., Any]], construct: str
    ) -> None:
        self.progress = progress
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
        progress = self.progress
        has_left = progress.jumps <= _LEAVING
        values = [Missing.UNUSED if has_left and p.is_local else p.get() for p in self.places]
        return Path([progress.jump, progress.value, *values], progress.jumps)

    def restore(self, values: Sequence[Any], jumps: Iterable[Jump]) -> None:
        jump, self.progress.value, *held = values
        self.progress.set_jump(jump, jumps)
        for place, value in zip(self.places, held, strict=True):
            if isinstance(value, Lost):
                state.lost[place.name] = value.error
            place.set(
                Missing.UNBOUND if isinstance(value, Lost) or value is Missing.UNUSED else value
            )

    def join(self, start: int, first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
        joiner = Joiner(start, self._held_test(first, second))
        names = ["the jump", "the result", *(place.name for place in self.places)]
        places = [None, None, *self.places]
        joined: list[Any] = []
        for name, place, a, b in zip(names, places, first, second, strict=True):
            try:
                joined.append(a if isinstance(a, Lost) else joiner.join(a, b))
            except Disagreement as found:
                error = self._error(name, found, is_result=place is None)
                if place is None or not place.is_local:
                    raise error from None
                was_lost = any(x is Missing.UNBOUND for x in (a, b)) and name in state.lost
                joined.append(Lost(state.lost[name] if was_lost else error))
        return joined

    def _held_test(self, first: Sequence[Any], second: Sequence[Any]) -> Callable[[object], bool]:
        guards = Guards.current()
        held = set()
        for a, b in zip(first[2:], second[2:], strict=True):
            pairs = zip(_items(a), _items(b), strict=False) if a is not b else [(a, b)]
            held |= {id(x) for x, y in pairs if x is y}
            if a is Missing.UNUSED or b is Missing.UNUSED:
                held |= {id(place.holder) for place in self.places} & {id(a), id(b)}

        def is_held(value: object) -> bool:
            is_outside = guards is not None and guards.is_outside(value)
            return not isinstance(value, tuple) and (id(value) in held or is_outside)

        return is_held

    def _error(self, name: str, found: Disagreement, is_result: bool) -> BaseException:
        name = name if is_result else repr(name)
        if found.kind and (is_result or self.site.op == "if"):
            return found.kind(
                f"{self.site.file}:{self.site.line}: the branches of a condition on a tensor must "
                f"agree on the shape and dtype of {name}:\n  {found.first}\n  {found.second}"
            )
        reason = f"{name} is {found.first} or {found.second}, depending on a tensor"
        return NeedsValues(reason, self.site)


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, Box):
        return value.items
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def distinct_slots(templates: Sequence[Any]) -> list[Slot]:
    return list(dict.fromkeys(slot for template in templates for slot in slots_in(template)))


def terms_of(templates: Sequence[Any], values: Sequence[Any]) -> list[Term]:
    """What the distinct slots hold on one path."""
    terms: dict[Slot, Term] = {}
    for template, value in zip(templates, values, strict=True):
        fill(template, value, terms)
    return list(terms.values())


def built(templates: Sequence[Any], terms: Iterable[Term]) -> list[Any]:
    builder = Builder(dict(zip(distinct_slots(templates), terms, strict=False)))
    return list(map(builder.build, templates))
