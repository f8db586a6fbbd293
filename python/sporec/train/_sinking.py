"""Takes several training steps in one launch of an Ascend's task list."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from sporec import _devices, context
from sporec._advice import warn_once
from sporec._cache import RecentCache
from sporec._jit import Graphs, Variant
from sporec._servers import context as servers
from sporec._state import state
from sporec._traced import Traced, arrays_of
from sporec.common.tensor import Tensor
from sporec_runtime import Program

_QUEUE_BYTES = 256 << 20  # of batches that wait for a launch

_Batch = Sequence[Tensor]


def has_sink() -> bool:
    return context.get_context("device_target") == "Ascend"


def sinks_graphs() -> bool:
    return has_sink() and context.get_context("mode") == context.GRAPH_MODE and not state.scope


@dataclass
class _Launch:
    """Stands in for a program, and goes on from its first batch to the later ones."""

    program: Program
    later: Sequence[_Batch]
    on_gpu = False

    def run(self, arguments: Sequence[Any], weights_key: object) -> list[Any]:
        later = [dict(enumerate(arrays_of(batch, None))) for batch in self.later]
        return self.program.run_steps(arguments, later, weights_key)


class Sink(Graphs):
    """A call takes the batches that wait too, unless Python must run between the steps."""

    def __init__(self, step: Callable[..., Any]) -> None:
        super().__init__()
        self._step, self._waiting = step, deque[_Batch]()
        self._sunk: RecentCache[Variant, Variant] = RecentCache(8)

    def run(self, batches: Iterable[_Batch]) -> Any:
        """Returns the last step's results."""
        for _, alike in itertools.groupby(batches, lambda batch: [x._type for x in batch]):
            for queue in _queues(alike):
                self._waiting = queue
                while self._waiting:
                    results = self.call(self._step, self._waiting.popleft(), {})
        return results

    def _run(self, variant: Variant, inputs: list[Any], is_plain: bool) -> Any:
        traced = variant.traced
        if reason := _obstacle(traced):
            warn_once(f"the loop is not sunk, and the host starts each step, since {reason}")
            return traced.run(variant.program, inputs)
        target = replace(_devices.ascend_target(), is_sunk=True)
        program = self._sunk.get(variant, lambda: Variant(traced, target)).program
        later, self._waiting = self._waiting, deque()
        return traced.run(cast(Program, _Launch(program, later)), inputs)


def _obstacle(traced: Traced) -> str:
    recording = traced.recording
    if servers.post:
        return "parameter servers hold weights"
    if recording.row_counts:
        return "the ranks must compare the sizes of their sparse gradients"
    if recording.single_use or recording.seen or not traced.holds():
        return recording.single_use or "Python reads what a step may change"
    return ""


def _queues(batches: Iterator[_Batch]) -> Iterator[deque[_Batch]]:
    for first in batches:
        count = _QUEUE_BYTES // max(sum(x._type.nbytes for x in first), 1 << 12)
        yield deque([first, *itertools.islice(batches, max(count - 1, 0))])
