"""An Ascend plan, run on the simulator with arrays of the host's."""

import functools
import os
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sporec_runtime import _machine
from sporec_runtime._arrays import conforming, dtype_named
from sporec_runtime.ascend import serial
from sporec_runtime.ascend.memory import Memory
from sporec_runtime.ascend.model import Model, Space, TaskListError
from sporec_runtime.ascend.simulator import Code, Dispatch, Launch, Timed
from sporec_runtime.ascend.verifier import verify
from sporec_runtime.gpu._device import is_simulating
from sporec_runtime.plan import TRANSPORT, AscendKernel, Plan, TensorSpec
from sporec_runtime.plan import Buffer as PlanBuffer
from sporec_runtime.plan import Launch as PlanLaunch
from sporec_runtime.plan import Space as PlanSpace

Batch = Mapping[int, Any]
"""The arguments that are not weights, by position."""

_PASSED = Space.INPUT, Space.WEIGHT  # at the launch
_ARGUMENTS = *_PASSED, Space.BATCH


def require_simulator() -> None:
    if not is_simulating():
        raise RuntimeError(
            "no Ascend device runtime is present: sporec compiles and verifies a task list, and "
            "runs it only on its simulator. Set SPOREC_SIMULATE=1"
        )


class AscendProgram:
    """Stands in for the native program. It takes nothing on trust but its kernels' code."""

    def __init__(self, plan: Plan, model: Model | None = None) -> None:
        """A `model` takes the place of the plan's own, and is not verified."""
        self._plan, self.model = plan, model or serial.decode(plan.task_list)
        if not model:
            verify(self.model)
        self._kernels = {x.name: x for x in plan.kernels if isinstance(x, AscendKernel)}
        self._check_against_plan()
        self.collectives = [x.payload for x in self.model.tasks if x.function == TRANSPORT]
        self._prepared: tuple[int, dict[int, np.ndarray]] = 0, {}
        self._launches = 0

    def _check_against_plan(self) -> None:
        plan, tensors = self._plan, self.model.tensors
        for task in (x for x in self.model.tasks if x.kernel):
            sizes = tuple(tensors[at].size for at in task.inputs + task.outputs)
            kernel = self._kernels.get(task.kernel)
            if not kernel or (sizes, task.blocks) != (kernel.buffer_bytes, kernel.blocks):
                raise TaskListError(f"{task} has no kernel for its tensors' sizes and its cores")
        arguments = {x.position: x.spec for x in tensors if x.space in _ARGUMENTS}
        results = {x.position: x.spec for x in tensors if x.space == Space.RESULT}
        constants = {x.position: x.size for x in tensors if x.space == Space.CONSTANT}
        if (
            arguments != dict(enumerate(plan.arguments))
            or results != dict(enumerate(plan.results))
            or constants != dict(enumerate(map(len, plan.constants)))
        ):
            raise TaskListError("the task list has other arguments or constants than its plan")

    @functools.cached_property
    def _code(self) -> dict[str, Code]:
        if not all(kernel.code for kernel in self._kernels.values()):
            raise RuntimeError("the model was compiled without SPOREC_SIMULATE=1, so it cannot run")
        return {
            name: _loaded(kernel, self._plan.features) for name, kernel in self._kernels.items()
        }

    def run(self, arguments: Sequence[Any], version: int, dispatch: Dispatch) -> list[np.ndarray]:
        return self.run_steps(arguments, [], version, dispatch)

    def run_steps(
        self,
        arguments: Sequence[Any],
        later: Sequence[Batch],
        version: int,
        dispatch: Dispatch,
        timed: list[Timed] | None = None,
    ) -> list[np.ndarray]:
        """A sunk loop takes a step on the arguments, and another on each `later` batch."""
        require_simulator()
        plan, model = self._plan, self.model
        if len(arguments) != len(plan.arguments):
            raise TypeError(
                f"the program takes {len(plan.arguments)} arguments, not {len(arguments)}"
            )
        if later and not model.is_sunk:
            raise ValueError("several steps need a program whose loop is sunk")
        batches = [self._conforming(batch) for batch in (dict(enumerate(arguments)), *later)]
        for at in plan.updated:
            if batches[0][at] is not arguments[at] or not arguments[at].flags.writeable:
                raise ValueError(f"argument {at} is updated, so it must be writable and contiguous")
        memory = Memory(model)
        for number, array in self._given(batches, version):
            memory.give(number, array)
        launch = Launch(model, memory, self._code, dispatch, iter(batches))
        self._launches += 1
        tasks = launch.run(random.Random(f"{_seed()} {self._launches}"))
        try:
            if timed is None:
                deque(tasks, 0)
            else:
                timed += tasks
        finally:  # an error keeps the steps before it, as the host's weights do
            for number, x in enumerate(model.tensors):
                if x.space in _PASSED and x.is_writable and not x.is_lent:
                    arguments[x.position][...] = memory.array(number)
        return self._taken(memory, version)

    def _conforming(self, batch: Batch) -> dict[int, np.ndarray]:
        specs = self._plan.arguments
        return {at: conforming(x, specs[at], f"argument {at}") for at, x in batch.items()}

    def _given(self, batches: Sequence[Batch], version: int) -> Iterator[tuple[int, np.ndarray]]:
        kept_version, prepared = self._prepared
        is_stale = version != kept_version
        yield from () if is_stale else prepared.items()
        numbers = {Space.STALE: is_stale, Space.COUNT: 0, Space.ITERATIONS: len(batches)}
        updated = [batches[0][at] for at in self._plan.updated]
        for number, tensor in enumerate(self.model.tensors):
            if tensor.space in _PASSED:
                array = batches[0][tensor.position]
                is_exposed = tensor.is_lent and not tensor.is_writable
                is_exposed = is_exposed and any(np.may_share_memory(array, x) for x in updated)
                yield number, array.copy() if is_exposed else array
            elif tensor.space == Space.CONSTANT:
                yield number, np.frombuffer(self._plan.constants[tensor.position], np.uint8)
            elif tensor.space in numbers:
                yield number, np.array(numbers[tensor.space], np.int32)

    def _taken(self, memory: Memory, version: int) -> list[np.ndarray]:
        results, prepared = {}, {}
        for number, tensor in enumerate(self.model.tensors):
            if tensor.space in (Space.RESULT, Space.PREPARED, *_PASSED):
                memory.check_read(number, "the end of the launch")
            if tensor.space == Space.RESULT:
                results[tensor.position] = memory.array(number).copy()
            elif tensor.space == Space.PREPARED:
                prepared[number] = memory.bytes_of(number).copy()
        self._prepared = version, prepared
        return [results[at] for at in range(len(results))]


def _seed() -> int:
    if not (text := os.environ.get("SPOREC_SIMULATE_SEED") or "0").isdecimal():
        raise ValueError(f"SPOREC_SIMULATE_SEED must be a whole number, not {text!r}")
    return int(text)


def _loaded(kernel: AscendKernel, features: tuple[str, ...]) -> Code:
    """As a plan for this machine, whose arguments are the kernel's tensors where they lie."""
    specs = tuple(TensorSpec((size,), "uint8") for size in kernel.buffer_bytes)
    buffers = tuple(PlanBuffer(PlanSpace.ARGUMENT, at) for at in range(len(specs)))
    tasks = (PlanLaunch(0, buffers, ""),)
    plan = Plan(kernel.host, features, (kernel,), specs, (), (), (), (), 0, 0, (), tasks)
    program = _machine.native().Program(plan, dtype_named)
    return lambda arrays: program.run(arrays, 1, None)
