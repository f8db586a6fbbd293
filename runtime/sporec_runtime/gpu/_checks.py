"""Whether a plan is consistent, and whether a device can run it."""

import math
import re
from collections.abc import Sequence

from sporec_runtime import plan as p
from sporec_runtime._arrays import dtype_named
from sporec_runtime.gpu._driver import MAPPED_TYPES, Driver, best_architecture

_MOST_BLOCKS, _MOST_THREADS, _DEEPEST = (1 << 31) - 1, 1024, 128


def bytes_of(spec: p.TensorSpec) -> int:
    return math.prod(spec.shape) * dtype_named(spec.dtype).itemsize


def check_device(plan: p.Plan, driver: Driver) -> None:
    """The driver compiles PTX for any later card, unless its architecture ends in a letter."""
    wanted, is_exact = _capability(plan)
    if driver.capability < wanted or (is_exact and driver.capability != wanted):
        (major, minor), shared = driver.capability, driver.shared_bytes
        raise ValueError(
            f"compiled for {plan.architecture}, but {driver.name} has compute capability "
            f"{major}.{minor}: compile with "
            f"SPOREC_GPU_ARCH={best_architecture(driver.capability, shared)}"
        )
    driver.check_host(plan.features)


def _capability(plan: p.Plan) -> tuple[tuple[int, int], bool]:
    if not (match := re.fullmatch(r"sm_(\d+)(\d)(a?)", plan.architecture)):
        raise ValueError(f"the plan names the unknown architecture {plan.architecture!r}")
    return (int(match[1]), int(match[2])), bool(match[3])


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"the plan {otherwise}")


def _require_sizes(*sizes: object) -> None:
    for size in sizes:
        if not (isinstance(size, int) and 0 <= size < 1 << 63):
            raise ValueError(f"the plan has {size!r} as a size or position")


def _require_among(at: int, count: int, what: str) -> None:
    if not (isinstance(at, int) and 0 <= at < count):
        raise ValueError(f"the plan names {what} {at}, but has {count}")


def _check_tensor_map(map_: p.TensorMap, kernel: p.DeviceKernel) -> None:
    """By the rules of cuTensorMapEncodeTiled, for the one swizzle that kernels use."""
    buffer, offset, dtype, sizes, strides, box, swizzle = map_
    _require_among(buffer, len(kernel.buffer_bytes), "buffer")
    _require_sizes(offset, swizzle, *sizes, *strides, *box)
    fits = (
        dtype in MAPPED_TYPES
        and 2 <= len(sizes) == len(box) == len(strides) + 1 <= 5
        and all(x % 16 == 0 and x < 1 << 40 for x in (offset, *strides))
        and all(0 < x <= 1 << 32 for x in sizes)
        and all(0 < x <= 256 for x in box)
        and box[0] * (itemsize := dtype_named(dtype).itemsize) == swizzle == 128
        and offset + sizes[0] * itemsize + sum(map(lambda n, x: (n - 1) * x, sizes[1:], strides))
        <= kernel.buffer_bytes[buffer]
    )
    _require(fits, f"gives {kernel.symbol} the impossible {map_}")


def check_plan(plan: p.Plan) -> None:
    _capability(plan)
    _require_sizes(plan.arena_bytes, plan.prepared_bytes, plan.sequences)
    _require_sizes(*(size for spec in (*plan.arguments, *plan.results) for size in spec.shape))
    for positions in (plan.parameters, plan.updated):
        _require(len({*positions}) == len(positions), "lists an argument twice")
        for at in positions:
            _require_among(at, len(plan.arguments), "argument")
    for kernel in plan.kernels:
        if not (isinstance(kernel, p.DeviceKernel) and isinstance(kernel.symbol, str)):
            raise ValueError("the plan is for a GPU, but has a kernel that is not")
        _require_sizes(kernel.items, kernel.threads, kernel.scratch_bytes, *kernel.buffer_bytes)
        fits = kernel.items <= _MOST_BLOCKS and 0 < kernel.threads <= _MOST_THREADS
        _require(fits, f"gives {kernel.symbol} {kernel.items} blocks of {kernel.threads} threads")
        for map_ in kernel.tensor_maps:
            _check_tensor_map(map_, kernel)
    _Tasks(plan, in_setup=True).check(plan.setup)
    _Tasks(plan, in_setup=False).check(plan.tasks)
    reserves = sum(isinstance(task, p.Reserve) for task in p.walk((*plan.setup, *plan.tasks)))
    _require(plan.sequences <= reserves, f"has {plan.sequences} sequences, but reserves {reserves}")


