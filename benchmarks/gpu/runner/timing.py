"""Times a case's plans and its peer, which take turns."""

import importlib.util
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from runner import checking
from runner.archive import Blobs, Case
from sporec_runtime import Program, gpu
from sporec_runtime.gpu._array import wait_for_all_streams

HAS_PEER = importlib.util.find_spec("torch") is not None
_ROUNDS, _BURST, _MOST_STEPS = 7, 0.02, 200  # a burst is in seconds
_WEIGHTS = "unchanged"  # a key, so that they are prepared once


def _burst(step: Callable[[], object], count: int) -> float:
    """Seconds for a step. Only the last waits for the device."""
    wait_for_all_streams(gpu.current())
    start = time.perf_counter()
    for _ in range(count):
        step()
    wait_for_all_streams(gpu.current())
    return (time.perf_counter() - start) / count


def _milliseconds(steps: dict[str, Callable[[], object]]) -> dict[str, float]:
    counts = {}
    for name, step in steps.items():
        _burst(step, 3)
        counts[name] = min(math.ceil(_BURST / _burst(step, 2)) + 1, _MOST_STEPS)
    rounds = [
        {name: _burst(step, counts[name]) for name, step in steps.items()}
        for _ in range(1 if gpu.is_simulating() else _ROUNDS)
    ]
    return {name: _if_on_a_card(1e3 * statistics.median(x[name] for x in rounds)) for name in steps}


def _if_on_a_card(time: float) -> float:
    return math.nan if gpu.is_simulating() else time


def _launches(program: Program, arguments: list[Any], work: list[Any]) -> list[dict[str, Any]]:
    """In the plan's order, each between two events. Those in a loop have their calls summed."""
    times, launches = defaultdict(list), {}
    for _ in range(runs := 3):
        for span in program.time(arguments, _WEIGHTS):
            times[span.position].append(span.end - span.start)
            launches[span.position] = span.launch
    found = []
    for at, launch in sorted(launches.items()):
        kernel, calls = program.plan.kernels[launch.kernel], len(times[at]) // runs
        found.append(
            dict(zip(("kernel", "flops", "bytes"), work[launch.kernel], strict=True))
            | {"us": _if_on_a_card(statistics.median(times[at]) * calls / 1e3), "calls": calls}
            | {"blocks": kernel.items, "threads": kernel.threads, "shared": kernel.scratch_bytes}
            | {"source": launch.source.rpartition("/")[2]}
        )
    return found


def measure(case: Case, architectures: list[str], blobs: Blobs) -> Any:
    on_host = blobs.arguments(case["arguments"])
    arguments = [*map(gpu.asarray, on_host)]
    programs = {
        name: Program(blobs.plan(case["plans"][name]["plan"]), device_results=True)
        for name in architectures
    }
    problems = [
        f"{name}: {problem}"
        for name, program in programs.items()
        for problem in checking.check(case, program, arguments, blobs, 2)["problems"]
    ]
    steps = {name: partial(program.run, arguments, _WEIGHTS) for name, program in programs.items()}
    result: dict[str, Any] = {"problems": problems, "flops": case.get("flops", 0)}
    if "flops" not in case:
        steps["copy"], result["copy_bytes"] = arguments[0].copy, 2 * arguments[0].nbytes
        arrays = [*arguments, *steps[architectures[0]]()]
        result["bytes"] = sum(x.nbytes for x in arrays)
    if HAS_PEER:
        try:
            from runner import peers

            theirs, answer = peers.steps_for(case, on_host)
            steps |= theirs
            if answer is not None:
                result["peer_tolerances"] = checking.excess(answer, case["expected"][0], blobs)[0]
        except Exception as error:  # ours is still worth timing
            result["peer_error"] = f"{type(error).__name__}: {error}"[:300]
    result["ms"] = _milliseconds(steps)
    result["launches"] = {
        name: _launches(program, arguments, case["plans"][name]["work"])
        for name, program in programs.items()
    }
    return result
