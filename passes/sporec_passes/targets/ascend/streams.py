"""Deals the tasks out to streams, and orders those with events.

The compute streams are one thread, each of which starts the next. Any other stream serves one
stretch between labels: it is started at the stretch's beginning, and awaited by its end.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from sporec_dialects import IRError
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import AI_CPU, Buffer, Task, TaskList
from sporec_dialects.mlir import ir
from sporec_runtime.ascend import hardware

COMPUTE, HCCL, INDEPENDENT, HOST = "compute", "HCCL", "independent", "host"
_KERNELS = dict.fromkeys((COMPUTE, INDEPENDENT), hardware.MOST_KERNELS)  # of a stream
_KERNELS |= {HCCL: hardware.MOST_COLLECTIVES, HOST: 200}  # which leaves room for its events
_MAIN = -1  # stands for all compute streams until they are cut


def with_streams(model: TaskList) -> TaskList:
    dealer = _Dealer(model)
    tasks = [task for task in model.tasks if task.stream >= 0]
    stretch: list[Task] = []
    for task in (task for task in model.tasks if task.stream < 0):
        if isinstance(task.op, t.Numbered | t.LabelSwitch):
            tasks += dealer.dealt(stretch, task)
            stretch = []
        else:
            stretch.append(task)
    tasks = [*dealer.cut([*tasks, *dealer.dealt(stretch, None)])]
    if len(dealer.streams) > hardware.MOST_STREAMS:
        counts = ", ".join(f"{n} {kind}" for kind, n in Counter(dealer.streams).most_common())
        raise IRError(
            ir.Location.current,
            f"the model needs {len(dealer.streams)} streams ({counts}), but an Ascend device has "
            f"{hardware.MOST_STREAMS}. Each holds {_KERNELS[COMPUTE]} kernels or "
            f"{_KERNELS[HCCL]} collectives",
        )
    return replace(model, tasks=tasks, streams=tuple(dealer.streams))


class _Dealer:
    def __init__(self, model: TaskList) -> None:
        self._first = len(model.streams)
        self.streams = [*model.streams, COMPUTE][: self._first + bool(model.tasks)]
        self._events = itertools.count(sum(isinstance(x.op, t.Send) for x in model.tasks))
        writers = (task for task in model.tasks if not isinstance(task.op, t.AtomicClean))
        self._writes = Counter(y for task in writers for y in task.outputs)

    def _new(self, kind: str) -> int:
        self.streams.append(kind)
        return len(self.streams) - 1

    def _kinds(self, tasks: Sequence[Task]) -> list[str]:
        has_host = any(isinstance(task.op, t.Kernel) and task.op.runs_on_host for task in tasks)
        kinds: list[str] = []
        for task in reversed(tasks):
            op, is_kernel = task.op, isinstance(task.op, t.Kernel)
            if isinstance(op, t.AtomicClean):
                kinds.append(kinds[-1] if kinds else COMPUTE)
            elif isinstance(op, t.Hccl):
                kinds.append(HCCL)
            elif (
                has_host
                and (is_kernel or op == t.Memcpy())
                and any(x.on_host for x in task.buffers)
            ):
                kinds.append(HOST)
            else:
                kinds.append(INDEPENDENT if self._is_independent(task) else COMPUTE)
        return kinds[::-1]

    def _is_independent(self, task: Task) -> bool:
        return (
            isinstance(task.op, t.Kernel)
            and task.op.unit == AI_CPU
            and all(x.space == "constant" for x in task.inputs)
            and all(self._writes[y] == 1 for y in task.outputs)
        )

    def dealt(self, stretch: list[Task], end: Task | None) -> list[Task]:
        """The stretch and the task that ends it, with starts and events."""
        kinds, streams = self._kinds(stretch), list[int]()
        counts, current = Counter[str](), {COMPUTE: _MAIN}
        for task, kind in zip(stretch, kinds, strict=True):
            is_full = counts[kind] >= _KERNELS[kind]
            if kind != COMPUTE and (kind not in current or is_full):
                current[kind], counts[kind] = self._new(kind), 0
            counts[kind] += not isinstance(task.op, t.AtomicClean)
            streams.append(current[kind])
        needs = [*_dependencies(stretch, kinds)]
        lasts = {stream: at for at, stream in enumerate(streams) if stream != _MAIN}
        if end:
            stretch, streams, needs = (
                [*stretch, end],
                [*streams, _MAIN],
                [*needs, {*lasts.values()}],
            )
        done = [Task(t.StreamActive(stream)) for stream in lasts]
        sends, waits = self._ordered(streams, needs)
        for at, (task, stream) in enumerate(zip(stretch, streams, strict=True)):
            done += [Task(t.Recv(event), stream=stream) for event in waits[at]]
            done.append(replace(task, stream=stream))
            done += [Task(t.Send(event), stream=stream) for event in sends[at]]
        return done

    def _ordered(
        self, streams: Sequence[int], needs: Sequence[set[int]]
    ) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """The events after each task, and before it. None is implied by the others."""
        sends, waits = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        # For each stream, the last task of every other that it has seen.
        known = defaultdict[int, dict[int, int]](dict)
        after: list[dict[int, int]] = []
        for at, stream in enumerate(streams):
            seen = known[stream] | {stream: at}
            for need in sorted(needs[at], reverse=True):
                if seen.get(streams[need], -1) < need:
                    sends[need].append(event := next(self._events))
                    waits[at].append(event)
                    seen |= {s: last for s, last in after[need].items() if last > seen.get(s, -1)}
            known[stream] = seen
            after.append(seen)
        return sends, waits

    def cut(self, tasks: list[Task]) -> Iterator[Task]:
        """A clean stays on the stream of its kernel."""
        stream, kernels, count, is_tied = self._first, 0, 0, False
        for task in tasks:
            if task.stream != _MAIN:
                yield task
                continue
            is_kernel = not isinstance(task.op, t.Numbered | t.LabelSwitch | t.Memcpy)
            is_full = (
                is_kernel and kernels + isinstance(task.op, t.AtomicClean) >= _KERNELS[COMPUTE]
            )
            if (is_full and not is_tied) or count >= hardware.MOST_TASKS - 1:
                yield Task(t.StreamActive(following := self._new(COMPUTE)), stream=stream)
                stream, kernels, count = following, 0, 0
            yield replace(task, stream=stream)
            kernels, count = kernels + is_kernel, count + 1
            is_tied = isinstance(task.op, t.AtomicClean) or (is_tied and not is_kernel)


def _dependencies(tasks: Sequence[Task], kinds: Sequence[str]) -> Iterator[set[int]]:
    """For each task, the earlier ones that it must follow.

    The collectives keep their order, and the host's kernels theirs. A host call may raise, or wait
    for another rank, and so keeps its place among both.
    """
    writer: dict[Hashable, int] = {}
    readers = defaultdict[Hashable, list[int]](list)
    for at, (task, kind) in enumerate(zip(tasks, kinds, strict=True)):
        turns = (HCCL, HOST) if isinstance(task.op, t.HostCall) else {kind} & {HCCL, HOST}
        written: list[Buffer | str] = [*task.outputs, *turns]
        needs = {writer[x] for x in (*task.inputs, *written) if x in writer}
        yield needs.union(*(readers[y] for y in written))
        for x in task.inputs:
            readers[x].append(at)
        for y in written:
            writer[y], readers[y] = at, []
