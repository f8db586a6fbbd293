"""Decides, for each call that a trace makes, what runs in its place and what is guarded."""

import functools
import itertools
import sys
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

# Rewritten code calls the hooks, which call this module: so these are imported as modules.
from sporec._capture import attributes, effects, functions, hooks, items, kinds, managers, reach
from sporec._capture.kinds import MISSING
from sporec._capture.record import Record, active

_METHODS = (MethodType, BuiltinFunctionType, MethodWrapperType)
# These learn no more about their arguments than plain syntax does.
_SHALLOW = {len, isinstance, issubclass, id, type, callable, super, bool, partial}
_SHALLOW |= {iter, next, enumerate, zip, reversed, list, tuple, range}
# These only call the functions that they are given, which may thus be the rewritten ones.
_HIGHER_ORDER = frozenset([map, filter, sorted, min, max, functools.reduce, itertools.starmap])
_ONLY_WRITE = {"append", "appendleft", "extend", "extendleft", "add", "discard", "update"}
_ONLY_WRITE |= {"clear", "fill", "__setitem__"}
_READ_AND_WRITE = {"pop", "popleft", "popitem", "setdefault", "insert", "remove", "__delitem__"}
_READ_AND_WRITE |= {"sort", "reverse", "rotate", "move_to_end", "subtract", "put"}
_READ_AND_WRITE |= {"difference_update", "intersection_update", "symmetric_difference_update"}


def converted(function: Any) -> Any:
    """What to call in place of `function`, so that the current recording sees what it reads."""
    if (record := active.record) is None:
        return function
    return _rewritten(record, function) or partial(_call, function)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return prepare(function, *args, **kwargs)()


def special(record: Record, obj: object, name: str, *args: Any) -> Any:
    """Calls a special method, which Python looks for on the class alone."""
    method = attributes.guard_classes(record, type(obj).__mro__, name, type(obj).__name__)
    return _call(kinds.bound(method, obj), *args)


