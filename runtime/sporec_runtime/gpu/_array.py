"""An array in a device's memory."""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any

import numpy as np

from sporec_runtime.gpu._device import Device, current


class DeviceArray:
    """Dense and row-major. `Program.run` takes it, and `asarray` and `from_dlpack` make it."""

    __slots__ = ("_idle", "_lender", "address", "device", "dtype", "is_lent", "nbytes", "shape")

    def __init__(
        self,
        device: Device,
        shape: tuple[int, ...],
        dtype: np.dtype,
        borrowed: tuple[int, object] | None = None,
    ) -> None:
        """Unset memory, or else `borrowed`: an address, and what keeps the memory there alive."""
        self._idle: list[int] | None = None
        self.is_lent = borrowed is not None  # by or to a library with streams of its own
        self.device, self.shape, self.dtype = device, shape, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        if borrowed:
            self.address, self._lender = borrowed
        else:
            self.address, self._idle = device.allocator.take(self.nbytes)

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self.is_lent and not is_finalizing():
            # Neither side may reuse the memory while the other's kernels are still to read it.
            with contextlib.suppress(RuntimeError):  # the next use of the device reports a fault
                wait_for_all_streams(self.device)
        if self._idle is not None:
            self._idle.append(self.address)

    def __repr__(self) -> str:
        return f"<{self.dtype.name}{list(self.shape)} on {self.device.driver.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return asarray, (self.numpy(),)  # two owners of one address would both give it back

    def numpy(self) -> np.ndarray:
        """A copy on the host, once the device has computed it."""
        with self.device:
            return self.device.read(self.address, self.shape, self.dtype)

    def copy(self) -> DeviceArray:
        with self.device:
            copy = DeviceArray(self.device, self.shape, self.dtype)
            self.device.copy(copy.address, self.address, self.nbytes)
        return copy


def wait_for_all_streams(device: Device) -> None:
    """Takes no turn, since a finalizer may run while its thread holds any lock."""
    device.driver.enter()
    try:
        device.driver.wait_for_all_streams()
    finally:
        device.driver.leave()


def asarray(array: np.ndarray | DeviceArray, device: Device | None = None) -> DeviceArray:
    """The array itself if it is on that device, by default the current one, and else a copy."""
    device = device or current()
    if isinstance(array, DeviceArray) and array.device is device:
        return array
    host = array.numpy() if isinstance(array, DeviceArray) else np.asarray(array, order="C")
    if host.dtype.hasobject or not host.dtype.isnative:
        raise TypeError(f"a device cannot hold an array of dtype {host.dtype}")
    with device:
        result = DeviceArray(device, host.shape, host.dtype)
        device.write(result.address, host)
    return result


def copy_rate(device: Device, size: int = 1 << 28) -> float:
    """The bytes that a copy within the device reads and writes in a second, at best."""
    driver, times = device.driver, []
    with device:
        first, second = (DeviceArray(device, (size,), np.dtype(np.uint8)) for _ in range(2))
        for _ in range(5):
            start = driver.record()
            device.copy(second.address, first.address, size)
            driver.wait_for(end := driver.record())
            times.append(max(driver.nanoseconds(start, end), 1))
    return 2e9 * size / min(times)
