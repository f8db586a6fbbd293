"""Takes several training steps in one launch of an Ascend's task list."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sporec import _backends, _devices, _lazy, _trees, context
from sporec._advice import warn_once
from sporec._cache import RecentCache
from sporec._parallel import context as parallel
from sporec._parallel.replicas import check_launch
from sporec._parallel.sharing import whole_inputs
from sporec._scopes import NeedsValues
from sporec._servers import context as servers
from sporec._state import state
from sporec._traced import Traced, arrays_of
from sporec._tracing import type_of
from sporec.common.tensor import Tensor, is_tensor
from sporec_passes import patterns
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


class Sink:
    """A step that is not one graph, whatever its data, is called for each batch instead."""

    def __init__(self, step: Callable[..., Any]) -> None:
        self._step = step
        self._compiled: RecentCache[object, list[Any]] = RecentCache(8)

    def run(self, batches: Iterable[_Batch]) -> Any:
        """Returns the last step's results."""
        for _, alike in itertools.groupby(batches, lambda batch: [x._type for x in batch]):
            for first, *later in _queues(alike):
                results = self._launch(first, later)
        return results

    def _launch(self, first: _Batch, later: Sequence[_Batch]) -> Any:
        _lazy.flush()
        if parallel.job:
            check_launch(parallel.job.settings.devices, parallel.job.rank)
        target = replace(_devices.ascend_target(), is_sunk=True)
        key = tuple([x._type for x in first]), target, patterns.version(), parallel.job
        found = self._compiled.get(key, list)
        try:
            if not (found and found[0].holds()):
                compiled = (traced := self._traced(first)).compile(target)
                found[:] = traced, _backends.load(compiled.plan, compiled.identity)
        except NeedsValues as reason:
            warn_once(f"the loop is not sunk, and the host starts each step, since {reason}")
            return [self._step(*batch) for batch in (first, *later)][-1]
        return found[0].run(_Launch(found[1], later), first)

    def _traced(self, batch: _Batch) -> Traced:
        if servers.post:
            raise NeedsValues("parameter servers hold weights")
        structure, types = _trees.flatten((tuple(batch), {}), is_tensor)[1], [*map(type_of, batch)]
        traced = Traced.of(self._step, structure, types, (), parallel.job, whole_inputs(batch))
        recording = traced.recording
        if recording.row_counts:
            raise NeedsValues("the ranks must compare the sizes of their sparse gradients")
        if recording.single_use or recording.seen or not traced.holds():
            raise NeedsValues(recording.single_use or "Python reads what a step may change")
        return traced


def _queues(batches: Iterator[_Batch]) -> Iterator[list[_Batch]]:
    for first in batches:
        count = _QUEUE_BYTES // max(sum(x._type.nbytes for x in first), 1 << 12)
        yield [first, *itertools.islice(batches, count)]
