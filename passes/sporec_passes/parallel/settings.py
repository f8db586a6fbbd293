"""What a module asks of the search and the partition, which it carries as an attribute."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from sporec_dialects import IRError, OpError
from sporec_dialects.attributes import decode, encode
from sporec_dialects.errors import require
from sporec_dialects.mesh import MAX_DEVICES, Layout, mesh_of
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import Ints

ATTRIBUTE = "ms.parallel"
SEARCHES = ("recursive_programming", "dynamic_programming", "sharding_propagation", "data_parallel")
BUCKET_BYTES = 4 << 20


@dataclass(frozen=True)
class Settings:
    devices: int
    search: str = SEARCHES[0]
    memory: int = 0
    """Bytes of each device; 0 for no limit."""
    full_batch: bool = False
    """Inputs with no layout are whole on every device, and not shares of a batch."""
    parallel_optimizer: bool = False
    smallest_spread: int = 64 << 10
    """Bytes of a weight from which the parallel optimizer splits it."""
    most_spread: int = MAX_DEVICES
    """Replicas over which it does so."""
    never_spread: Ints = ()
    """Arguments that it leaves alone."""
    bucket_ends: Ints = ()
    bucket_bytes: int = BUCKET_BYTES
    saved: tuple[tuple[str, Layout], ...] = ()
    """The strategies of an earlier search, by the names that its report gave the ops."""

    @property
    def mesh(self) -> Ints:
        return mesh_of(self.devices)

    def checked(self) -> "Settings":
        count = self.devices
        require(1 <= count <= MAX_DEVICES, f"needs 1 to {MAX_DEVICES} devices, got {count}")
        require(self.search in SEARCHES, f"knows {', '.join(SEARCHES)}, got {self.search!r}")
        ends = list(self.bucket_ends)
        require(ends == sorted(set(ends)), f"needs increasing ends of buckets, got {ends}")
        require(self.memory >= 0, f"needs memory of at least 0 bytes, got {self.memory}")
        return self


def bucket_numbers(sizes: Sequence[int], ends: Sequence[int], most_bytes: int) -> list[int]:
    """For each gradient, a number from 1. `ends` count from 1 too; without them, sizes decide."""
    if ends:
        return [1 + bisect.bisect_left(ends, 1 + at) for at in range(len(sizes))]
    numbers, number, filled = [], 1, 0
    for size in sizes:
        if filled and filled + size > most_bytes:
            number, filled = number + 1, 0
        numbers.append(number)
        filled += size
    return numbers


def set_settings(module: ir.Module, settings: Settings) -> None:
    module.operation.attributes[ATTRIBUTE] = ir.DictAttr.get(encode(settings))


def settings_of(module: ir.Module) -> Settings | None:
    """None for a module of one device, or of one rank."""
    if ATTRIBUTE not in module.operation.attributes:
        return None
    try:
        attribute = module.operation.attributes[ATTRIBUTE]
        require(isinstance(attribute, ir.DictAttr), "must be a dictionary")
        settings: Settings = decode(Settings, attribute)
        return settings.checked()
    except OpError as error:
        raise IRError(module.operation.location, f"{ATTRIBUTE} {error}") from None
