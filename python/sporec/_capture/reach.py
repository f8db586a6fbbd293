"""Guards all that can be reached from a value, where the reads themselves cannot be seen."""

import dis
import io
from collections.abc import Iterable, Iterator
from functools import partial
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, cast

from sporec._capture import kinds, places
from sporec._capture.checks import members_of
from sporec._capture.record import Record


def use(record: Record, value: object) -> None:
    """Guards what plain syntax, such as a loop or a test, can learn from an outside value."""
    waiting = [value]
    while waiting:
        obj = waiting.pop()
        if id(obj) in record.used or not record.is_outside(obj):
            continue
        record.used.add(id(obj))
        if isinstance(obj, kinds.CONTAINERS):
            waiting += _contents(record, obj)
        elif isinstance(obj, partial):
            waiting += _partial_parts(record, obj)
        elif isinstance(obj, Iterator) and not isinstance(obj, io.IOBase):
            record.on_advance(record.name_of(obj))  # from here on, no hook sees what reads it
        elif kinds.has_implicit_methods(type(obj)):
            expose(record, [obj], are_receivers=True)


def expose(record: Record, values: Iterable[object], are_receivers: bool = False) -> None:
    """Guards what code that is not rewritten can learn from the values."""
    waiting = [(value, are_receivers) for value in values]
    seen: dict[int, object] = {}  # those made by the trace may change, and are walked each time
    while waiting:
        obj, is_receiver = waiting.pop()
        if type(obj) in kinds.ATOMS or id(obj) in record.exposed or id(obj) in seen:
            continue
        if kinds.is_guarded_by_identity(obj):
            continue
        if kinds.guards_itself(obj) and not is_receiver:
            if not kinds.has_implicit_methods(type(obj)):
                continue
            is_receiver = True  # a loop over a CellList is a call that no hook sees
        seen[id(obj)] = obj
        if record.is_outside(obj) and (is_receiver or not kinds.is_ours(type(obj))):
            record.exposed.add(id(obj))
        if isinstance(obj, MethodType | BuiltinMethodType):
            waiting.append((obj.__self__, True))
        for part in _parts(record, obj, is_receiver):
            if isinstance(part, FunctionType) and kinds.is_ours(type(obj)):
                hand_over(record, part)
            else:
                waiting.append((part, False))


def hand_over(record: Record, function: FunctionType) -> None:
    """Guards a function from its code when the trace ends, unless it has been run rewritten."""
    record.handed_over.add(function)


def settle(record: Record) -> None:
    done: set[FunctionType] = set()
    while waiting := record.handed_over - record.rewritten - done:
        done |= waiting
        expose(record, waiting)


def _parts(record: Record, obj: Any, is_receiver: bool) -> Iterator[object]:
    if isinstance(obj, FunctionType):
        yield from _function_parts(record, obj)
    elif isinstance(obj, MethodType | staticmethod | classmethod):
        yield obj.__func__
    elif isinstance(obj, property):
        yield obj.fget
    elif isinstance(obj, partial):
        yield from _partial_parts(record, obj)
    elif isinstance(obj, type):
        yield from _class_parts(record, obj)
    elif isinstance(obj, ModuleType):
        return
    else:
        if isinstance(obj, kinds.CONTAINERS):
            yield from _contents(record, obj)
        if kinds.is_record(obj) or (is_receiver and kinds.is_ours(type(obj))):
            yield from _attributes(record, obj)
            yield type(obj)
        elif callable(obj):  # such as the result of `functools.cache`
            yield (kinds.attributes_of(obj) or {}).get("__wrapped__")


def _contents(record: Record, container: Any) -> list[object]:
    if not record.is_outside(container):
        if isinstance(container, dict):
            return [*dict.keys(container), *dict.values(container)]
        return [] if isinstance(container, kinds.ARRAYS) else list(container)
    name, before = record.name_of(container), record.before(container)
    if isinstance(container, kinds.ARRAYS):
        record.read(places.summary(container, places.array_contents, name))
        return []
    if isinstance(container, kinds.MUTABLE):
        record.read(places.summary(container, len, f"len({name})"))
    if isinstance(container, kinds.SEQUENCES):
        indices = range(len(before))
        return [record.read(places.element(container, i, f"{name}[{i}]")) for i in indices]
    members = list(members_of(before))
    for index, member in enumerate(members):
        record.mark(member, f"{name}[{index}]" if isinstance(container, tuple) else f"<in {name}>")
    if isinstance(container, dict | set):
        record.read_members(container, name)
    if isinstance(container, dict):
        entries = [places.entry(container, k, f"{name}[{places.shown(k)}]") for k in members]
        members += map(record.read, entries)
    return members


