"""The conditions under which a trace stays true."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from enum import Enum
from typing import Any

from sporec._capture import attributes, kinds, places, reach
from sporec._capture.record import Record, active


class Guards(Record):
    """Records the outside values that a trace reads, and later tells whether they have changed.

    `on_write` is called with the name of the place just before each write to an outside object.
    `on_advance`, by default the same, is called before an outside iterator can be advanced, which
    no `undo` takes back. `volatile` names the clocks and random generators that the trace called.
    """

    @staticmethod
    def current() -> Guards | None:
        return active.record

    @contextlib.contextmanager
    def recording(self) -> Iterator[Guards]:
        outer, active.record = active.record, self
        try:
            yield self
        finally:
            active.record = outer
            reach.settle(self)

    @contextlib.contextmanager
    def tentatively(self) -> Iterator[None]:
        """If the code within fails, its trace is given up, and what it read is not guarded."""
        tables: list[Any] = [self.checks.values, self.checks.members, self.volatile]
        sizes, walked = list(map(len, tables)), (set(self.used), set(self.exposed))
        try:
            yield
        except BaseException:
            for table, size in zip(tables, sizes, strict=True):
                while len(table) > size:
                    table.popitem() if isinstance(table, dict) else table.pop()
            self.used, self.exposed = walked
            raise

    def admit(self, obj: object, name: str) -> None:
        """Marks an argument as older than the trace."""
        self.mark(obj, name)
        reach.use(self, obj)  # it becomes a local variable, whose reads are not seen

    def is_new_record(self, obj: object) -> bool:
        """Whether the trace made it, and its attributes or items are the user's to change."""
        return kinds.is_record(obj) and not (self.is_outside(obj) or isinstance(obj, Enum))

    def hold(self) -> bool:
        return self.checks.hold()

    def changed(self) -> str:
        """Describes a change that makes `hold` fail; empty if there is none."""
        return self.checks.changed()


def depend_on(obj: object, name: str) -> None:
    """For library code: guards one attribute, and the contents of containers in it."""
    if (record := active.record) is not None:
        reach.use(record, attributes.guard(record, obj, name, is_outside=True))


def will_write(obj: object, name: str) -> None:
    """For library code: comes before it sets one attribute, or changes the dictionary in it."""
    if (record := active.record) is None:
        return
    own = vars(obj)
    place = places.entry(own, name, f"{record.name_of(obj)}.{name.lstrip('_')}")
    record.write(place, lambda old: attributes.store_entry(own, name, old), is_update=True)
    if isinstance(own.get(name), dict):
        record.mutate(own[name], place.name)
