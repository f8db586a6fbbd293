"""A bounded cache, for compiled code."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

from sporec_dialects.exclusion import lock_awaited_by_fork

_K = TypeVar("_K")
_V = TypeVar("_V")

_lock = lock_awaited_by_fork()


class RecentCache(Generic[_K, _V]):
    """Keeps the entries that were used last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[_K, tuple[_K, _V]] = OrderedDict()

    def get(self, key: _K, make: Callable[[], _V]) -> _V:
        with _lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(entry[0])  # the stored key compares equal at once
                return entry[1]
        made = key, make()
        with _lock:
            entry = self._entries.setdefault(key, made)  # another thread may have been faster
            is_full = len(self._entries) > self._capacity
            dropped = self._entries.popitem(last=False) if is_full else None
        del dropped  # its finalizers may run any code, and so not under the lock
        return entry[1]
