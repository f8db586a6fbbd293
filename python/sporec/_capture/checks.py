"""The recorded values, and the check that they are still there."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from sporec._capture.kinds import MISSING
from sporec._capture.places import Place, array_contents, is_same, shown
from sporec_runtime._native import entries_hold


class _Table(NamedTuple):
    """Places with one reader, as columns, so that `map` checks them with no Python between."""

    read: Callable[..., Any]
    columns: list[tuple[Any, ...]]
    expected: tuple[Any, ...]
    places: tuple[Place, ...]


class Members(NamedTuple):
    """The keys of a dictionary or the members of a set, in order. The length is a `Place`."""

    view: Iterable[Any]
    expected: tuple[Any, ...]
    name: str

    def hold(self) -> bool:
        return is_same(self.expected, tuple(self.view))


def members_of(container: Any) -> Iterable[Any]:
    """A live view, which no method of a subclass can alter."""
    if isinstance(container, OrderedDict):
        return OrderedDict.keys(container)
    return dict.keys(container) if isinstance(container, dict) else container


class Checks:
    def __init__(self) -> None:
        self.values: dict[Hashable, tuple[Place, Any]] = {}
        self.members: dict[int, Members] = {}
        self._tables: list[_Table] | None = None
        self._entries: list[Any] = []  # a dict, a key and its value, and so on
        self._views: list[Iterable[Any]] = []
        self._keys: list[Any] = []

    def expect(self, place: Place, value: object) -> None:
        self.values.setdefault(place.identity, (place, value))
        self._tables = None

    def expect_members(self, identity: int, members: Members) -> None:
        self.members.setdefault(identity, members)
        self._tables = None

    def hold(self) -> bool:
        tables = self._tabulate() if self._tables is None else self._tables
        if not entries_hold(self._entries, MISSING):
            triples = zip(*[iter(self._entries)] * 3, strict=True)
            if not all(is_same(value, dict.get(d, key, MISSING)) for d, key, value in triples):
                return False
        for read, columns, expected, places in tables:
            try:
                if read is not array_contents and all(map(is_, map(read, *columns), expected)):
                    continue
            except (IndexError, ValueError):
                pass  # `Place.value` knows these as missing values
            if not all(map(is_same, expected, map(Place.value, places))):
                return False
        return (
            not self._views
            or all(map(is_, chain.from_iterable(self._views), self._keys))
            or all(map(Members.hold, self.members.values()))
        )

    def changed(self) -> str:
        # Lengths come last, because the entry that changed says more.
        for place, old in sorted(self.values.values(), key=lambda pair: pair[0].read is len):
            if not is_same(old, new := place.value()):
                if place.read is array_contents:
                    return f"the contents of {place.name} changed"
                before, after = shown(old), shown(new)
                if before == after:
                    return f"{place.name} changed to another {type(new).__name__}"
                return f"{place.name} changed from {before} to {after}"
        for members in self.members.values():
            if not members.hold():
                return f"the members of {members.name} changed"
        return ""

    def _tabulate(self) -> list[_Table]:
        groups: dict[object, list[tuple[Place, Any]]] = {}
        entries: list[Any] = []
        for place, value in self.values.values():
            if place.read is dict.get and type(place.owner) is dict:
                entries += place.owner, place.key, value
            else:
                # A value that is made anew by each read would slow the others in its table.
                is_stable = place.read is not array_contents and place.value() is value
                groups.setdefault((place.read, is_stable), []).append((place, value))
        tables = []
        for group in groups.values():
            places, values = zip(*group, strict=True)
            columns = list(zip(*[place.arguments for place in places], strict=True))
            tables.append(_Table(places[0].read, columns, values, places))
        self._entries = entries
        self._views = [members.view for members in self.members.values()]
        self._keys = [key for members in self.members.values() for key in members.expected]
        self._tables = tables
        return tables
