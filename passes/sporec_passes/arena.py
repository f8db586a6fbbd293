"""Offsets in one block of memory, for buffers whose lifetimes are known."""

import bisect
import heapq
from collections import defaultdict

from sporec_runtime.plan import ALIGNMENT

_TRIES = 16  # gaps of about the right size that one allocation looks at


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


class Arena:
    """First fit among the gaps, so that recently used memory is used again."""

    def __init__(self) -> None:
        self._live: list[tuple[int, int, int]] = []  # a heap: the last step in use, start, end
        self._top = 0  # all from here on is free
        self._ends: dict[int, int] = {}  # of the gaps, by their starts
        self._starts: dict[int, int] = {}  # by their ends
        self._classes: dict[int, list[int]] = defaultdict(list)  # sorted starts, by size in bits

    def allocate(self, size: int, now: int, until: int) -> int:
        """`now` must not decrease from call to call."""
        while self._live and self._live[0][0] < now:
            self._free(*heapq.heappop(self._live)[1:])
        if not (size := aligned(size)):
            return 0
        bits = size.bit_length()
        fitting = [starts[0] for other, starts in self._classes.items() if other > bits and starts]
        fitting += [at for at in self._classes[bits][:_TRIES] if self._ends[at] - at >= size]
        start = min(fitting, default=self._top)
        if not fitting:
            self._top += size
        elif (end := self._remove_gap(start)) > start + size:
            self._add_gap(start + size, end)
        heapq.heappush(self._live, (until, start, start + size))
        return start

    def _free(self, start: int, end: int) -> None:
        if end in self._ends:
            end = self._remove_gap(end)
        if start in self._starts:
            start = self._starts[start]
            self._remove_gap(start)
        if end == self._top:
            self._top = start
        else:
            self._add_gap(start, end)

    def _add_gap(self, start: int, end: int) -> None:
        self._ends[start], self._starts[end] = end, start
        bisect.insort(self._classes[(end - start).bit_length()], start)

    def _remove_gap(self, start: int) -> int:
        """Returns its end."""
        end = self._ends.pop(start)
        del self._starts[end]
        starts = self._classes[(end - start).bit_length()]
        del starts[bisect.bisect_left(starts, start)]
        return end
