"""What rewritten code calls. Outside a recording, each hook gives the original behaviour."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from sporec._capture import attributes, calls, items, kinds, managers, places, reach
from sporec._capture.kinds import MISSING
from sporec._capture.places import Place
from sporec._capture.record import Record, active


def _same(value: Any) -> Any:
    return value


def _used(value: Any) -> Any:
    if (record := active.record) is not None:
        reach.use(record, value)
    return value


def _before_update(record: Record, old: object, place_is_read: Callable[[], Any]) -> Any:
    """The left operand of `+=`. A number is not read: a graph does not depend on a counter."""
    if type(old) in kinds.ATOMS or type(old) is tuple:
        return old
    value = place_is_read()
    if isinstance(value, kinds.MUTABLE) and record.is_outside(value):
        record.mutate(value, record.name_of(value))
        return value
    return _used(value)


class _Accessor:
    """Stands for the object left of a dot or a bracket, so that Python's own syntax does the rest:
    slices, private names, and the order of evaluation in every kind of assignment."""

    __slots__ = ("state",)

    def __init__(self, record: Record, obj: object, finish: Callable[[Any], Any] | None) -> None:
        """`finish` is applied to what is read. None marks an augmented assignment."""
        _STATE.__set__(self, (record, obj, finish))

    def __getattribute__(self, name: str) -> Any:
        record, obj, finish = _STATE.__get__(self)
        if finish:
            return finish(attributes.read(record, obj, name))
        old = attributes.peek(record, obj, name)
        return _before_update(record, old, lambda: attributes.read(record, obj, name))

    def __setattr__(self, name: str, value: object) -> None:
        record, obj, finish = _STATE.__get__(self)
        attributes.write(record, obj, name, value, is_update=finish is None)

    def __delattr__(self, name: str) -> None:
        record, obj, _ = _STATE.__get__(self)
        attributes.write(record, obj, name, MISSING)

    def __getitem__(self, key: object) -> Any:
        record, obj, finish = _STATE.__get__(self)
        if finish:
            return finish(items.read(record, obj, key))
        place = items.place_of(record, obj, key)
        old = place.value() if place else MISSING
        return _before_update(record, old, lambda: items.read(record, obj, key))

    def __setitem__(self, key: object, value: object) -> None:
        record, obj, finish = _STATE.__get__(self)
        items.write(record, obj, key, value, is_update=finish is None)

    def __delitem__(self, key: object) -> None:
        record, obj, _ = _STATE.__get__(self)
        items.write(record, obj, key, MISSING)


_STATE = vars(_Accessor)["state"]


def _accessor(finish: Callable[[Any], Any] | None) -> Any:
    def hook(obj: object) -> Any:
        record = active.record
        if record is None or not attributes.is_watched(record, obj):
            return obj
        return _Accessor(record, obj, finish)

    return staticmethod(hook)


def _target(obj: object) -> Any:
    """A write to a tensor's attribute is recorded too, though reads of them are not."""
    record = active.record
    if record and (attributes.is_watched(record, obj) or kinds.is_guarded_by_identity(obj)):
        return _Accessor(record, obj, _used)
    return obj


class _Variables:
    """A function's globals or free variables. As a subscript, it is the target of assignments."""

    def __init__(self, function: FunctionType, cells: dict[str, CellType] | None) -> None:
        self._function, self._cells = function, cells

    def _place(self, name: str) -> Place:
        if self._cells is None:
            return places.entry(self._function.__globals__, name, name)
        return places.variable(self._cells[name], name)

    def base(self, name: str) -> Callable[[Any], Any]:
        """Comes before the variable is read, since a NameError is a result too."""
        if (record := active.record) is not None:
            if self._cells is None:
                reach.global_value(record, self._function, name)
            else:
                record.read(self._place(name))
        return _same

    def whole(self, name: str) -> Callable[[Any], Any]:
        self.base(name)
        return _used

    def assigned(self, name: str, value: Any, is_update: bool = False) -> Any:
        """Comes before the variable is bound to the value."""
        if (record := active.record) is not None:
            place = self._place(name)
            if not (place.value() is value and kinds.is_guarded_by_identity(value)):  # `w += 1`
                record.write(place, lambda old: self._store(name, old), is_update)
        return value

    def __getitem__(self, target: tuple[str, bool]) -> Any:
        name, _ = target
        old = self._existing(name)
        if (record := active.record) is None:
            return old
        return _before_update(record, old, lambda: self.base(name)(old))

    def __setitem__(self, target: tuple[str, bool], value: object) -> None:
        name, is_update = target
        self._store(name, self.assigned(name, value, is_update))

    def __delitem__(self, target: tuple[str, bool]) -> None:
        self._existing(target[0])
        self[target] = MISSING

    def _existing(self, name: str) -> Any:
        if (value := self._place(name).value()) is MISSING:
            raise NameError(f"name {name!r} is not defined", name=name)
        return value

    def _store(self, name: str, value: object) -> None:
        if self._cells is None:
            attributes.store_entry(self._function.__globals__, name, value)
        else:
            attributes.store_attribute(self._cells[name], "cell_contents", value)


class Scope:
    """The hooks of one function."""

    whole = _accessor(_used)
    base = _accessor(_same)
    updated = _accessor(None)
    target = staticmethod(_target)

    def __init__(self, function: FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.globals, self.cells = _Variables(function, None), _Variables(function, cells)
        self.prepare, self.converted = calls.prepare, calls.converted
        self.managed = managers.managed
        self._package = function.__globals__.get("__package__")

    @staticmethod
    def exposed(value: Any, *patterns: Callable[[], object]) -> Any:
        """For a value that is compared, formatted or matched. `patterns` read what cases name."""
        if (record := active.record) is not None:
            reach.expose(record, [value])
            for pattern in patterns:
                with contextlib.suppress(NameError, AttributeError):  # raised if the case is tried
                    pattern()
        return value

    def imported(self, module: str, *names: str) -> None:
        """Comes after `from module import names`."""
        if (record := active.record) is not None:
            source = sys.modules[importlib.util.resolve_name(module, self._package)]
            for name in names:
                reach.use(record, attributes.guard(record, source, name, is_outside=True))
