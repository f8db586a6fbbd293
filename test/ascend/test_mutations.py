"""Each fault that is put into a good task list is found, by the verifier and by the simulator."""

import dataclasses
import functools
import itertools
import random
import re

import numpy as np
import pytest

from compiler.programs import compile_function
from sporec import _devices
from sporec_dialects import Literal, ops
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.errors import ON_HOST
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import F32, I64
from sporec_runtime import host
from sporec_runtime.ascend import hardware, serial
from sporec_runtime.ascend.model import Kind, Space, Task, TaskListError
from sporec_runtime.ascend.program import AscendProgram
from sporec_runtime.ascend.verifier import verify

replace = dataclasses.replace
SHAPE = (2, 4, 4, 16)
COMPUTED = Space.ARENA, Space.RESULT, Space.PREPARED


def step(x, w, count):
    """It has each kind of stream, a fused collective, an atomic kernel, a branch and a loop."""
    with ir.Location.name(ON_HOST):
        hosted = ops.Tanh()(x)
    noise = ops.Cumulative(0, False, "sum")(ops.Iota(0, (16,), I64)()).cast(F32)
    y = ops.Exp()(x * 0.1) + hosted + noise.broadcast([3], SHAPE) * 0.01
    dw = ops.ConvFilterGrad((1, 1), (1, 1), (1, 1), (1, 1), 1, w.shape)(x, y)
    reduce = ops.AllReduce("sum", mesh=(1,), axes=(0,), bucket=1)
    dw, total, z = reduce(dw), reduce(y.sum([0, 1, 2])), ops.Sin()(y).sum([3])
    initial = [count > 0, count, z]
    body = traced(types_of(initial), lambda v: [v[1] > 1, v[1] - 1, ops.Cos()(v[2]) * 1.5])
    z = ops.While(body).results(*initial)[2]
    arms = (traced([z.type], arm) for arm in (lambda v: [v[0] + 1], lambda v: [v[0] * -3]))
    (z,) = ops.If(*arms).results(count > 1, z)
    return [z, total, w - dw * ops.Constant(Literal.splat(1e-3, F32, w.shape))()]


class Subject:
    def __init__(self, is_sunk):
        rng = np.random.default_rng(0)
        self.arrays = [rng.standard_normal(x, F32) for x in (SHAPE, (3, 3, 16, 16))]
        self.arrays.append(np.array(3, np.int32))
        self.later = [
            {0: rng.standard_normal(SHAPE, F32), 2: np.array(n, np.int32)} for n in (1, 2)
        ]
        self.later *= is_sunk
        target = replace(_devices.ascend_target(), is_sunk=is_sunk)
        roles = {"parameters": {1: "w"}, "updates": {2: 1}}
        self.plan = compile_function(step, self.arrays, target, **roles).plan
        self.model, self._code = serial.decode(self.plan.task_list), AscendProgram(self.plan)._code
        self.expected = self.run(self.model, 0)

    def run(self, model, seed):
        program, arrays = AscendProgram(self.plan, model), [x.copy() for x in self.arrays]
        program._code, program._launches = self._code, seed
        dispatch = functools.partial(host.dispatch, host.FUNCTIONS)
        return [*program.run_steps(arrays, self.later, 1, dispatch, Bounded()), arrays[1]]

    def is_caught_running(self, model, seeds):
        try:
            runs = (self.run(model, seed) for seed in range(seeds))
            return not all(all(map(np.array_equal, run, self.expected)) for run in runs)
        except (TaskListError, TimeoutError):
            return True


class Bounded(list):
    """Takes the tasks of a launch, and gives up on one that loops for ever."""

    def __iadd__(self, tasks):
        if len([*itertools.islice(tasks, 2000)]) == 2000:
            raise TimeoutError
        return self


cached_subject = functools.cache(Subject)


@pytest.fixture(params=[False, True], ids=["plain", "sunk"])
def subject(request):
    return cached_subject(request.param)


def refusal(model):
    """The verifier's, of the list as it is read back from its bytes."""
    try:
        verify(serial.decode(serial.encode(model)))
    except TaskListError as error:
        return str(error)
    return ""


def with_tasks(model, tasks, **changes):
    return replace(model, tasks=tuple(tasks), **changes)


def test_the_good_list_gives_the_same_bits_in_every_interleaving(subject):
    assert {"compute", "HCCL", "host", "independent"} <= {*subject.model.streams}
    assert not refusal(subject.model) and not subject.is_caught_running(subject.model, 20)
    program, orders = AscendProgram(subject.plan), set()
    for _ in range(20):
        arrays, timed = [x.copy() for x in subject.arrays], []
        program.run_steps(arrays, [], 1, functools.partial(host.dispatch, host.FUNCTIONS), timed)
        orders.add(tuple(each.task for each in timed))
    assert len(orders) >= 10