def _partial_parts(record: Record, function: partial[Any]) -> list[object]:
    parts = {"func": function.func, "args": function.args, "keywords": function.keywords}
    if record.is_outside(function):
        for key, part in parts.items():
            record.mark(part, f"{record.name_of(function)}.{key}")
    return list(parts.values())


def _attributes(record: Record, obj: object) -> Iterator[object]:
    name, skipped = record.name_of(obj), kinds.unguarded(obj)
    own = kinds.attributes_of(obj)
    found = (
        [places.entry(own, key, f"{name}.{key}") for key in own if key not in skipped]
        if own
        else []
    )
    for cls in filter(kinds.is_users, type(obj).__mro__):
        for key, attribute in vars(cls).items():
            if isinstance(attribute, MemberDescriptorType) and key not in skipped:
                found.append(places.slot(obj, key, f"{name}.{key}"))
    if not record.is_outside(obj):
        yield from (place.value() for place in found)
        return
    if own is not None:
        record.read(places.summary(own, len, f"the number of attributes of {name}"))
    for place in found:
        record.read(place)
        yield place.value()


def _class_parts(record: Record, cls: type) -> Iterator[object]:
    for base in filter(kinds.is_users, cls.__mro__):
        for key, value in list(vars(base).items()):
            is_special = key.startswith("__") and key.endswith("__")
            if is_special and not isinstance(value, FunctionType):
                continue
            if record.is_outside(base):
                record.read(places.class_entry(base, key, f"{base.__name__}.{key}"))
            if isinstance(value, FunctionType) and key not in kinds.IMPLICIT:
                hand_over(record, value)
            else:
                yield value


def signature_parts(record: Record, function: FunctionType) -> list[object]:
    """Guards a function's code and defaults, and gives the defaults."""
    name = function.__name__
    record.read(places.slot(function, "__code__", f"the code of {name}"))
    keys = ["__defaults__"] + ["__kwdefaults__"] * bool(function.__code__.co_kwonlyargcount)
    return [record.read(places.slot(function, key, f"{name}.{key}")) for key in keys]


def closure_parts(record: Record, function: FunctionType) -> list[object]:
    """Gives the values of a function's free variables, and guards them if it is outside."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found = [places.variable(cell, n) for n, cell in cells if not n.startswith(kinds.PREFIX)]
    if record.is_outside(function):
        for place in found:
            record.read(place)
    return [place.value() for place in found]


def global_value(record: Record, function: FunctionType, name: str) -> object:
    value = record.read(places.entry(function.__globals__, name, name))
    if name in function.__globals__:
        return value
    builtins = cast(Any, function).__builtins__
    return record.read(places.entry(builtins, name, name))


def _function_parts(record: Record, function: FunctionType) -> Iterator[object]:
    if kinds.is_rewritten(function):  # it sees all but the variables of the call that made it
        if record.is_outside(function):
            yield from signature_parts(record, function) + closure_parts(record, function)
    elif kinds.is_users(function):
        record.mark(function, function.__name__)
        record.exposed.add(id(function))
        values = signature_parts(record, function) + closure_parts(record, function)
        for code in _code_within(function.__code__):
            loads = [
                i for i in dis.get_instructions(code) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            ]
            values += [global_value(record, function, load.argval) for load in loads]
        yield from named_attributes(record, values, function.__code__)
    else:
        yield from _wrapped_by_library(record, function)


def _wrapped_by_library(record: Record, function: FunctionType) -> Iterator[object]:
    """The callables in the closure of a library's wrapper. The rest is the library's own state."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    for name, cell in cells:
        value = places.variable(cell, name).value()
        if not callable(value):
            continue
        if record.is_outside(function):
            record.mark(value, name)
        if not kinds.is_ours(function) or _is_our_function(value):
            yield value  # a wrapper of a wrapper, such as `grad`, must still mark what it wraps
        elif isinstance(inner := getattr(value, "__func__", value), FunctionType):
            hand_over(record, inner)


def _is_our_function(value: object) -> bool:
    return isinstance(value, FunctionType) and kinds.is_ours(value)


def named_attributes(record: Record, values: list[Any], code: CodeType) -> Iterator[object]:
    """The values, and those attributes of the modules and Cells among them that the code names."""
    names = {name for inner in _code_within(code) for name in inner.co_names}
    seen = set()
    while values:
        yield (value := values.pop())
        is_namespace = isinstance(value, ModuleType) or kinds.guards_itself(value)
        if is_namespace and record.is_outside(value) and id(value) not in seen:
            seen.add(id(value))
            own, owner = vars(value), record.name_of(value)
            for key in sorted(names.intersection(own) - kinds.unguarded(value)):
                values.append(record.read(places.entry(own, key, f"{owner}.{key}")))


def _code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_within(constant)
