"""The plan: what the compiler hands to the runtime."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

ALIGNMENT = 64
"""Every arena and prepared offset, and the scratch, is a multiple of this many bytes."""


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


Task = Launch | Copy


@dataclass(frozen=True)
class Plan:
    architecture: str  # "x86_64" or "aarch64"
    features: tuple[str, ...]  # LLVM's names for the CPU features that the code may use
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
