"""The ops of a task list, each with its verifier, and a list as passes see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, dataclass_transform

import numpy as np

from sporec_dialects.ascend.formats import ND
from sporec_dialects.errors import require
from sporec_dialects.mlir import ir
from sporec_dialects.ops.calls import Symbol
from sporec_dialects.tensors import BOOL, F32, I32, Ints, Literal, TensorType

AI_CORE, AI_CPU, HOST = "AICore", "AICPU", "Host"
UNITS = AI_CORE, AI_CPU, HOST
SPACES = "input weight constant prepared stale count iterations batch result arena".split()
STATUS, INDEX = TensorType((8,), F32), TensorType((), I32)
GUARDS = 4  # the runtime, which imports no MLIR, has its own of these; a test compares them

TASKS: dict[str, type[TaskOp]] = {}

Specs = tuple[tuple[str, Ints], ...]
"""The dtype's name and the shape under which a task sees each of its buffers."""


@dataclass(eq=False)
class Buffer:
    space: str  # one of `SPACES`, as the runtime describes them
    type: TensorType
    position: int = 0
    format: str = ND
    on_host: bool = False
    is_updated: bool = False  # of an argument
    offset: int = -1  # once memory is planned
    value: Literal | None = None  # of a constant

    @property
    def is_fixed(self) -> bool:
        """Whether no task may write to it."""
        is_argument = self.space in ("input", "weight")
        return self.space == "constant" or (is_argument and not self.is_updated)


Buffers = Sequence[Buffer]


@dataclass_transform(frozen_default=True)
class TaskOp:
    """Its fields are its attributes. In MLIR its operands are its inputs, then its outputs."""

    name: ClassVar[str]
    counts: ClassVar[tuple[int | None, int | None]] = 0, 0  # of inputs and outputs; None for any
    regions: ClassVar[int] = 0

    def __init_subclass__(cls, name: str | None = None) -> None:
        dataclass(frozen=True)(cls)
        if name:
            cls.name = f"ascend.{name}"
            TASKS[cls.name] = cls

    @property
    def runs_on_host(self) -> bool:
        return False

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        """Raises `OpError`."""


def _check_types(expected: TensorType, buffers: Iterable[Buffer]) -> None:
    for x in buffers:
        require(x.type == expected, f"needs buffers of {expected}, got {x.type}")


def _check_specs(specs: Specs, buffers: Buffers) -> None:
    require(len(specs) == len(buffers), f"needs {len(buffers)} specs, got {len(specs)}")
    for (dtype, shape), x in zip(specs, buffers, strict=True):
        fits = dtype == x.type.dtype.name and np.prod(shape) == x.type.size
        require(fits, f"cannot see a buffer of {x.type} as {dtype}{list(shape)}")


class Kernel(TaskOp, name="kernel"):
    """Runs a function of the module on an AI Core, the AI CPU or the host."""

    callee: Symbol
    unit: str
    title: str
    accumulates: bool = False  # it adds to its outputs
    cube_cycles: int = 0
    vector_cycles: int = 0
    skipped_bytes: int = 0  # of its buffers, which it neither reads nor writes
    counts = None, None

    @property
    def runs_on_host(self) -> bool:
        return self.unit == HOST

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        require(self.unit in UNITS, f"knows the units {', '.join(UNITS)}, got {self.unit!r}")
        require(outputs, "needs an output")
        require(self.unit == AI_CORE or not self.accumulates, "accumulates only on an AI Core")


class HostCall(TaskOp, name="host_call"):
    """Calls a Python function that the runtime knows by name."""

    function: str
    payload: str
    specs: Specs
    counts = None, None

    @property
    def runs_on_host(self) -> bool:
        return True

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        _check_specs(self.specs, [*inputs, *outputs])


class Hccl(TaskOp, name="hccl"):
    """A collective. Its last four outputs are the guards around its inputs, and its outputs."""

    title: str
    payload: str
    specs: Specs
    counts = None, None

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        require(inputs and len(outputs) == len(inputs) + GUARDS, "needs its outputs and 4 guards")
        _check_specs(self.specs, [*inputs, *outputs[:-GUARDS]])
        buffers = [*inputs, *outputs]
        is_own = len({*buffers}) == len(buffers) and all(x.space == "arena" for x in buffers)
        require(is_own, "needs distinct buffers of the arena")


class Memcpy(TaskOp, name="memcpy_async"):
    """Copies a buffer, within the device or the host, or between them."""

    counts = 1, 1

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        (source,), (target,) = inputs, outputs
        is_equal = source.type.nbytes == target.type.nbytes
        require(is_equal, f"cannot copy {source.type} to {target.type}")


