"""Has `with` run the rewritten form of a user's context manager."""

import contextlib
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from sporec._capture import calls, kinds
from sporec._capture.record import Record, active

# All that `contextmanager` returns share one code, as do all that a manager has decorated.
_FACTORY = contextlib.contextmanager(iter).__code__
_DECORATED = contextlib.ContextDecorator()(iter).__code__


class _Converted:
    def __init__(self, record: Record, manager: object) -> None:
        self._record, self._manager = record, manager

    def __enter__(self) -> Any:
        return calls.special(self._record, self._manager, "__enter__")

    def __exit__(self, *error: object) -> Any:
        return calls.special(self._record, self._manager, "__exit__", *error)


def managed(manager: Any) -> Any:
    """What `with` enters in the manager's place."""
    methods = [kinds.lookup(type(manager), name) for name in ("__enter__", "__exit__")]
    if (record := active.record) is None or any(x is kinds.MISSING for x in methods):
        return manager
    return _Converted(record, manager) if any(map(calls.is_rewritable, methods)) else manager


def unwrapped(function: FunctionType) -> Callable[..., Any] | None:
    """One of contextlib's wrappers, made again around the rewritten form of what it wraps."""
    if function.__code__ is not _FACTORY and function.__code__ is not _DECORATED:
        return None
    variables = inspect.getclosurevars(function).nonlocals
    if not calls.is_rewritable(variables["func"]) and function.__code__ is _FACTORY:
        return None
    inner = calls.converted(variables["func"])
    if function.__code__ is _FACTORY:
        return contextlib.contextmanager(inner)

    def decorated(*args: Any, **kwargs: Any) -> Any:
        with managed(_renewed(variables["self"])):
            return inner(*args, **kwargs)

    return decorated


def _renewed(manager: Any) -> Any:
    """A generator's manager serves only once."""
    if isinstance(manager, contextlib._GeneratorContextManager):
        factory = contextlib.contextmanager(calls.converted(manager.func))
        return factory(*manager.args, **manager.kwds)
    if (record := active.record) is not None:
        record.mark(manager, type(manager).__name__)
    return manager._recreate_cm()