def without_event(model, event):
    """The last takes its number, so that the numbers alone show nothing."""
    last, kinds = model.events - 1, (Kind.Send, Kind.Recv)
    kept = [x for x in model.tasks if not (x.kind in kinds and x.targets == (event,))]
    tasks = [
        replace(x, targets=(event,)) if x.kind in kinds and x.targets == (last,) else x
        for x in kept
    ]
    return with_tasks(model, tasks, events=last)


def test_each_dropped_event(subject):
    assert subject.model.events >= 4
    for event in range(subject.model.events):
        mutant = without_event(subject.model, event)
        assert re.search("a race|does not wait|still running", refusal(mutant)), event
        assert subject.is_caught_running(mutant, 100), event


def test_each_dropped_half_of_an_event(subject):
    model = subject.model
    for task in (x for x in model.tasks if x.kind in (Kind.Send, Kind.Recv)):
        mutant = with_tasks(model, [x for x in model.tasks if x is not task])
        assert f"event {task.targets[0]} has 0 {task.kind.name}" in refusal(mutant)
        assert subject.is_caught_running(mutant, 1)


def live_pairs(model):
    """Two tensors of the arena, the second written while the first waits for a reader."""
    arena = set(model.arena) - {
        at for x in model.tasks if x.kind == Kind.HCCL for at in x.inputs + x.outputs
    }
    for _, run in itertools.groupby(model.tasks, lambda x: x.is_jump or x.kind == Kind.LabelSet):
        tasks = [x for x in run if model.streams[x.stream] == "compute"]
        for maker, other, reader in itertools.combinations(tasks, 3):
            waiting = arena & {*maker.outputs} & {*reader.inputs}
            yield from itertools.product(waiting, arena & {*other.outputs} - waiting)


def test_each_overlap_of_two_live_buffers(subject):
    model = subject.model
    pairs = sorted({*live_pairs(model)})
    assert len(pairs) >= 3
    for a, b in pairs:
        tensors = list(model.tensors)
        tensors[b] = replace(tensors[b], address=tensors[a].address)
        mutant = replace(model, tensors=tuple(tensors), memory_size=2 * model.memory_size)
        assert "overlap" in refusal(mutant) or "in the same memory" in refusal(mutant), (a, b)
        assert subject.is_caught_running(mutant, 5), (a, b)


def test_any_move_of_a_buffer_that_the_verifier_allows_is_harmless(subject):
    model, chance, allowed = subject.model, random.Random(0), 0
    for _ in range(150):
        a, b = chance.sample(model.arena, 2)
        tensors = list(model.tensors)
        tensors[b] = replace(tensors[b], address=tensors[a].address)
        mutant = replace(model, tensors=tuple(tensors), memory_size=2 * model.memory_size)
        if not refusal(mutant):
            allowed += 1
            assert not subject.is_caught_running(mutant, 3), (a, b)
    assert 5 < allowed < 140


def test_each_dropped_atomic_clean(subject):
    model, causes = subject.model, set()
    for clean in (x for x in model.tasks if x.is_clean):
        mutant = with_tasks(model, [x for x in model.tasks if x is not clean])
        assert "is not cleaned on every path" in refusal(mutant)
        causes.add("adds to" in refusal(mutant))
        assert subject.is_caught_running(mutant, 1)
    assert causes == {False, True}  # for a kernel, and for the padding of a collective


def test_each_swap_of_two_labels(subject):
    """Some give a sound list for another program, as when two arms change places."""
    model, only_running = subject.model, 0
    assert len(model.labels) == 8  # two are for what is prepared once
    for a, b in itertools.combinations(model.labels, 2):
        swap = {(a,): (b,), (b,): (a,)}
        tasks = [
            replace(x, targets=swap.get(x.targets, x.targets)) if x.kind == Kind.LabelSet else x
            for x in model.tasks
        ]
        mutant = with_tasks(model, tasks)
        assert refusal(mutant) or subject.is_caught_running(mutant, 1), (a, b)
        only_running += not refusal(mutant)
    assert only_running < 14  # of the 28


def test_a_deadlock(subject):
    """A stream waits for an answer before it asks."""
    model = subject.model
    collective = next(x for x in model.tasks if x.kind == Kind.HCCL)
    asked, *_, answered = (x.targets for x in model.by_stream[collective.stream] if x.targets)
    tasks = list(model.tasks)
    ask = next(x for x in tasks if (x.kind, x.targets) == (Kind.Send, asked))
    wait = next(x for x in tasks if (x.kind, x.targets) == (Kind.Recv, answered))
    tasks.remove(wait)
    tasks.insert(tasks.index(ask), wait)
    assert "deadlock" in refusal(with_tasks(model, tasks))
    with pytest.raises(TaskListError, match="deadlock"):
        subject.run(with_tasks(model, tasks), 0)


