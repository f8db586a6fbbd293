"""Reads and writes of attributes, made as Python makes them, and recorded."""

from collections.abc import Sequence
from functools import cached_property
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from sporec._capture import calls, kinds, places, reach
from sporec._capture.kinds import MISSING
from sporec._capture.places import Place
from sporec._capture.record import Record

_ARRAY_LAYOUT = ("shape", "ndim", "size")


def is_watched(record: Record, obj: object) -> bool:
    """Whether the object's attributes or items can lead to anything outside."""
    if type(obj) in kinds.ATOMS or kinds.is_guarded_by_identity(obj):
        return False
    return record.is_outside(obj) or kinds.is_users(type(obj)) or isinstance(obj, super | type)


def read(record: Record, obj: Any, name: str) -> Any:
    if not is_watched(record, obj) or name in kinds.unguarded(obj):
        return getattr(obj, name)
    if isinstance(obj, super):
        return _read_inherited(record, obj, name)
    if isinstance(kinds.lookup(type(obj), "__getattribute__"), FunctionType):
        reach.expose(record, [obj], are_receivers=True)
        return getattr(obj, name)
    try:
        return _read_stored(record, obj, name)
    except AttributeError:
        if kinds.lookup(type(obj), "__getattr__") is MISSING:
            raise
    return calls.special(record, obj, "__getattr__", name)


def _read_stored(record: Record, obj: Any, name: str) -> Any:
    found = kinds.lookup(type(obj), name)
    if isinstance(found, cached_property):  # computed once, as without a trace
        getattr(obj, name)
    guard(record, obj, name, record.is_outside(obj))
    if _own_place(record, obj, name) and name in (kinds.attributes_of(obj) or ()):
        found = MISSING
    if isinstance(obj, type) and (stored := kinds.lookup(obj, name)) is not MISSING:
        if kinds.is_users(type(stored)) and hasattr(type(stored), "__get__"):
            return calls.special(record, stored, "__get__", None, obj)
    elif _runs_python(found):
        return _run_getter(record, found, obj)
    value = kinds.lookup(type(obj), "__getattribute__")(obj, name)
    if record.is_outside(obj) and found is not MISSING and not callable(value):
        _read_native(record, obj, name, value)
    return value


def _read_native(record: Record, obj: object, name: str, value: object) -> None:
    """Follows an attribute that compiled code works out."""
    label = f"{record.name_of(obj)}.{name}"
    if isinstance(obj, np.ndarray) and name in _ARRAY_LAYOUT:
        record.read(places.slot(obj, name, label))
    elif isinstance(obj, np.ndarray):
        reach.use(record, obj)
    elif name == "__dict__":
        record.mark(value, label)


def _read_inherited(record: Record, proxy: Any, name: str) -> Any:
    order = proxy.__self_class__.__mro__
    found = guard_classes(record, order[order.index(proxy.__thisclass__) + 1 :], name, "super()")
    if _runs_python(found) and not isinstance(proxy.__self__, type):
        return _run_getter(record, found, proxy.__self__)
    return getattr(proxy, name)


def _runs_python(descriptor: object) -> bool:
    if isinstance(kinds.lookup(type(descriptor), "__get__"), FunctionType):
        return True
    return isinstance(descriptor, property) and descriptor.fget is not None


def _run_getter(record: Record, descriptor: Any, obj: object) -> Any:
    if isinstance(kinds.lookup(type(descriptor), "__get__"), FunctionType):
        return calls.special(record, descriptor, "__get__", obj, type(obj))
    getter = descriptor.fget
    if kinds.guards_itself(obj) and isinstance(getter, FunctionType) and kinds.is_ours(getter):
        # `self.training` must not guard all of a user's Cell.
        reach.expose(record, reach.named_attributes(record, [obj], getter.__code__))
        return getter(obj)
    return calls.prepare(MethodType(getter, obj))()


def guard(record: Record, obj: Any, name: str, is_outside: bool) -> Any:
    """Guards the places where Python looks for an attribute, and gives what is stored there."""
    owner = record.name_of(obj)
    if isinstance(obj, type):
        found = guard_classes(record, obj.__mro__, name, owner)
        if found is not MISSING:
            return found
    elif is_outside:
        if isinstance(obj, tuple):  # its fields are its items
            reach.use(record, obj)
        if kinds.is_mutable_class(type(obj)):
            record.read(places.summary(obj, type, f"the class of {owner}"))
        if place := _own_place(record, obj, name):
            if place.owner is not obj:
                record.checks.expect(places.slot(obj, "__dict__", f"vars({owner})"), place.owner)
            record.read(place)
            if (value := place.value()) is not MISSING:
                return value
    elif name in (kinds.attributes_of(obj) or ()) and _own_place(record, obj, name):
        return MISSING
    return guard_classes(record, type(obj).__mro__, name, owner)


