"""Runs one launch of a task list, with its streams interleaved at random."""

import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sporec_runtime._arrays import dtype_named
from sporec_runtime.ascend import model as m
from sporec_runtime.ascend.estimates import seconds_of
from sporec_runtime.ascend.memory import POISON, Memory
from sporec_runtime.ascend.model import GUARDS, Kind, Model, Task, TaskListError, Unit
from sporec_runtime.ascend.streams import Streams
from sporec_runtime.plan import Call, TensorSpec

Dispatch = Callable[[Call, list[np.ndarray]], list[np.ndarray]]
Code = Callable[[Sequence[np.ndarray]], object]
"""A kernel, which takes the bytes of its tensors."""

_TOKEN = np.zeros((), np.int32)  # which the transport takes first, and gives back


class Timed(NamedTuple):
    task: Task
    start: float  # estimated seconds into the launch
    end: float


class Launch:
    def __init__(
        self,
        model: Model,
        memory: Memory,
        kernels: Mapping[str, Code],
        dispatch: Dispatch,
        batches: Iterator[Mapping[int, np.ndarray]],
    ) -> None:
        self._model, self._memory, self._kernels = model, memory, kernels
        self._dispatch, self._batches = dispatch, batches
        self._watches = any(task.name == m.GET_STATUS for task in model.tasks)
        self._overflowed = True  # as another model may have left it

    def run(self, generator: random.Random) -> Iterator[Timed]:
        """Each stream gets a pace of its own, so that some fall far behind others."""
        streams = Streams(self._model, 0.0, max)
        paces = [100 ** generator.random() for _ in self._model.streams]
        while ready := streams.ready():
            (stream,) = generator.choices(ready, [paces[each] for each in ready])
            task, start = streams.begin(stream)
            for number in task.inputs + task.outputs * task.accumulates:
                self._memory.check_read(number, task)
            choice = self._do(task)
            for number in task.outputs:
                self._memory.note_written(number)
            streams.end(task, end := start + seconds_of(task, self._model), choice)
            yield Timed(task, start, end)

    def _do(self, task: Task) -> int | None:
        """Returns which of its targets a switch or a jump takes."""
        memory = self._memory
        match task.kind:
            case Kind.Kernel if task.kernel:
                self._emitted(task)
            case Kind.Kernel if task.function:
                self._call(task)
            case Kind.Kernel:
                self._built_in(task)
            case Kind.HCCL:
                self._collective(task)
            case Kind.MemcpyAsync:
                memory.bytes_of(*task.outputs)[...] = memory.bytes_of(*task.inputs)
            case Kind.StreamSwitch:
                count, limit = map(memory.array, task.inputs)
                return 0 if count < limit else None
            case Kind.LabelGoto:
                return 0
            case Kind.LabelSwitch:
                if not 0 <= (index := int(memory.array(task.inputs[0]))) < len(task.targets):
                    raise TaskListError(f"{task} finds the index {index}")
                return index
        return None

    def _emitted(self, task: Task) -> None:
        memory = self._memory
        for number in task.outputs if task.accumulates else ():
            if memory.bytes_of(number).any():
                raise TaskListError(f"{task} adds to {self._model.describe(number)}, not zeros")
        self._kernels[task.kernel]([*map(memory.bytes_of, task.inputs + task.outputs)])
        if self._watches and task.unit == Unit.AICore and not self._overflowed:
            floats = (x for x in map(memory.array, task.outputs) if x.dtype.kind == "f")
            self._overflowed = not all(np.isfinite(x).all() for x in floats)

    def _built_in(self, task: Task) -> None:
        memory = self._memory
        if task.name == m.GET_NEXT:
            if (batch := next(self._batches, None)) is None:
                raise TaskListError(f"{task} waits for a batch that will never come")
            for number in task.outputs:
                memory.array(number)[...] = batch[self._model.tensors[number].position]
        elif task.name in (m.CLEAN, m.ALLOC_STATUS):
            for number in task.outputs:
                memory.span(number, number)[...] = 0
        elif task.name == m.CLEAR_STATUS:
            self._overflowed = False
        else:
            status, zeros = map(memory.array, task.outputs)
            status[...], zeros[...] = self._overflowed, 0

    def _arrays(self, task: Task) -> tuple[list[np.ndarray], list[np.ndarray]]:
        pairs = zip(task.inputs + task.outputs, task.specs, strict=False)
        arrays = [self._memory.array(number, spec) for number, spec in pairs]
        return arrays[: len(task.inputs)], arrays[len(task.inputs) :]

    def _exchange(self, task: Task, given: list[np.ndarray], made: list[np.ndarray]) -> None:
        specs = (tuple(TensorSpec(x.shape, x.dtype.name) for x in each) for each in (given, made))
        call = Call(task.function, task.payload, next(specs), next(specs), ())
        for array, result in zip(made, self._dispatch(call, [*map(np.copy, given)]), strict=True):
            array[...] = result

    def _call(self, task: Task) -> None:
        self._exchange(task, *self._arrays(task))

    def _collective(self, task: Task) -> None:
        """An AllReduce sees one run of elements, with the padding between its tensors."""
        memory, (given, made) = self._memory, self._arrays(task)
        for number in task.inputs:
            if memory.span(number, number)[self._model.tensors[number].size :].any():
                raise TaskListError(f"{task} finds poison after {self._model.describe(number)}")
        if json.loads(task.payload)["op"] == "all_reduce":
            dtype, rows = dtype_named(task.specs[0].dtype), (task.inputs, task.outputs[:-GUARDS])
            given, made = ([memory.span(row[0], row[-1]).view(dtype)] for row in rows)
        self._exchange(task, [_TOKEN, *given], [_TOKEN.copy(), *made])
        for guard in task.outputs[-GUARDS:]:
            memory.span(guard, guard)[...] = POISON
