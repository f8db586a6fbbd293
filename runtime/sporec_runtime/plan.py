"""The plan: what the compiler hands to the runtime."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

ALIGNMENT = 64
"""Every arena and prepared offset, and the scratch, is a multiple of this many bytes."""
TRANSPORT = "transport"
"""The host function that does collectives."""
ASCEND = "ascend910"


class TensorSpec(NamedTuple):
    """A dense row-major tensor. `dtype` is a numpy name, or "bfloat16"."""

    shape: tuple[int, ...]
    dtype: str


class Space(IntEnum):
    """Where a buffer lives, and so what `Buffer.at` counts."""

    ARGUMENT = 0  # position among the arguments
    RESULT = 1  # position among the results, which are allocated for each run
    CONSTANT = 2  # position among the constants
    ARENA = 3  # byte offset into memory that lasts for one run
    PREPARED = 4  # byte offset into memory that `Plan.setup` fills, and that outlasts a run
    SEQUENCE = 5  # position among the sequences, which `Reserve` gives their size


class Buffer(NamedTuple):
    space: Space
    at: int


@dataclass(frozen=True)
class Kernel:
    """Machine code for `void symbol(void *const *buffers, i64 begin, i64 end, void *scratch)`.

    A call does the work items in [begin, end). Items are independent, so results do not depend
    on how they are shared among threads. `scratch` belongs to the calling thread.
    """

    symbol: str
    code: bytes  # a relocatable ELF object
    items: int
    scratch_bytes: int


class TensorMap(NamedTuple):
    """A tensor in a kernel's buffer, from which TMA loads boxes. The innermost axis is first."""

    buffer: int  # position among the kernel's
    offset: int  # bytes
    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]  # bytes, of all axes but the first
    box: tuple[int, ...]
    swizzle: int  # bytes of a line in shared memory


@dataclass(frozen=True)
class DeviceKernel(Kernel):
    """`code` is PTX, whose entry `symbol` takes a pointer to each buffer, aligned to 16 bytes.

    It runs as a line of `items` blocks, each with `scratch_bytes` of dynamic shared memory.
    """

    threads: int  # of a block
    buffer_bytes: tuple[int, ...]
    simulated: bytes = b""  # the same kernel for the simulator, as a relocatable ELF object
    tensor_maps: tuple[TensorMap, ...] = ()  # which the entry takes by value, after the pointers


@dataclass(frozen=True)
class AscendKernel(Kernel):
    """`code` is for the simulator on a CPU of the architecture `host`, and may be lacking."""

    host: str
    buffer_bytes: tuple[int, ...]
    name: str = ""  # by which tasks find it
    blocks: int = 1
    text: bytes = b""  # of an AI Core's kernel: its `linalg`, as a function named `symbol`


@dataclass(frozen=True)
class Launch:
    kernel: int  # position in `Plan.kernels`
    buffers: tuple[Buffer, ...]
    source: str  # the user's "file:line"


@dataclass(frozen=True)
class Copy:
    source: Buffer
    destination: Buffer
    size: int  # bytes


@dataclass(frozen=True)
class Branch:
    condition: Buffer  # a bool
    then: tuple[Task, ...]
    otherwise: tuple[Task, ...]


@dataclass(frozen=True)
class Loop:
    """Runs `body` for as long as the condition, which it overwrites, is true."""

    condition: Buffer  # a bool
    body: tuple[Task, ...]


@dataclass(frozen=True)
class Repeat:
    """Runs `body` at each position below the count, which is read once. From the last if asked."""

    count: Buffer  # an int64
    body: tuple[Task, ...]
    backward: bool = False


@dataclass(frozen=True)
class Reserve:
    """Makes room in a sequence for `count` elements, and may lose those that it had."""

    sequence: Buffer
    count: Buffer  # an int64
    size: int  # bytes of an element


@dataclass(frozen=True)
class Read:
    """Copies an element out of a sequence or a tensor, at the innermost `Repeat`'s position."""

    sequence: Buffer
    element: Buffer
    size: int  # bytes


@dataclass(frozen=True)
class Write:
    """Like `Read`, but into the sequence."""

    sequence: Buffer
    element: Buffer
    size: int  # bytes


@dataclass(frozen=True)
class Call:
    """Calls a host function, as `sporec_runtime.host` describes."""

    function: str
    payload: str
    operands: tuple[TensorSpec, ...]
    results: tuple[TensorSpec, ...]
    buffers: tuple[Buffer, ...]  # the operands', then the results'


Task = Launch | Copy | Branch | Loop | Repeat | Reserve | Read | Write | Call


def walk(tasks: Iterable[Task]) -> Iterator[Task]:
    """The tasks, each followed by those inside it."""
    for task in tasks:
        yield task
        if isinstance(task, Branch):
            yield from walk((*task.then, *task.otherwise))
        elif isinstance(task, Loop | Repeat):
            yield from walk(task.body)


def is_gpu(architecture: object) -> bool:
    return isinstance(architecture, str) and architecture.startswith("sm_")


def is_cpu(architecture: object) -> bool:
    return architecture != ASCEND and not is_gpu(architecture)


@dataclass(frozen=True)
class Plan:
    architecture: str  # "x86_64", "aarch64", `ASCEND`, or a GPU's, such as "sm_80"
    features: tuple[str, ...]  # LLVM's names for the CPU features that the host's code may use
    kernels: tuple[Kernel, ...]
    arguments: tuple[TensorSpec, ...]
    parameters: tuple[int, ...]  # the arguments that are weights, which `setup` may read
    updated: tuple[int, ...]  # the arguments that `tasks` overwrite in place
    results: tuple[TensorSpec, ...]
    constants: tuple[bytes, ...]
    arena_bytes: int
    prepared_bytes: int
    setup: tuple[Task, ...]  # run first, and again whenever a weight has changed
    tasks: tuple[Task, ...]
    sequences: int = 0
    task_list: bytes = b""  # an Ascend's `ModelTaskDef`, in place of the memory and tasks above
