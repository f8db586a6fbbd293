"""A plan loaded into this process."""

import functools
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sporec_runtime import _machine, host
from sporec_runtime._arrays import dtype_named
from sporec_runtime.plan import ASCEND, TRANSPORT, Call, Launch, Plan, is_cpu, is_gpu, walk

_versions = itertools.count(1)


class Span(NamedTuple):
    position: int  # among the plan's launches
    launch: Launch
    start: int  # nanoseconds
    end: int


def launch_count() -> int:
    """How many kernels this process has launched, on its CPU and its devices."""
    devices = sys.modules.get("sporec_runtime.gpu._device")
    return _machine.launch_count() + (devices.launch_count() if devices else 0)


class Program:
    """Loads a plan. Raises ValueError if it is inconsistent, or is not for this machine.

    Each host call looks its name up in `functions`, and then in `host.FUNCTIONS`.

    Before each run, ranks compare the collectives that they are about to do together, and the
    `identity` of a program that they must all run.

    A GPU plan is loaded on a device when it first runs there. It also takes `gpu.DeviceArray`s, and
    with `device_results` returns them, without waiting for the device.

    An Ascend plan is verified here, and runs only on the simulator.

    A CPU's plan may come without its setup, and with the bytes that this wrote as `prepared`.
    """

    def __init__(
        self,
        plan: Plan,
        functions: Mapping[str, host.HostFunction] = host.FUNCTIONS,
        identity: str = "",
        device_results: bool = False,
        prepared: memoryview | None = None,
    ) -> None:
        if prepared is not None and not is_cpu(plan.architecture):
            raise ValueError(f"a plan for {plan.architecture} takes no prepared weights")
        self.plan, self._identity = plan, identity
        calls = (task for task in walk(plan.tasks) if isinstance(task, Call))
        self._collectives = [call.payload for call in calls if call.function == TRANSPORT]
        self.on_gpu = is_gpu(plan.architecture)
        self._loaded: Any
        if plan.architecture == ASCEND:
            from sporec_runtime.ascend.program import AscendProgram  # which few programs need

            self._loaded = AscendProgram(plan)
            self._collectives = self._loaded.collectives
        elif self.on_gpu:
            from sporec_runtime.gpu._program import DeviceProgram

            self._loaded = DeviceProgram(plan, downloads_results=not device_results)
        else:
            self._loaded = _machine.native().Program(plan, dtype_named, prepared)
        self._dispatch = functools.partial(host.dispatch, functions)
        # Native code compares numbers that stand for the keys, since it runs without the GIL.
        self._key_and_version: tuple[object, int] = (None, 0)

    def run(self, arguments: Sequence[Any], weights_key: object = None) -> list[Any]:
        """Runs the plan on contiguous arrays, and returns new ones.

        `weights_key` is an immutable value that stands for the contents of the parameters. The
        plan's setup runs if it is None, or differs from that of the previous run.
        """
        if self._collectives or self._identity:
            host.transport().agree(self._notices)
        return self._loaded.run(arguments, self._version(weights_key), self._dispatch)

    def run_steps(
        self,
        arguments: Sequence[Any],
        later: Sequence[Mapping[int, Any]],
        weights_key: object = None,
        timed: list[Any] | None = None,
    ) -> list[Any]:
        """Of an Ascend plan. A sunk loop goes on with the `later` inputs, each by position.

        The results are those of the last step. `timed` gets each task, with its estimated times.
        """
        if self._collectives or self._identity:
            host.transport().agree(self._notices)
        version = self._version(weights_key)
        return self._loaded.run_steps(arguments, later, version, self._dispatch, timed)

    def time(self, arguments: Sequence[Any], weights_key: object = None) -> list[Span]:
        """Like `run`, but returns when each launch outside the setup ran."""
        launches = [task for task in walk(self.plan.tasks) if isinstance(task, Launch)]
        if self._collectives or self._identity:
            host.transport().agree(self._notices)
        spans = self._loaded.time(arguments, self._version(weights_key), self._dispatch)
        return [Span(at, launches[at], start, end) for at, start, end in spans]

    @functools.cached_property
    def _notices(self) -> dict[int, np.ndarray]:
        specs = (x for at, x in enumerate(self.plan.arguments) if at not in self.plan.parameters)
        inputs = ", ".join(f"{x.dtype}{list(x.shape)}" for x in specs)
        about = f"inputs of {inputs[:200]} and " if self._identity and inputs else ""
        return host.transport().notices(self._collectives, self._identity, about=about)

    def _version(self, weights_key: object) -> int:
        key, version = self._key_and_version
        if weights_key is None or weights_key != key:
            version = next(_versions)
            self._key_and_version = weights_key, version
        return version