def guard_classes(record: Record, classes: Sequence[type], name: str, owner: str) -> Any:
    for cls in classes:
        if kinds.is_mutable_class(cls) and record.is_outside(cls):
            record.read(places.class_entry(cls, name, f"{owner}.{name}"))
        if name in cls.__dict__:
            return cls.__dict__[name]
    return MISSING


def _own_place(record: Record, obj: object, name: str) -> Place | None:
    """Where the object itself keeps an attribute, unless a descriptor stands in the way."""
    label = f"{record.name_of(obj)}.{name}"
    found = kinds.lookup(type(obj), name)
    if isinstance(found, MemberDescriptorType) and name != "__dict__":
        return places.slot(obj, name, label)
    if hasattr(type(found), "__set__"):
        return None
    if isinstance(obj, type):
        return places.class_entry(obj, name, label)
    own = kinds.attributes_of(obj)
    return None if own is None else places.entry(own, name, label)


def peek(record: Record, obj: object, name: str) -> Any:
    """The stored value, unguarded, if no code stands between it and the reader."""
    if (place := _own_place(record, obj, name)) is None:
        return MISSING
    if (value := place.value()) is MISSING:
        return kinds.lookup(obj if isinstance(obj, type) else type(obj), name)
    return value


def write(record: Record, obj: Any, name: str, value: object, is_update: bool = False) -> None:
    """Sets an attribute, or deletes it if the value is MISSING."""
    if isinstance(obj, type) and not record.is_outside(obj):
        record.on_write(f"{obj.__name__}.{name}")  # a branch does not keep a class's state apart
    elif kinds.is_guarded_by_identity(obj) and (own := _own_place(record, obj, name)):
        record.write(own, lambda old: store_attribute(obj, name, old), is_update)
    if not is_watched(record, obj) or name in kinds.unguarded(obj):
        return store_attribute(obj, name, value)
    if not record.is_outside(obj) and kinds.has_implicit_methods(type(obj)):
        reach.expose(record, [value])  # its operators are not rewritten
    deletes = value is MISSING
    method, operands = ("__delattr__", ()) if deletes else ("__setattr__", (value,))
    is_custom = calls.is_rewritable(kinds.lookup(type(obj), method))
    place = _own_place(record, obj, name)
    if place is None and not is_custom:
        return _write_through_descriptor(record, obj, name, value)
    if place is not None and record.is_outside(obj):
        if kinds.is_guarded_by_identity(place.value()) and not (deletes or is_custom):
            return _write_over_tensor(record, obj, name, value, place)
        # A user's `__setattr__` might refuse the old value, or count the write again.
        is_raw = is_custom and isinstance(place.owner, dict)
        target, store = (place.owner, store_entry) if is_raw else (obj, store_attribute)
        record.write(place, lambda old: store(target, name, old), is_update)
    if is_custom:
        return calls.special(record, obj, method, name, *operands)
    return store_attribute(obj, name, value)


def _write_over_tensor(record: Record, obj: object, name: str, value: object, place: Place) -> None:
    """`self.w += 1`, and an assignment to a Cell's Parameter, leave the attribute as it was."""
    old = place.value()
    setattr(obj, name, value)
    if (new := place.value()) is old:
        record.read(place)
        return
    put = store_entry if isinstance(place.owner, dict) else store_attribute
    put(place.owner, name, old)  # for the record, which must see the old value and may refuse
    record.write(place, lambda old: store_attribute(obj, name, old), is_update=False)
    put(place.owner, name, new)


def _write_through_descriptor(record: Record, obj: object, name: str, value: object) -> None:
    descriptor = kinds.lookup(type(obj), name)
    deletes = value is MISSING
    operands = (obj,) if deletes else (obj, value)
    method = "__delete__" if deletes else "__set__"
    if calls.is_rewritable(kinds.lookup(type(descriptor), method)):
        return calls.special(record, descriptor, method, *operands)
    if isinstance(descriptor, property):
        setter = descriptor.fdel if deletes else descriptor.fset
        if calls.is_rewritable(setter):
            return calls.prepare(setter, *operands)()
    if not record.is_outside(obj):
        return store_attribute(obj, name, value)
    record.on_write(f"{record.name_of(obj)}.{name}")
    old = getattr(obj, name, MISSING)
    store_attribute(obj, name, value)
    return record.on_undo(lambda: store_attribute(obj, name, old))


def store_attribute(obj: object, name: str, value: object) -> None:
    if value is MISSING:
        delattr(obj, name)
    else:
        setattr(obj, name, value)


def store_entry(container: Any, key: object, value: object) -> None:
    if value is MISSING:
        del container[key]
    else:
        container[key] = value