def prepare(function: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """A call, ready to be made. A `partial` adds no frame between the caller and the callee."""
    if not callable(function):
        return function  # calling it raises Python's own error
    if (record := active.record) is None:
        return partial(_FRAME_READERS.get(_key(function), function), *args, **kwargs)
    if type(function) is partial:
        reach.use(record, function)
        return prepare(function.func, *function.args, *args, **function.keywords | kwargs)
    if rewritten := _rewritten(record, function):
        return partial(rewritten, *args, **kwargs)
    if not isinstance(function, (type, FunctionType, *_METHODS)):
        call = attributes.guard_classes(
            record, type(function).__mro__, "__call__", record.name_of(function)
        )
        if isinstance(call, FunctionType):
            if kinds.guards_itself(function) and kinds.is_ours(call):
                return partial(function, *args, **kwargs)  # it converts what it goes on to call
            return prepare(MethodType(call, function), *args, **kwargs)
    return _prepare_unseen(record, function, args, kwargs)


def _key(function: object) -> object:
    """The function, if it is safe to look up in a table."""
    return function if type(function) in (type, FunctionType, BuiltinFunctionType) else None


def is_rewritable(function: object) -> bool:
    return isinstance(function, FunctionType) and (
        kinds.is_rewritten(function) or functions.code_for(function) is not None
    )


def _rewritten(record: Record, function: Any) -> Any:
    """A callable that records its own reads, or None."""
    if isinstance(function, FunctionType):
        if kinds.is_rewritten(function):
            reach.expose(record, [function])
            return function
        if (code := functions.code_for(function)) is None:
            return managers.unwrapped(function)
        record.rewritten.add(function)
        for defaults in reach.signature_parts(record, function):
            reach.use(record, defaults)
        return functions.with_code(function, code, hooks.Scope(function))
    if isinstance(function, MethodType):
        inner = _rewritten(record, function.__func__)
        return inner and MethodType(inner, function.__self__)
    if isinstance(function, staticmethod):
        return _rewritten(record, function.__func__)
    call = kinds.lookup(type(function), "__call__")
    if is_rewritable(call):
        attributes.guard_classes(
            record, type(function).__mro__, "__call__", record.name_of(function)
        )
        return _rewritten(record, MethodType(call, function))
    if call is type.__call__ and kinds.is_users(function):
        for name in ("__new__", "__init__"):
            attributes.guard_classes(record, function.__mro__, name, function.__name__)
        if kinds.has_implicit_methods(function):
            reach.expose(record, [function])
        new, initialize = function.__new__, function.__init__
        is_plain = new is object.__new__ and initialize is object.__init__
        if is_plain or is_rewritable(new) or is_rewritable(initialize):
            return partial(_construct, function)
    return None


def _construct(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    new = converted(cls.__new__) if is_rewritable(cls.__new__) else cls.__new__
    obj = new(cls, *args, **kwargs)
    if cls in type(obj).__mro__:
        initialize = kinds.bound(kinds.lookup(type(obj), "__init__"), obj)
        if (result := _call(initialize, *args, **kwargs)) is not None:
            raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return obj


def _prepare_unseen(record: Record, function: Any, args: Any, kwargs: Any) -> Callable[[], Any]:
    """Prepares a call to code that is not rewritten, by guarding all that it is given."""
    key = _key(function)
    receiver = function.__self__ if isinstance(function, _METHODS) else None
    if isinstance(function, MethodWrapperType) and function.__qualname__ == "object.__init__":
        return partial(function, *args, **kwargs)  # it reads nothing
    effects.note(record, function, receiver, args)
    if key in _FRAME_READERS and not args:
        if function is globals:
            record.mark(sys._getframe(2).f_globals, "globals()")
            reach.use(record, sys._getframe(2).f_globals)
        return partial(_FRAME_READERS[key], **kwargs)
    if key in _REFLECTION and not kwargs:
        counts, stand_in = _REFLECTION[key]
        if len(args) in counts and (len(args) == 1 or isinstance(args[1], str)):
            return partial(stand_in, record, *args)
    is_container = isinstance(receiver, kinds.CONTAINERS) and not kinds.is_users(
        getattr(function, "__func__", object)
    )
    code = getattr(function, "__func__", function)
    is_ours = kinds.is_ours(code if isinstance(code, type | FunctionType) else type(code))
    if key in _HIGHER_ORDER or is_ours or (is_container and function.__name__ == "sort"):
        args = [_as_callback(record, value) for value in args]
        kwargs = {name: _as_callback(record, value) for name, value in kwargs.items()}
    if is_container:
        _guard_container_method(record, receiver, function.__name__, args)
    elif key not in _SHALLOW:
        reach.expose(record, [function], are_receivers=True)
        if isinstance(code, FunctionType) and kinds.is_users(code):
            reach.expose(record, reach.named_attributes(record, [receiver, *args], code.__code__))
    if not (key in _SHALLOW or is_container):
        reach.expose(record, [v for v in (*args, *kwargs.values()) if not _is_callback(v)])
    return partial(functions.settings.substitutes.get(key, function), *args, **kwargs)


def _as_callback(record: Record, value: object) -> object:
    return (isinstance(value, FunctionType | MethodType) and _rewritten(record, value)) or value


def _is_callback(value: object) -> bool:
    """Whether it is a rewritten method, which sees for itself what it reads of its object."""
    return isinstance(value, MethodType) and kinds.is_rewritten(value.__func__)


def _guard_container_method(record: Record, container: Any, name: str, args: Any) -> None:
    if not record.is_outside(container):
        return
    if name == "get" and args and (place := items.place_of(record, container, args[0])):
        reach.use(record, record.read(place))
        return
    if name not in _ONLY_WRITE:
        reach.use(record, container)
    if name in _ONLY_WRITE or name in _READ_AND_WRITE:
        record.mutate(container, f"{record.name_of(container)}.{name}()", clears=name == "clear")


def _getattr(record: Record, obj: object, name: str, default: object = MISSING) -> Any:
    try:
        value = attributes.read(record, obj, name)
    except AttributeError:
        if default is MISSING:
            raise
        return default
    reach.use(record, value)
    return value


def _hasattr(record: Record, obj: object, name: str) -> bool:
    try:
        attributes.read(record, obj, name)
    except AttributeError:
        return False
    return True


def _setattr(record: Record, obj: object, name: str, value: object = MISSING) -> None:
    attributes.write(record, obj, name, value)


def _vars(record: Record, obj: object) -> Any:
    vars(obj)  # for its error
    return _getattr(record, obj, "__dict__")


def _locals(*args: object) -> dict[str, Any]:
    if args:
        return vars(*args)
    variables = sys._getframe(1).f_locals
    return {name: v for name, v in variables.items() if not name.startswith(kinds.PREFIX)}


_FRAME_READERS: dict[object, Any] = {locals: _locals, vars: _locals, globals: globals}
# For each builtin: the numbers of arguments that it takes, and its recording form.
_REFLECTION: dict[object, tuple[tuple[int, ...], Callable[..., Any]]] = {
    getattr: ((2, 3), _getattr),
    hasattr: ((2,), _hasattr),
    vars: ((1,), _vars),
    setattr: ((3,), _setattr),
    delattr: ((2,), _setattr),
}
