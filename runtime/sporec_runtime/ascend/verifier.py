"""Proves a task list right for every interleaving of its streams and every path through it.

One walk visits all tasks, without taking any jump, and a sunk loop twice. Vector clocks on that
walk find what is unordered. That covers all paths, as no stream may run on past a label but the
one that fetches batches, and no jump may skip or repeat what reaches across a label. Without races
one order is as good as any, so `contents` may then follow the tensors along the walk and its jumps.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sporec_runtime.ascend import hardware
from sporec_runtime.ascend.contents import Successors, check_contents, successors_in
from sporec_runtime.ascend.model import (
    GUARDS,
    LIBRARY,
    Kind,
    Model,
    Task,
    TaskListError,
    Tensor,
    Unit,
)
from sporec_runtime.ascend.streams import Streams

_Clock = dict[int, int]
"""How many tasks of each stream are known to have ended."""
_TARGETS = dict.fromkeys(Kind, 1) | dict.fromkeys((Kind.Kernel, Kind.HCCL, Kind.MemcpyAsync), 0)
_MOST = {Kind.Kernel: hardware.MOST_KERNELS, Kind.HCCL: hardware.MOST_COLLECTIVES}
_OPERANDS = {Kind.MemcpyAsync: (1, 1), Kind.StreamSwitch: (2, 0), Kind.LabelSwitch: (1, 0)}


def verify(model: Model) -> None:
    """Raises TaskListError with the first fault."""
    check_form(model)
    order = walk(model)
    successors = successors_in(order)
    _check_reach(model, order, successors)
    check_contents(model, order, successors)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise TaskListError(otherwise)


def check_form(model: Model) -> None:
    """What takes no order to see: limits, numbers and addresses."""
    streams, total = len(model.streams), model.weight_size + model.memory_size
    _require(
        streams <= hardware.MOST_STREAMS,
        f"the model needs {streams} streams, but a device has {hardware.MOST_STREAMS}",
    )
    _require(total <= hardware.POOL_BYTES, f"the model needs {total} bytes, more than the pool")
    for number, x in enumerate(model.tensors):
        start, end = (0, model.weight_size) if x.space.is_weight else (model.weight_size, total)
        is_inside = x.is_on_host or (0 <= start <= x.address and x.end <= end)
        if not is_inside or x.address % hardware.BLOCK or min(x.spec.shape, default=0) < 0:
            raise TaskListError(f"{model.describe(number)} is misaligned, or outside the memory")
    used = {*model.heads, *(task.stream for task in model.tasks)}
    _require(used == {*range(streams)}, f"the streams are not numbered from 0 to {streams - 1}")
    for stream, tasks in enumerate(model.by_stream):
        most = hardware.MOST_TASKS
        _require(0 < len(tasks) <= most, f"stream {stream} has {len(tasks)} tasks, not 1 to {most}")
        kinds = Counter(task.kind for task in tasks if not task.is_clean)
        for kind, most in _MOST.items():
            found = f"{kinds[kind]} {kind.name} tasks"
            _require(kinds[kind] <= most, f"stream {stream} has {found}, not at most {most}")
    for task in model.tasks:
        _check_task(model, task)
    counts = Counter((task.kind, *task.targets) for task in model.tasks)
    for kind in (Kind.Send, Kind.Recv):
        for event in itertools.chain((x[1] for x in counts if x[0] == kind), range(model.events)):
            _require(0 <= event < model.events, f"event {event} is not among the {model.events}")
            count = counts[kind, event]
            _require(count == 1, f"event {event} has {count} {kind.name} tasks, not 1")
    for label in model.labels:
        _require(counts[Kind.LabelSet, label] == 1, f"label {label} is set twice")


def _check_task(model: Model, task: Task) -> None:
    def require(holds: object, otherwise: str) -> None:
        if not holds:
            raise TaskListError(f"{task} {otherwise}")

    numbers = task.inputs + task.outputs
    require(all(0 <= at < len(model.tensors) for at in numbers), "names an unknown tensor")
    operands = [model.tensors[at] for at in numbers]
    require(task.kind == Kind.LabelSwitch or len(task.targets) == _TARGETS[task.kind], "is damaged")
    require(all(model.tensors[at].is_writable for at in task.outputs), "writes to what is fixed")
    if task.kind != Kind.MemcpyAsync:
        is_host = task.unit == Unit.Host
        require(all(x.is_on_host == is_host for x in operands), "uses the other side's memory")
    require(1 <= task.blocks <= hardware.CORES, f"asks for {task.blocks} cores")
    if task.kind == Kind.Kernel and not (task.kernel or task.function):
        require(task.name in LIBRARY, "names no kernel")
        inputs, outputs = LIBRARY[task.name]
        fits = inputs == len(task.inputs) and outputs in (None, len(task.outputs))
        require(fits, "has the wrong number of tensors")
    if task.is_jump:
        require(task.targets and {*task.targets} <= model.labels.keys(), "names an unset label")
    if task.kind in (Kind.StreamActive, Kind.StreamSwitch):
        require(0 <= task.targets[0] < len(model.streams), "starts an unknown stream")
    if task.kind not in (Kind.Kernel, Kind.HCCL):
        counts = len(task.inputs), len(task.outputs)
        require(counts == _OPERANDS.get(task.kind, (0, 0)), "has the wrong number of tensors")
    if task.kind == Kind.MemcpyAsync:
        require(operands[0].size == operands[1].size, "copies between tensors of two sizes")
    if task.kind in (Kind.LabelSwitch, Kind.StreamSwitch):
        require(all(x.spec == ((), "int32") for x in operands), "needs int32 scalars")
    if task.kind == Kind.HCCL:
        count = len(task.inputs)
        require(len(task.outputs) == count + GUARDS, "needs an output for each input, and guards")
        *data, a, b, c, d = operands
        for row in ([a, *data[:count], b], [c, *data[count:], d]):
            is_tight = all(x.end == y.address for x, y in itertools.pairwise(row))
            require(is_tight, "needs its tensors back to back, between guards")


def walk(model: Model) -> list[Task]:
    """All tasks in one possible order. Raises TaskListError at a deadlock or a race."""
    streams = Streams[_Clock](model, {}, _later)
    done: dict[int, list[Task]] = {}  # by the streams that some other may not have seen end
    counts, order = Counter[int](), list[Task]()
    switched = _switched(model)
    while ready := streams.ready():
        task, clock = streams.begin(ready[-1])
        unseen = [x for stream, own in done.items() for x in own[clock.get(stream, 0) :]]
        _check_races(model, task, unseen)
        if task.is_jump or task.kind == Kind.LabelSet:
            others = {*streams.running, *(x.stream for x in unseen)} - {task.stream}
            for stream in others - switched:
                raise TaskListError(f"{task} does not wait for stream {stream} to end")
        if task.kind == Kind.StreamActive:
            for other in (x for x in unseen if x.stream == task.targets[0]):
                raise TaskListError(f"{task} does not wait for {other} to end")
        order.append(task)
        done.setdefault(task.stream, []).append(task)
        counts[id(task)] += 1
        _require(counts[id(task)] <= 3, f"{task} is started again and again")
        is_taken = task.kind == Kind.StreamSwitch and counts[id(task)] <= 2
        streams.end(task, clock | {task.stream: len(done[task.stream])}, 0 if is_taken else None)
    for task in model.tasks:
        _require(counts[id(task)], f"{task} never runs, as nothing starts its stream")
    return order


def _switched(model: Model) -> set[int]:
    """The streams of a sunk loop's switches, and those that they start."""
    switches = [task for task in model.tasks if task.kind == Kind.StreamSwitch]
    return {stream for task in switches for stream in (task.stream, *task.targets)}