def test_an_event_that_a_loop_would_wait_for_twice():
    subject = cached_subject(False)
    model, tasks = subject.model, list(subject.model.tasks)
    at = [at for at, x in enumerate(tasks) if x.kind == Kind.LabelSwitch][1]
    main, side, event = tasks[at].stream, len(model.streams), model.events
    tasks[at + 2 : at + 2] = [
        Task(Kind.StreamActive, main, targets=(side,)),
        Task(Kind.Recv, side, targets=(event,)),
        Task(Kind.Send, side, targets=(event + 1,)),
        Task(Kind.Recv, main, targets=(event + 1,)),
    ]
    tasks.insert(at - 1, Task(Kind.Send, main, targets=(event,)))
    mutant = with_tasks(model, tasks, events=event + 2, streams=(*model.streams, "HCCL"))
    assert "may skip or repeat Recv" in refusal(mutant) and subject.is_caught_running(mutant, 1)


def test_a_fetch_that_a_branch_may_skip():
    subject = cached_subject(True)
    tasks = list(subject.model.tasks)
    tasks.remove(start := next(x for x in tasks if (x.kind, *x.targets) == (Kind.StreamActive, 0)))
    tasks.insert(max(at for at, x in enumerate(tasks) if x.kind == Kind.LabelSwitch) + 2, start)
    mutant = with_tasks(subject.model, tasks)
    assert "may skip or repeat StreamActive 0" in refusal(mutant)
    assert subject.is_caught_running(mutant, 1)


def test_a_stream_that_nothing_starts(subject):
    for start in (
        x for x in subject.model.tasks if x.kind == Kind.StreamActive and x.targets[0] > 1
    ):
        mutant = with_tasks(subject.model, [x for x in subject.model.tasks if x is not start])
        assert refusal(mutant) and subject.is_caught_running(mutant, 1)


def test_each_dropped_kernel_that_is_the_first_to_write_its_tensor(subject):
    model, written = subject.model, set()
    for task in model.tasks:
        outputs = {at for at in task.outputs if model.tensors[at].space in COMPUTED}
        if task.kernel and not task.accumulates and outputs - written:
            assert refusal(with_tasks(model, [x for x in model.tasks if x is not task])), task
        written |= set() if task.is_clean else outputs


def test_the_limits():
    model = cached_subject(False).model
    kernel = next(x for x in model.tasks if x.kernel and x.stream == 0)
    collective = next(x for x in model.tasks if x.kind == Kind.HCCL)
    for cause, extra in {
        "not 1 to 1010": [kernel] * 1010,
        "Kernel tasks, not at most 350": [kernel] * 350,
        "HCCL tasks, not at most 5": [collective] * 5,
        "asks for 0 cores": [replace(kernel, blocks=0)],
        "asks for 33 cores": [replace(kernel, blocks=33)],
        "names no kernel": [Task(Kind.Kernel, 0, "Nonsense")],
        "wrong number of tensors": [Task(Kind.Kernel, 0, "NPUClearFloatStatus")],
    }.items():
        assert cause in refusal(with_tasks(model, [*model.tasks, *extra]))
    total = model.weight_size + model.memory_size
    assert "outside the memory" in refusal(replace(model, weight_size=0, memory_size=total))
    with pytest.raises(TaskListError, match=r"no kernel for .* its cores"):
        tasks = [replace(x, blocks=x.blocks + (x is kernel)) for x in model.tasks]
        AscendProgram(cached_subject(False).plan, with_tasks(model, tasks))
    assert "1025 streams" in refusal(replace(model, streams=("compute",) * 1025))
    assert "not numbered from 0" in refusal(replace(model, streams=(*model.streams, "compute")))
    assert "more than the pool" in refusal(replace(model, memory_size=hardware.POOL_BYTES))
    assert "outside the memory" in refusal(replace(model, memory_size=model.memory_size - 512))
    assert f"event {model.events} has 0 Send" in refusal(replace(model, events=model.events + 1))
    tensors = [replace(x, is_writable=x.space != Space.WEIGHT) for x in model.tensors]
    assert "writes to what is fixed" in refusal(replace(model, tensors=tuple(tensors)))
    tensors, at = list(model.tensors), next(x for x in model.tasks if x.kind == Kind.HCCL).inputs[0]
    tensors[at] = replace(tensors[at], address=tensors[at].address - 512)
    assert "back to back" in refusal(replace(model, tensors=tuple(tensors)))