class AtomicClean(TaskOp, name="atomic_addr_clean"):
    """Zeros its outputs, with their padding."""

    counts = 0, None


class GetNext(TaskOp, name="get_next"):
    """Fetches the next batch of a sunk loop."""

    counts = 0, None

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        require(all(x.space == "batch" for x in outputs), "needs buffers of the space 'batch'")


class Overflowed(TaskOp, name="overflowed"):
    """Gives ones if an input is not finite, and perhaps if none is. It becomes the next three."""

    counts = None, 1

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        _check_types(STATUS, outputs)


class _Status(TaskOp):
    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        _check_types(STATUS, [*inputs, *outputs])


class AllocStatus(_Status, name="npu_alloc_float_status"):
    """Gives the buffer through which the device's overflow flag is cleared and read."""

    counts = 0, 1


class ClearStatus(_Status, name="npu_clear_float_status"):
    """Lowers the device's overflow flag."""

    counts = 1, 0


class GetStatus(_Status, name="npu_get_float_status"):
    """Writes the device's flag into its input, and gives zeros."""

    counts = 1, 2

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        super().check(inputs, outputs)
        require(outputs[0] is inputs[0], "needs its input as its first output")


class _Structured(TaskOp):
    counts = 1, 0

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        condition = inputs[0].type
        is_flag = condition.size == 1 and condition.dtype in (BOOL, I32)
        require(is_flag, f"needs one bool or int32, got {condition}")


class If(_Structured, name="if"):
    """Runs its first body if its input is not zero, and else its second."""

    regions = 2


class While(_Structured, name="while"):
    """Its body writes the condition anew."""

    regions = 1


class Numbered(TaskOp):
    """Of a label, an event or a stream."""

    id: int

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        require(self.id >= 0, f"needs an id of at least 0, got {self.id}")
        _check_types(INDEX, inputs)


class LabelSet(Numbered, name="label_set"):
    """Marks the place that jumps to its `id` go to."""


class LabelGoto(Numbered, name="label_goto"):
    """Jumps to the label `id`."""


class LabelSwitch(TaskOp, name="label_switch"):
    """Jumps to the one of its `labels` that its input numbers."""

    labels: Ints
    counts = 1, 0

    def check(self, inputs: Buffers, outputs: Buffers) -> None:
        require(self.labels, "needs a label")
        _check_types(INDEX, inputs)


class Send(Numbered, name="send"):
    """Records the event `id`."""


class Recv(Numbered, name="recv"):
    """Waits for the event `id`."""


class StreamActive(Numbered, name="stream_active"):
    """Starts the stream `id`."""


class StreamSwitch(Numbered, name="stream_switch"):
    """Starts that stream if its first input is less than its second."""

    counts = 2, 0


@dataclass(eq=False)
class Task:
    op: TaskOp
    inputs: Buffers = ()
    outputs: Buffers = ()
    bodies: Sequence[list[Task]] = ()
    stream: int = -1  # once it has one
    location: ir.Location = field(default_factory=lambda: ir.Location.current)

    @property
    def buffers(self) -> list[Buffer]:
        return [*self.inputs, *self.outputs]

    @property
    def labels(self) -> Ints:
        """Those that it may jump to."""
        if isinstance(self.op, LabelGoto):
            return (self.op.id,)
        return self.op.labels if isinstance(self.op, LabelSwitch) else ()


@dataclass
class TaskList:
    name: str
    buffers: list[Buffer]  # the arguments and the results, which need no task to use them
    tasks: list[Task]
    streams: tuple[str, ...] = ()  # what each is for

    def all_tasks(self) -> Iterator[Task]:
        return walk(self.tasks)

    def all_buffers(self) -> list[Buffer]:
        return [*dict.fromkeys([*self.buffers, *(x for t in self.all_tasks() for x in t.buffers)])]

    def rewritten(self, rule: Callable[[list[Task]], list[Task]]) -> TaskList:
        """`rule` takes each body, the inner ones first."""

        def visit(tasks: list[Task]) -> list[Task]:
            return rule(
                [replace(x, bodies=[*map(visit, x.bodies)]) if x.bodies else x for x in tasks]
            )

        return replace(self, tasks=visit(self.tasks))


def walk(tasks: Iterable[Task]) -> Iterator[Task]:
    for task in tasks:
        yield task
        for body in task.bodies:
            yield from walk(body)
