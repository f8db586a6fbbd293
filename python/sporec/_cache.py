"""A bounded cache, for compiled code."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class RecentCache(Generic[_K, _V]):
    """Keeps the entries that were used last."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[_K, tuple[_K, _V]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: _K, make: Callable[[], _V]) -> _V:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(entry[0])  # the stored key compares equal at once
                return entry[1]
        value = make()
        with self._lock:
            self._entries[key] = key, value
            if len(self._entries) > self._capacity:
                self._entries.popitem(last=False)
        return value
