"""Reads and writes of items, made as Python makes them, and recorded."""

from collections import defaultdict, deque
from typing import Any

from sporec._capture import calls, kinds, places, reach
from sporec._capture.attributes import store_entry
from sporec._capture.kinds import MISSING
from sporec._capture.places import Place
from sporec._capture.record import Record


def _is_hashable(key: object) -> bool:
    """`Hashable` would admit a tuple that holds a list, which the dictionary itself must refuse."""
    try:
        hash(key)
    except TypeError:
        return False
    return True


def place_of(record: Record, obj: Any, key: Any) -> Place | None:
    """The one entry of an outside dictionary or list that the key picks."""
    if not record.is_outside(obj):
        return None
    getter = kinds.lookup(type(obj), "__getitem__")
    name = f"{record.name_of(obj)}[{places.shown(key)}]"
    if getter is dict.__getitem__ and _is_hashable(key):
        return places.entry(obj, key, name)
    if getter in (list.__getitem__, deque.__getitem__) and type(key) is int:
        return places.element(obj, key + len(obj) if -len(obj) <= key < 0 else key, name)
    return None


def read(record: Record, obj: Any, key: Any) -> Any:
    if calls.is_rewritable(kinds.lookup(type(obj), "__getitem__")):
        return calls.special(record, obj, "__getitem__", key)
    if place := place_of(record, obj, key):
        record.read(place)
        if isinstance(obj, kinds.SEQUENCES) and key < 0:
            record.read(places.summary(obj, len, f"len({record.name_of(obj)})"))
        elif place.value() is MISSING and hasattr(type(obj), "__missing__"):
            if not isinstance(obj, defaultdict):
                return calls.special(record, obj, "__missing__", key)
            record.write(place, lambda old: store_entry(obj, key, old), is_update=False)
    elif isinstance(obj, tuple) and type(key) is int and record.is_outside(obj):
        record.mark(obj[key], f"{record.name_of(obj)}[{key}]")
    elif isinstance(obj, kinds.CONTAINERS):
        reach.use(record, obj)
    else:
        reach.expose(record, [obj], are_receivers=True)
    return obj[key]


def write(record: Record, obj: Any, key: Any, value: object, is_update: bool = False) -> None:
    """Sets an item, or deletes it if the value is MISSING."""
    method, operands = ("__delitem__", ()) if value is MISSING else ("__setitem__", (value,))
    if calls.is_rewritable(kinds.lookup(type(obj), method)):
        return calls.special(record, obj, method, key, *operands)
    place = place_of(record, obj, key)
    if place and value is not MISSING:
        if not (place.value() is value and kinds.is_guarded_by_identity(value)):  # `ws[0] += 1`
            record.write(place, lambda old: store_entry(obj, place.key, old), is_update)
    elif record.is_outside(obj):
        name = f"{record.name_of(obj)}[{places.shown(key)}]"
        if isinstance(obj, kinds.SEQUENCES):
            reach.use(record, obj)  # the other elements may move
        if isinstance(obj, kinds.MUTABLE):
            record.mutate(obj, name)
        else:
            record.on_write(name)
    return store_entry(obj, key, value)
