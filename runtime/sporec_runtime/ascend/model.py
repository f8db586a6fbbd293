"""A finished task list, as plain values. `serial` has its protobuf form."""

import math
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property

from sporec_runtime._arrays import dtype_named
from sporec_runtime.ascend.hardware import room_for
from sporec_runtime.plan import TensorSpec

HOST_BASE = 1 << 48
"""The host's addresses start here, and the device's at 0."""
GUARDS = 4
"""The last outputs of an HCCL task: the blocks before and after its inputs, and its outputs."""

# The kernels that the vendor's library has, and that are therefore not emitted.
CLEAN, GET_NEXT = "AtomicAddrClean", "GetNext"
ALLOC_STATUS, CLEAR_STATUS = "NPUAllocFloatStatus", "NPUClearFloatStatus"
GET_STATUS = "NPUGetFloatStatus"
LIBRARY: dict[str, tuple[int, int | None]] = {CLEAN: (0, None), GET_NEXT: (0, None)}
"""The inputs and outputs that each takes, where None is any number."""
LIBRARY |= {ALLOC_STATUS: (0, 1), CLEAR_STATUS: (1, 0), GET_STATUS: (1, 2)}


class TaskListError(ValueError):
    """A list breaks a rule, or did so in the simulator."""


class Kind(IntEnum):
    """The values of `rtModelTaskType`."""

    Kernel = 0
    Send = 1
    Recv = 2
    HCCL = 6
    StreamSwitch = 7
    StreamActive = 8
    LabelSet = 9
    MemcpyAsync = 13
    LabelSwitch = 23
    LabelGoto = 24


class Unit(IntEnum):
    """The values of `ccKernelType`."""

    AICore = 2
    AICPU = 6
    Host = 8


class Space(StrEnum):
    """What a tensor is for. `Tensor.position` counts what the comments say."""

    INPUT = "input"  # arguments
    WEIGHT = "weight"  # arguments
    CONSTANT = "constant"  # the plan's constants
    PREPARED = "prepared"  # it is computed from weights, and outlasts a launch
    STALE = "stale"  # 1 if the prepared tensors must be computed again
    COUNT = "count"  # of a sunk loop's steps so far
    ITERATIONS = "iterations"  # the steps that it is to take
    BATCH = "batch"  # arguments; GetNext fills it
    RESULT = "result"  # results
    ARENA = "arena"  # its memory is reused

    @property
    def is_given(self) -> bool:
        """Whether it has its contents when a launch begins."""
        return self not in (Space.BATCH, Space.RESULT, Space.ARENA)

    @property
    def is_weight(self) -> bool:
        """Whether it belongs in the first part of the device's memory."""
        return self in (Space.WEIGHT, Space.CONSTANT, Space.PREPARED)


@dataclass(frozen=True)
class Tensor:
    space: Space
    position: int
    address: int
    spec: TensorSpec  # as it is stored
    format: str = "ND"
    is_writable: bool = True

    @cached_property
    def size(self) -> int:
        return math.prod(self.spec.shape) * dtype_named(self.spec.dtype).itemsize

    @property
    def end(self) -> int:
        return self.address + room_for(self.size)

    @property
    def is_on_host(self) -> bool:
        return self.address >= HOST_BASE

    @property
    def is_lent(self) -> bool:
        """A weight on the host stays in the caller's array."""
        return self.is_on_host and self.space == Space.WEIGHT


@dataclass(frozen=True)
class Task:
    kind: Kind
    stream: int
    name: str = ""
    inputs: tuple[int, ...] = ()  # positions in `Model.tensors`
    outputs: tuple[int, ...] = ()
    targets: tuple[int, ...] = ()  # its event, the stream that it starts, or its labels
    source: str = ""  # the user's "file:line"
    unit: Unit = Unit.AICore
    kernel: str = ""  # the name of its code; none for the library's kernels and for host calls
    blocks: int = 1
    accumulates: bool = False  # it adds to its outputs
    function: str = ""  # of a host call or an HCCL task, with the next two
    payload: str = ""
    specs: tuple[TensorSpec, ...] = ()
    cube_cycles: int = 0  # if one core did all
    vector_cycles: int = 0
    skipped_bytes: int = 0  # of its tensors, which it neither reads nor writes

    @property
    def is_jump(self) -> bool:
        return self.kind in (Kind.LabelGoto, Kind.LabelSwitch)

    @property
    def is_clean(self) -> bool:
        return self.name == CLEAN and not self.kernel

    def __str__(self) -> str:
        what = self.name or " ".join([self.kind.name, *map(str, self.targets)])
        return f"{what} on stream {self.stream}" + (f" ({self.source})" if self.source else "")


@dataclass(frozen=True)
class Model:
    tensors: tuple[Tensor, ...]
    tasks: tuple[Task, ...]  # each stream does its own in this order
    streams: tuple[str, ...]  # what each is for
    heads: tuple[int, ...]  # the streams that start at launch
    events: int
    weight_size: int  # the first bytes of the device's memory
    memory_size: int  # those that follow

    @cached_property
    def by_stream(self) -> list[list[Task]]:
        found: list[list[Task]] = [[] for _ in self.streams]
        for task in self.tasks:
            found[task.stream].append(task)
        return found

    @cached_property
    def labels(self) -> dict[int, tuple[int, int]]:
        """Each one's stream, and its place there."""
        return {
            task.targets[0]: (stream, at)
            for stream, tasks in enumerate(self.by_stream)
            for at, task in enumerate(tasks)
            if task.kind == Kind.LabelSet
        }

    @property
    def is_sunk(self) -> bool:
        return any(tensor.space == Space.COUNT for tensor in self.tensors)

    @property
    def arena(self) -> list[int]:
        """The device's tensors whose memory is reused."""
        tensors = enumerate(self.tensors)
        return [at for at, x in tensors if x.space == Space.ARENA and not x.is_on_host]

    @property
    def arena_bytes(self) -> int:
        tensors = [self.tensors[at] for at in self.arena]
        return max(x.end for x in tensors) - min(x.address for x in tensors) if tensors else 0

    def describe(self, number: int) -> str:
        x = self.tensors[number]
        return f"t{number} ({x.space} {x.spec.dtype}{list(x.spec.shape)} at {x.address:#x})"