def _check_reach(model: Model, order: Sequence[Task], successors: Successors) -> None:
    """What pairs with a task beyond a label must happen once on every path, as on the walk."""
    is_spanned = np.zeros(len(order), bool)
    for at, task in enumerate(order):
        for label in successors[at] if task.is_jump else ():
            is_spanned[min(at, label) : max(at, label)] = True
    stretches = [*itertools.accumulate(x.is_jump or x.kind == Kind.LabelSet for x in order)]
    switched, sent, reaching = _switched(model), dict[int, int](), list[int]()
    for at, task in enumerate(order):
        if task.kind == Kind.Send:
            sent[task.targets[0]] = at
        elif task.kind == Kind.Recv and stretches[sent[task.targets[0]]] != stretches[at]:
            reaching += sent[task.targets[0]], at
        elif task.kind == Kind.StreamActive and task.targets[0] in switched:
            reaching.append(at)
    for at in reaching:
        _require(not is_spanned[at], f"deadlock: a jump may skip or repeat {order[at]}")


def _later(a: _Clock, b: _Clock) -> _Clock:
    return a | {stream: count for stream, count in b.items() if count > a.get(stream, 0)}


def _check_races(model: Model, task: Task, unseen: Iterable[Task]) -> None:
    for other in unseen:
        if task.kind == other.kind == Kind.HCCL:
            raise TaskListError(f"nothing orders the collectives {other} and {task}")
        for writer, user in ((task, other), (other, task)):
            for a, b in itertools.product(writer.outputs, user.inputs + user.outputs):
                if _overlap(model.tensors[a], model.tensors[b]):
                    where = "it" if a == b else f"{model.describe(b)} in the same memory"
                    raise TaskListError(
                        f"a race: {writer} writes {model.describe(a)}, and nothing orders that "
                        f"with {user}, which uses {where}"
                    )


def _overlap(a: Tensor, b: Tensor) -> bool:
    return a.address < b.end and b.address < a.end


def peak_live_bytes(model: Model) -> int:
    """Of the arena's tensors, each from its first use to its last: no plan could take less."""
    arena, first, last = set(model.arena), dict[int, int](), dict[int, int]()
    for step, task in enumerate({id(task): task for task in walk(model)}.values()):
        for number in arena.intersection(task.inputs + task.outputs):
            first.setdefault(number, step)
            last[number] = step
    changes = Counter[int]()
    for number, step in first.items():
        changes[step] += (room := hardware.room_for(model.tensors[number].size))
        changes[last[number] + 1] -= room
    return max(itertools.accumulate(changes[step] for step in sorted(changes)), default=0)
