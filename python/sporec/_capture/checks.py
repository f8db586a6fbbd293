"""The recorded values, and the check that they are still there."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from sporec._capture.kinds import MISSING
from sporec._capture.places import Place, array_contents, is_same, shown
from sporec_runtime._native import entries_hold, reads_hold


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
        self._is_tabulated = False
        self._entries: list[Any] = []  # a dict, a key and its value, and so on
        self._reads: list[Any] = []  # a function, its arguments and its result, and so on
        self._remade: list[tuple[Place, Any]] = []  # whose reads give new objects, or errors
        self._views: list[Iterable[Any]] = []
        self._keys: list[Any] = []

    def expect(self, place: Place, value: object) -> None:
        self.values.setdefault(place.identity, (place, value))
        self._is_tabulated = False

    def expect_members(self, identity: int, members: Members) -> None:
        self.members.setdefault(identity, members)
        self._is_tabulated = False

    def hold(self) -> bool:
        if not self._is_tabulated:
            self._tabulate()
        are_identical = entries_hold(self._entries, MISSING) and reads_hold(self._reads)
        for place, value in self._remade if are_identical else self.values.values():
            if not is_same(value, place.value()):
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

    def _tabulate(self) -> None:
        entries: list[Any] = []
        reads: list[Any] = []
        remade = []
        for place, value in self.values.values():
            if place.read is dict.get and type(place.owner) is dict:
                entries += place.owner, place.key, value
            elif place.read is not array_contents and place.gives(value):
                reads += place.read, place.arguments, value
            else:
                remade.append((place, value))
        self._entries, self._reads, self._remade = entries, reads, remade
        self._views = [members.view for members in self.members.values()]
        self._keys = [key for members in self.members.values() for key in members.expected]
        self._is_tabulated = True
