"""What the runtime asks of a card, or of the simulator."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from sporec_runtime.plan import DeviceKernel

MAPPED_TYPES = {"float16": "FLOAT16", "bfloat16": "BFLOAT16", "int8": "UINT8", "uint8": "UINT8"}
"""The dtypes of tensor maps, with the driver's names for them."""


class Work(NamedTuple):
    """One launch."""

    function: Any  # from `Driver.load`
    kernel: DeviceKernel
    addresses: list[int]
    label: str  # for errors


class Graph(Protocol):
    """Launches that are submitted together, and run one after the other."""

    def change(self, position: int, work: Work) -> None:
        """Gives a launch other addresses, from the next replay on."""

    def replay(self) -> None: ...


class Driver(Protocol):
    """Copies, launches and events join one stream, and may run after the call has returned.

    Calls stand between `enter` and `leave`, on one thread at a time but for `wait_for_all_streams`.
    Too little memory is a MemoryError. A kernel's fault is a RuntimeError with its label.
    """

    name: str
    ordinal: int
    capability: tuple[int, int]
    shared_bytes: int  # the most that a block may have
    gflops: float  # its rating in float32, or NaN
    dlpack_type: int
    stream: int

    def enter(self) -> None: ...
    def leave(self) -> None: ...
    def check_host(self, features: Sequence[str]) -> None:
        """Raises ValueError if it would run a plan's host code, which needs what the CPU lacks."""

    def allocate(self, size: int) -> int: ...
    def free(self, address: int) -> None: ...
    def allocate_pinned(self, size: int) -> int: ...
    def discard(self, address: int, size: int) -> None:
        """Nothing may rely on what that memory holds now."""

    def upload(self, destination: int, pinned: int, size: int) -> None: ...
    def download(self, pinned: int, source: int, size: int) -> None: ...
    def copy(self, destination: int, source: int, size: int) -> None: ...

    def load(self, kernel: DeviceKernel) -> Any:
        """A function, which stays loaded for as long as it is referred to."""

    def launch(self, work: Work) -> None: ...
    def graph(self, works: Sequence[Work]) -> Graph: ...

    def record(self) -> Any:
        """An event at the stream's present end."""

    def wait_for(self, event: Any) -> None: ...
    def nanoseconds(self, start: Any, end: Any) -> int: ...
    def hold_back(self, stream: int) -> None:
        """What another library's stream is given from now on waits for what this one has."""

    def wait(self) -> None:
        """Returns when the stream is empty."""

    def wait_for_all_streams(self) -> None: ...


def best_architecture(capability: tuple[int, int], shared_bytes: int) -> str:
    """Code for sm_90 fills an H100's shared memory, which some later cards lack."""
    return "sm_90" if capability >= (9, 0) and shared_bytes >= 227 << 10 else "sm_80"
