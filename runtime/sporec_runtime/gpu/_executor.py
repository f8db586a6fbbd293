"""Does a plan's tasks on a device. The host takes the branches and counts the loops."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sporec_runtime import plan as p
from sporec_runtime._arrays import dtype_named
from sporec_runtime.gpu._array import DeviceArray
from sporec_runtime.gpu._checks import check_device, room_of
from sporec_runtime.gpu._device import Device
from sporec_runtime.gpu._launches import Launches, Place

Dispatch = Callable[[p.Call, list[np.ndarray]], list[np.ndarray]]
Timed = tuple[int, Any, Any]
"""A launch's number, and the events before and after it."""

_Steps = list[tuple[Callable[..., None], tuple[Any, ...]]]  # unbound methods, and their arguments
_BYTE, _COUNT = np.dtype(np.uint8), np.dtype(np.int64)
_TURN = 0.03  # seconds for which a loop keeps other threads waiting


class Executor:
    """A plan as it is loaded on one device. It serves one run at a time, which holds the turn."""

    def __init__(self, plan: p.Plan, device: Device, dispatch: Dispatch) -> None:
        check_device(plan, device.driver)
        self._plan, self._device, self._dispatch = plan, device, dispatch
        padded = [x + bytes(-len(x) % p.ALIGNMENT) for x in plan.constants]
        self._offsets = [*itertools.accumulate(map(len, padded), initial=0)]
        self._constants = self._memory(self._offsets[-1])
        device.write(self._constants.address, np.frombuffer(b"".join(padded), _BYTE))
        self._prepared, self._prepared_version = self._memory(plan.prepared_bytes), 0
        self._sequences: dict[int, DeviceArray] = {}
        self._setup = self._steps(plan.setup, itertools.count())
        self._tasks = self._steps(plan.tasks, itertools.count())
        self._bases: list[int] = []
        self._timed: list[Timed] | None = None
        self._position, self._turn_ends = 0, 0.0

    def run(self, addresses: list[int], version: int, timed: list[Timed] | None) -> None:
        """The addresses are those of the arguments, and then of the results."""
        arenas, size = self._device.arenas, self._plan.arena_bytes
        if arenas and arenas[-1].nbytes < size:
            arenas.pop()
            self._device.allocator.release_idle()  # no result is likely to fit what it was
        arena = arenas.pop() if arenas else self._memory(size)
        try:
            self._device.driver.discard(arena.address, size)
            self._bases = [*addresses, self._constants.address, arena.address]
            self._bases.append(self._prepared.address)
            self._timed, self._turn_ends = None, time.monotonic() + _TURN
            if version != self._prepared_version:
                self._prepared_version = 0
                self._do(self._setup)
                self._prepared_version = version
            self._timed = timed
            self._do(self._tasks)
        finally:
            arenas.append(arena)

    def _memory(self, size: int) -> DeviceArray:
        return DeviceArray(self._device, (size,), _BYTE)

    def _place(self, buffer: p.Buffer) -> Place:
        space, at = buffer
        if space == p.Space.ARGUMENT:
            return at, 0
        if space == p.Space.RESULT:
            return len(self._plan.arguments) + at, 0
        if space == p.Space.CONSTANT:
            return -3, self._offsets[at]
        return -2 if space == p.Space.ARENA else -1, at

    def _address(self, buffer: p.Buffer) -> int:
        base, offset = self._place(buffer)
        return self._bases[base] + offset

    def _number(self, buffer: p.Buffer, dtype: np.dtype) -> int:
        return max(int(self._device.read(self._address(buffer), (), dtype)), 0)

    def _steps(self, tasks: Sequence[p.Task], numbers: Iterator[int]) -> _Steps:
        steps: _Steps = []
        kernels = self._plan.kernels
        group: Any
        for kind, group in itertools.groupby(tasks, type):
            if kind is not p.Launch:
                method, fields = _METHODS[kind]
                for task in group:
                    bodies = [self._steps(vars(task)[x], numbers) for x in fields]
                    steps.append((method, (task, *bodies)))
                continue
            numbered = [(next(numbers), launch) for launch in group]
            if numbered := [(at, x) for at, x in numbered if kernels[x.kernel].items]:
                launches = Launches(self._device, kernels, numbered, self._place)
                steps.append((Executor._launch, (launches,)))
        return steps

    def _do(self, steps: _Steps) -> None:
        for method, arguments in steps:
            method(self, *arguments)

    def _launch(self, launches: Launches) -> None:
        if self._timed is None:
            launches.run(self._bases)
            return
        driver = self._device.driver
        for number, work in zip(launches.numbers, launches.works(self._bases), strict=True):
            start = driver.record()
            driver.launch(work)
            self._timed.append((number, start, driver.record()))
            self._device.launches += 1

    def _copy(self, task: p.Copy) -> None:
        self._device.copy(self._address(task.destination), self._address(task.source), task.size)

    def _branch(self, task: p.Branch, then: _Steps, otherwise: _Steps) -> None:
        self._do(then if self._number(task.condition, _BYTE) else otherwise)

    def _loop(self, task: p.Loop, body: _Steps) -> None:
        while self._number(task.condition, _BYTE):
            self._share_the_turn()
            self._do(body)

    def _repeat(self, task: p.Repeat, body: _Steps) -> None:
        positions, outer = range(self._number(task.count, _COUNT)), self._position
        for self._position in reversed(positions) if task.backward else positions:
            self._share_the_turn()
            self._do(body)
        self._position = outer

    def _share_the_turn(self) -> None:
        if time.monotonic() > self._turn_ends:
            with self._device.standing_aside():
                time.sleep(1e-5)
            self._turn_ends = time.monotonic() + _TURN

    def _reserve(self, task: p.Reserve) -> None:
        size, at = self._number(task.count, _COUNT) * task.size, task.sequence.at
        if at not in self._sequences or self._sequences[at].nbytes < size:
            self._sequences.pop(at, None)
            self._sequences[at] = self._memory(size)

    def _element(self, task: p.Read | p.Write) -> int:
        if task.sequence.space != p.Space.SEQUENCE:
            start, room = self._address(task.sequence), room_of(self._plan, task.sequence)
        elif sequence := self._sequences.get(task.sequence.at):
            start, room = sequence.address, sequence.nbytes
        else:
            start = room = 0
        if (self._position + 1) * task.size > room:
            raise ValueError(
                f"a loop reached element {self._position} of a sequence with room for "
                f"{room // task.size}"
            )
        return start + self._position * task.size

    def _read(self, task: p.Read) -> None:
        self._device.copy(self._address(task.element), self._element(task), task.size)

    def _write(self, task: p.Write) -> None:
        self._device.copy(self._element(task), self._address(task.element), task.size)

    def _call(self, task: p.Call) -> None:
        addresses = map(self._address, task.buffers)
        operands = [
            self._device.read(next(addresses), shape, dtype_named(dtype))
            for shape, dtype in task.operands
        ]
        with self._device.standing_aside():
            results = self._dispatch(task, operands)
        for address, result in zip(addresses, results, strict=True):
            self._device.write(address, result)


# What does each kind of task, and its fields that are bodies.
_METHODS: dict[type, tuple[Callable[..., None], tuple[str, ...]]] = {
    p.Copy: (Executor._copy, ()),
    p.Branch: (Executor._branch, ("then", "otherwise")),
    p.Loop: (Executor._loop, ("body",)),
    p.Repeat: (Executor._repeat, ("body",)),
    p.Reserve: (Executor._reserve, ()),
    p.Read: (Executor._read, ()),
    p.Write: (Executor._write, ()),
    p.Call: (Executor._call, ()),
}
