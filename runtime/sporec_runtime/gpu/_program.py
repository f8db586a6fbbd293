"""A GPU plan, run on arrays of the host's or of a device's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec_runtime._arrays import conforming, dtype_named
from sporec_runtime.gpu._array import DeviceArray, asarray
from sporec_runtime.gpu._checks import bytes_of, check_plan
from sporec_runtime.gpu._device import Device, current
from sporec_runtime.gpu._executor import Dispatch, Executor, Timed
from sporec_runtime.plan import Plan


class DeviceProgram:
    """Stands in for the native program. It needs no device until it runs."""

    def __init__(self, plan: Plan, downloads_results: bool) -> None:
        check_plan(plan)
        self._plan, self._downloads_results = plan, downloads_results
        self._arguments = [(tuple(shape), dtype_named(x)) for shape, x in plan.arguments]
        self._results = [(tuple(shape), dtype_named(x)) for shape, x in plan.results]
        self._sizes = np.array([*map(bytes_of, plan.arguments)], np.float64)
        self._idle: defaultdict[Device, list[Executor]] = defaultdict(list)

    def run(self, arguments: Sequence[Any], version: int, dispatch: Dispatch) -> list[Any]:
        results = self._run(current(), arguments, version, dispatch, None)
        return [result.numpy() for result in results] if self._downloads_results else results

    def time(self, arguments: Sequence[Any], version: int, dispatch: Dispatch) -> list[list[int]]:
        device, timed = current(), list[Timed]()
        self._run(device, arguments, version, dispatch, timed)
        with device:
            device.driver.wait()
            between, spans, now = device.driver.nanoseconds, [], 0
            last = timed[0][1] if timed else None
            for number, start, end in timed:  # from one origin, a float32 would lose short times
                begins = now + between(last, start)
                now, last = begins + between(start, end), end
                spans.append([number, begins, now])
        return spans

    def _run(
        self,
        device: Device,
        given: Sequence[Any],
        version: int,
        dispatch: Dispatch,
        timed: list[Timed] | None,
    ) -> list[DeviceArray]:
        arguments, elsewhere = self._placed(device, given)
        try:
            with device:
                addresses = self._separate(arguments)
                results = [DeviceArray(device, *spec) for spec in self._results]
                idle = self._idle[device]
                executor = idle.pop() if idle else Executor(self._plan, device, dispatch)
                try:
                    executor.run(addresses + [x.address for x in results], version, timed)
                finally:
                    idle.append(executor)
        finally:
            for at in elsewhere:
                _overwrite(given[at], arguments[at].numpy())
        return results

    def _placed(self, device: Device, given: Sequence[Any]) -> tuple[list[DeviceArray], list[int]]:
        """The arguments on the device, and the positions of the updated ones that were not."""
        if len(given) != len(self._arguments):
            raise TypeError(f"the program takes {len(self._arguments)} arguments, not {len(given)}")
        found = [
            type(x) is DeviceArray and x.device is device and (x.shape, x.dtype) for x in given
        ]
        arguments = list(given)
        if found == self._arguments:
            return arguments, []
        for at, (x, wanted) in enumerate(zip(given, self._arguments, strict=True)):
            if found[at] != wanted:
                host = x.numpy() if isinstance(x, DeviceArray) else x
                host = conforming(host, self._plan.arguments[at], f"argument {at}")
                arguments[at] = asarray(host, device)
        elsewhere = [at for at in self._plan.updated if arguments[at] is not given[at]]
        on_host = [at for at in elsewhere if not isinstance(given[at], DeviceArray)]
        for at in on_host:
            if not given[at].flags.writeable:
                raise ValueError(f"argument {at} is updated in place, so it must be writable")
        _refuse_overlaps([(given[at].ctypes.data, given[at].nbytes, at) for at in on_host])
        return arguments, elsewhere

    def _separate(self, arguments: list[DeviceArray]) -> list[int]:
        """Copies those that share memory with an updated one, and returns all addresses."""
        addresses, updated = [x.address for x in arguments], self._plan.updated
        if not updated:
            return addresses
        starts = np.array(addresses)
        order = starts.argsort()
        if (np.diff(starts[order]) >= self._sizes[order[:-1]]).all():
            return addresses
        written = [(addresses[at], arguments[at].nbytes, at) for at in updated]
        _refuse_overlaps(written)
        is_updated = np.isin(np.arange(len(starts)), updated)
        begins, ends = starts[is_updated], (starts + self._sizes)[is_updated]
        for at in np.flatnonzero(~is_updated):
            if ((starts[at] < ends) & (begins < starts[at] + self._sizes[at])).any():
                arguments[at] = arguments[at].copy()
        return [x.address for x in arguments]


def _refuse_overlaps(extents: list[tuple[int, int, int]]) -> None:
    """Each is an address, a size and an argument's position."""
    end = before = 0
    for address, size, at in sorted(extent for extent in extents if extent[1]):
        if address < end:
            raise ValueError(
                f"arguments {min(before, at)} and {max(before, at)} share memory, and both are "
                "updated in place"
            )
        end, before = address + size, at


def _overwrite(array: np.ndarray | DeviceArray, values: np.ndarray) -> None:
    if isinstance(array, DeviceArray):
        with array.device:
            array.device.write(array.address, values)
    else:
        array[...] = values
