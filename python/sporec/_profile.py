"""Where a compiled function spends its time."""

import functools
import json
import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import sporec_passes
from sporec import _backends, _devices
from sporec_dialects.tensors import Array
from sporec_passes.targets.cpu import roofline
from sporec_runtime import gpu


class Roofline(NamedTuple):
    """What this machine's threads, or its card, reach in float32 and from main memory."""

    gflops: float
    gbps: float


@dataclass(frozen=True)
class KernelTime:
    """All launches of one kernel from one line, in one run."""

    kernel: str
    source: str
    calls: int
    seconds: float
    flops: int
    bytes: int

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9

    @property
    def gbps(self) -> float:
        return self.bytes / self.seconds / 1e9


class _Event(NamedTuple):
    kernel: str
    source: str
    start: int  # nanoseconds into the run
    end: int


@dataclass(frozen=True)
class Profile:
    """`kernels` has the slowest first. Printing shows them as a table.

    The simulator knows nothing of a card's speed, so its times and rates are NaN.
    """

    kernels: tuple[KernelTime, ...]
    roofline: Roofline
    _events: tuple[_Event, ...]

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    @property
    def is_simulated(self) -> bool:
        return math.isnan(self.roofline.gbps)

    def __str__(self) -> str:
        if self.is_simulated:
            head = "simulated, and so no times\n calls        FLOP       bytes  source: kernel"
            rows = (
                f"{k.calls:6} {k.flops:11} {k.bytes:11}  {Path(k.source).name}: {k.kernel}"
                for k in self.kernels
            )
            return "\n".join([head, *rows])
        peak = self.roofline
        lines = [
            f"{1e3 * self.seconds:.3f} ms in kernels; "
            f"the roofline is {peak.gflops:.0f} GFLOP/s and {peak.gbps:.0f} GB/s",
            "      ms  share  calls  GFLOP/s   GB/s  roofline  source: kernel",
        ]
        lines += [
            f"{1e3 * k.seconds:8.3f} {k.seconds / self.seconds:6.1%} {k.calls:6} {k.gflops:8.1f} "
            f"{k.gbps:6.1f} {max(k.gflops / peak.gflops, k.gbps / peak.gbps):9.0%}  "
            f"{Path(k.source).name}: {k.kernel}"
            for k in self.kernels
        ]
        return "\n".join(lines)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the last run for Perfetto or chrome://tracing."""
        if self.is_simulated:
            raise RuntimeError("a trace needs a card: the simulator gives no times")
        events = [
            {"name": kernel, "ph": "X", "pid": 0, "tid": 0, "args": {"source": source}}
            | {"ts": start / 1e3, "dur": (end - start) / 1e3}
            for kernel, source, start, end in self._events
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}))


def profile(compiled: sporec_passes.Compiled, arguments: Sequence[Array], runs: int) -> Profile:
    """Each time is the median of the runs, which follow one that warms the caches."""
    plan, work = compiled.plan, compiled.work()
    program = _backends.load(plan)
    is_simulated = program.on_gpu and gpu.is_simulating()
    peak = _card_roofline(gpu.current(), is_simulated) if program.on_gpu else _roofline()
    place: Callable[[Array], Any] = gpu.asarray if program.on_gpu else np.asarray
    own = [place(x.copy() if at in plan.updated else x) for at, x in enumerate(arguments)]
    times = defaultdict(list)
    for _ in range(1 if is_simulated else 1 + runs):
        for at in plan.updated:  # so that every run takes the same path
            if program.on_gpu:
                own[at] = place(arguments[at])
            else:
                own[at][...] = arguments[at]
        spans, totals = program.time(own, "fixed"), Counter[tuple[int, str]]()
        for _, launch, start, end in spans:
            totals[launch.kernel, launch.source] += max(end - start, 1)
        for key, total in totals.items():
            times[key].append(total / 1e9)
    calls = Counter((span.launch.kernel, span.launch.source) for span in spans)
    kernels = [
        KernelTime(
            work[at].summary,
            source,
            count,
            math.nan if is_simulated else statistics.median(times[at, source][-runs:]),
            work[at].flops * count,
            work[at].bytes * count,
        )
        for (at, source), count in calls.items()
    ]
    origin = spans[0].start if spans else 0
    events = [
        _Event(work[launch.kernel].summary, launch.source, start - origin, end - origin)
        for _, launch, start, end in spans
    ]
    kernels.sort(key=lambda k: -(k.flops + k.bytes) if is_simulated else -k.seconds)
    return Profile(tuple(kernels), peak, tuple(events))


@functools.cache
def _card_roofline(device: gpu.Device, is_simulated: bool) -> Roofline:
    """Its rating without tensor cores, and what its own copies reach."""
    if is_simulated:
        return Roofline(math.nan, math.nan)
    return Roofline(device.driver.gflops, gpu.copy_rate(device) / 1e9)


@functools.cache
def _roofline() -> Roofline:
    rates = []
    for probe in (roofline.multiplying, roofline.reading):
        plan, amount = probe(_devices.host_target())
        program, data = _backends.load(plan), np.ones(*plan.arguments[0])
        spans = [span for _ in range(8) for span in program.time([data])]
        rates.append(amount / min(span.end - span.start for span in spans))
    return Roofline(*rates)