def room_of(plan: p.Plan, buffer: p.Buffer) -> int:
    """The bytes from a buffer's start to the end of the memory that it lies in."""
    space, at = buffer
    name = p.Space(space).name.lower()
    _require(space != p.Space.SEQUENCE, "uses a sequence other than element by element")
    if space in (p.Space.ARENA, p.Space.PREPARED):
        size = plan.arena_bytes if space == p.Space.ARENA else plan.prepared_bytes
        _require_sizes(at)
        _require(at <= size and not at % p.ALIGNMENT, f"names {name} offset {at} of {size} bytes")
        return size - at
    if space == p.Space.CONSTANT:
        _require_among(at, len(plan.constants), name)
        return len(plan.constants[at])
    specs = plan.arguments if space == p.Space.ARGUMENT else plan.results
    _require_among(at, len(specs), name)
    return bytes_of(specs[at])


class _Tasks:
    def __init__(self, plan: p.Plan, in_setup: bool) -> None:
        self._plan, self._in_setup = plan, in_setup
        self._parameters, self._updated = set(plan.parameters), set(plan.updated)

    def _fits(self, buffer: p.Buffer, size: int, is_written: bool = False) -> None:
        _require_sizes(size)
        room, (space, at) = room_of(self._plan, buffer), buffer
        _require(size <= room, f"uses {size} bytes where {room} fit")
        is_argument = space == p.Space.ARGUMENT
        if self._in_setup:
            is_input = is_argument and at not in self._parameters
            _require(not is_input and space != p.Space.RESULT, "uses an input or result in setup")
        if is_written:
            is_fixed = space == p.Space.CONSTANT or (is_argument and at not in self._updated)
            _require(not is_fixed, "copies into a constant, or an argument that is not updated")

    def _all_fit(self, buffers: Sequence[p.Buffer], sizes: Sequence[int], read: int) -> None:
        """The first `read` of them need not be writable."""
        _require(len(buffers) == len(sizes), f"gives {len(buffers)} buffers for {len(sizes)}")
        for at, (buffer, size) in enumerate(zip(buffers, sizes, strict=True)):
            self._fits(buffer, size, is_written=at >= read)

    def check(self, tasks: Sequence[p.Task], depth: int = 0, is_counted: bool = False) -> None:
        plan = self._plan
        _require(depth <= _DEEPEST, f"nests branches and loops more than {_DEEPEST} deep")
        for task in tasks:
            match task:
                case p.Launch():
                    _require_among(task.kernel, len(plan.kernels), "kernel")
                    kernel = plan.kernels[task.kernel]
                    assert isinstance(kernel, p.DeviceKernel)
                    self._all_fit(task.buffers, kernel.buffer_bytes, len(task.buffers))
                case p.Copy():
                    self._all_fit((task.source, task.destination), (task.size, task.size), 1)
                case p.Branch():
                    self._fits(task.condition, 1)
                    self.check((*task.then, *task.otherwise), depth + 1, is_counted)
                case p.Loop():
                    self._fits(task.condition, 1)
                    self.check(task.body, depth + 1, is_counted)
                case p.Repeat():
                    self._fits(task.count, 8)
                    self.check(task.body, depth + 1, is_counted=True)
                case p.Reserve():
                    _require(task.sequence.space == p.Space.SEQUENCE, "reserves no sequence")
                    _require_among(task.sequence.at, plan.sequences, "sequence")
                    _require_sizes(task.size)
                    self._fits(task.count, 8)
                case p.Read() | p.Write():
                    _require(is_counted, "copies an element outside any counted loop")
                    self._fits(task.element, task.size, isinstance(task, p.Read))
                    if task.sequence.space == p.Space.SEQUENCE:
                        _require_among(task.sequence.at, plan.sequences, "sequence")
                    else:
                        self._fits(task.sequence, 0, isinstance(task, p.Write))
                case p.Call():
                    _require(not self._in_setup, "calls a host function in setup")
                    specs = (*task.operands, *task.results)
                    _require_sizes(*(size for spec in specs for size in spec.shape))
                    self._all_fit(task.buffers, [*map(bytes_of, specs)], len(task.operands))
                case _:
                    raise ValueError(f"the plan has the unknown task {task!r}")
