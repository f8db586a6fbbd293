"""What an executable for an Ascend can show: its estimated times, and its files."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sporec_dialects.tensors import Array
from sporec_runtime import Program
from sporec_runtime.ascend import serial
from sporec_runtime.ascend.listing import listing
from sporec_runtime.ascend.model import Kind, Task
from sporec_runtime.ascend.simulator import Timed
from sporec_runtime.plan import ASCEND, AscendKernel, Plan

_LABEL = "an estimate from the Ascend 910's published rates, not a measurement"


def _name(task: Task) -> str:
    return task.kernel or task.name or task.kind.name


@dataclass(frozen=True)
class Estimate:
    """One launch on the simulator. Printing shows its tasks, the slowest first."""

    _tasks: tuple[Timed, ...]
    _streams: tuple[str, ...]
    is_simulated = True

    @property
    def seconds(self) -> float:
        return max((each.end for each in self._tasks), default=0.0)

    def __str__(self) -> str:
        calls, totals = Counter[tuple[str, str]](), dict[tuple[str, str], float]()
        for task, start, end in (each for each in self._tasks if each.end > each.start):
            calls[key := (Path(task.source).name, _name(task))] += 1
            totals[key] = totals.get(key, 0) + end - start
        lines = [f"{1e3 * self.seconds:.4f} ms: {_LABEL}", "        ms  calls  source: task"]
        lines += [
            f"{1e3 * totals[key]:10.4f} {calls[key]:6}  {': '.join(filter(None, key))}"
            for key in sorted(totals, key=totals.__getitem__, reverse=True)
        ]
        return "\n".join(lines)

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a row for each stream, for Perfetto or chrome://tracing."""
        named = {"ph": "M", "pid": 0}
        events = [{"name": "process_name", **named, "args": {"name": f"Ascend ({_LABEL})"}}]
        events += [
            {"name": "thread_name", **named, "tid": at, "args": {"name": f"stream {at} ({kind})"}}
            for at, kind in enumerate(self._streams)
        ]
        events += [
            {"name": _name(task), "ph": "X", "pid": 0, "tid": task.stream}
            | {"cat": task.unit.name if task.kind == Kind.Kernel else task.kind.name}
            | {"ts": 1e6 * start, "dur": 1e6 * (end - start), "args": {"source": task.source}}
            for task, start, end in self._tasks
        ]
        Path(path).write_text(json.dumps({"traceEvents": events, "otherData": {"times": _LABEL}}))


def estimate(program: Program, arguments: Sequence[Array]) -> Estimate:
    """The second of two launches, if the first also prepares weights."""
    plan, model = program.plan, serial.decode(program.plan.task_list)
    key = object()
    for _ in range(1 + any(x.space == "stale" for x in model.tensors)):
        own = [x.copy() if at in plan.updated else x for at, x in enumerate(arguments)]
        program.run_steps(own, [], key, timed := list[Timed]())
    return Estimate(tuple(timed), model.streams)


def save_tasks(plan: Plan, folder: str | os.PathLike[str]) -> None:
    if plan.architecture != ASCEND:
        raise ValueError("save_tasks needs an executable for the target 'ascend'")
    (kernels := Path(folder, "kernels")).mkdir(parents=True, exist_ok=True)
    Path(folder, "tasks.pb").write_bytes(plan.task_list)
    Path(folder, "tasks.txt").write_text(listing(serial.decode(plan.task_list)))
    for kernel in (x for x in plan.kernels if isinstance(x, AscendKernel) and x.text):
        text = kernel.text.decode().replace(f"private @{kernel.symbol}_core(", f"@{kernel.name}(")
        (kernels / f"{kernel.name}.mlir").write_text(text)
