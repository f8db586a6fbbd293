"""Runs a GPU's kernels on the host, and checks all that they do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sporec_runtime._arrays import dtype_named
from sporec_runtime._native_simulator import Fault, Kernel, TensorMap
from sporec_runtime.plan import DeviceKernel

__all__ = ["Count", "Counts", "Fault", "counting", "load"]


@dataclass
class Count:
    accesses: int = 0  # to shared memory, each one instruction of one warp
    conflicts: int = 0  # the wavefronts that they took beyond the ideal


@dataclass(eq=False)
class Counts:
    main_loop: Count = field(default_factory=Count)
    elsewhere: Count = field(default_factory=Count)


_counting: list[Counts] = []


@contextmanager
def counting() -> Iterator[Counts]:
    """Counts the bank conflicts of the kernels that any thread launches meanwhile."""
    counts = Counts()
    _counting.append(counts)
    try:
        yield counts
    finally:
        _counting.remove(counts)


def load(kernel: DeviceKernel) -> Callable[[Sequence[int]], None]:
    """The kernel as a function of its buffers' addresses, which runs all blocks or raises Fault."""
    if not kernel.simulated:
        raise ValueError(f"kernel '{kernel.symbol}' was not compiled for the simulator")
    loaded = Kernel(
        kernel.symbol,
        kernel.simulated,
        kernel.items,
        kernel.threads,
        kernel.scratch_bytes,
        kernel.buffer_bytes,
        [
            TensorMap(x.buffer, x.offset, dtype_named(x.dtype).itemsize, x.sizes, x.strides, x.box)
            for x in kernel.tensor_maps
        ],
    )

    def launch(buffers: Sequence[int]) -> None:
        counters = _counting.copy()
        found = loaded.run(buffers, bool(counters))
        for counts in counters:
            totals = counts.main_loop, counts.elsewhere
            for total, (accesses, conflicts) in zip(totals, found, strict=True):
                total.accesses += accesses
                total.conflicts += conflicts

    return launch
