"""A device with what all programs share on it, and the choice of one."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from sporec_runtime.gpu import _cuda
from sporec_runtime.gpu._driver import Driver
from sporec_runtime.gpu._memory import Allocator, Staging
from sporec_runtime.gpu._simulated import Simulated
from sporec_runtime.plan import DeviceKernel

if TYPE_CHECKING:
    from sporec_runtime.gpu._array import DeviceArray

_LOCAL_RANKS = ("MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK")

_selected: int | None = None
_devices: dict[tuple[bool, int | None], Device] = {}
_opening = threading.RLock()


class Device:
    """Threads take turns with it, each within `with device`. The counts are since it was opened."""

    def __init__(self, driver: Driver) -> None:
        self.launches = self.uploaded_bytes = self.downloaded_bytes = 0
        self.arenas: list[DeviceArray] = []  # those that no run is using
        self.driver, self.allocator = driver, Allocator(driver, self.arenas.clear)
        self._turn = threading.RLock()
        self._functions: WeakValueDictionary[DeviceKernel, Any] = WeakValueDictionary()
        with self:
            self._staging = Staging(driver)

    def __enter__(self) -> None:
        self._turn.acquire()
        try:
            self.driver.enter()
        except BaseException:
            self._turn.release()
            raise

    def __exit__(self, *error: object) -> None:
        self.driver.leave()
        self._turn.release()

    @contextlib.contextmanager
    def standing_aside(self) -> Iterator[None]:
        self._turn.release()
        try:
            yield
        finally:
            self._turn.acquire()

    def synchronize(self) -> None:
        """Returns when all that was started has run."""
        with self:
            self.driver.wait()

    def function(self, kernel: DeviceKernel) -> Any:
        if kernel.scratch_bytes > self.driver.shared_bytes:
            raise ValueError(
                f"it needs {kernel.scratch_bytes} bytes of shared memory, but {self.driver.name} "
                f"gives a block {self.driver.shared_bytes}: compile with SPOREC_GPU_ARCH=sm_80"
            )
        if (function := self._functions.get(kernel)) is None:
            function = self._functions[kernel] = self.driver.load(kernel)
        return function

    def write(self, address: int, array: np.ndarray) -> None:
        """The array is contiguous, and may change as soon as this returns."""
        self._staging.upload(address, array.ctypes.data, array.nbytes)
        self.uploaded_bytes += array.nbytes

    def read(self, address: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        array = np.empty(shape, dtype)
        self._staging.download(array.ctypes.data, address, array.nbytes)
        self.downloaded_bytes += array.nbytes
        return array

    def copy(self, destination: int, source: int, size: int) -> None:
        if not size or destination == source:
            return
        if abs(destination - source) >= size:
            self.driver.copy(destination, source, size)
            return
        between, idle = self.allocator.take(size)  # the driver leaves an overlap undefined
        self.driver.copy(between, source, size)
        self.driver.copy(destination, between, size)
        idle.append(between)


def _take_turns() -> None:
    """A fork waits for the simulator's runs, so that its child can go on using that device."""
    _opening.acquire()
    for device in _devices.values():
        device._turn.acquire()


def _end_turns() -> None:
    for device in _devices.values():
        device._turn.release()
    _opening.release()


os.register_at_fork(before=_take_turns, after_in_parent=_end_turns, after_in_child=_end_turns)


def is_simulating() -> bool:
    if (value := os.environ.get("SPOREC_SIMULATE") or "0") not in ("0", "1"):
        raise ValueError(f"SPOREC_SIMULATE must be 0 or 1, not {value!r}")
    return value == "1"


def select(ordinal: int | None) -> None:
    """Chooses the card of later runs. With None, the ranks of a machine take its cards in turn."""
    global _selected  # noqa: PLW0603
    _selected = ordinal


def ordinal() -> int:
    """The number of the card that runs use. It needs none."""
    if _selected is not None:
        return _selected
    rank = next((int(x) for name in _LOCAL_RANKS if (x := os.environ.get(name, "")).isdigit()), 0)
    if rank and not is_simulating():
        with contextlib.suppress(RuntimeError):
            return rank % max(_cuda.count(), 1)
    return rank


def current() -> Device:
    """Opens it on first use. Raises RuntimeError, which says what to do, if there is none."""
    is_simulated = is_simulating()
    if device := _devices.get((is_simulated, _selected)):
        return device
    with _opening:
        key = is_simulated, (number := ordinal())
        if key not in _devices:
            _devices[key] = Device(Simulated(number) if is_simulated else _cuda.Card(number))
        return _devices.setdefault((is_simulated, _selected), _devices[key])


def architecture() -> str | None:
    """What to compile for the chosen card, if there is one. This takes none of its memory."""
    try:
        return _cuda.architecture(ordinal())
    except RuntimeError:
        return None


def launch_count() -> int:
    return sum(device.launches for device in set(_devices.values()))
