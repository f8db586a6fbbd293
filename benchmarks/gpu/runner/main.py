"""Checks sporec's GPU kernels on this machine's card, and then times them beside PyTorch's."""

import argparse
import json
import os
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from runner import archive, checking, timing, workers
from runner.archive import Blobs, Case
from runner.workers import Failure
from sporec_runtime import gpu
from sporec_runtime.gpu._checks import check_device
from sporec_runtime.plan import Plan

_PATIENCE = 45  # seconds for a job on a card
_SLOWEST, _CHUNK = 4, 4  # kernels: to print of a row, and to compile in one job


def _card(plans: dict[str, Plan]) -> tuple[str, list[str]]:
    """Its name, and the architectures that it runs."""
    driver, runnable = gpu.current().driver, []
    for architecture, plan in plans.items():
        try:
            check_device(plan, driver)
            runnable.append(architecture)
        except ValueError as error:
            print(f"skipping {architecture}: {error}", flush=True)
    return driver.name, runnable


def _compile(kernels: list[Any]) -> None:
    """Fills the driver's cache, so that timing does not wait for its compiler."""
    with (device := gpu.current()):
        for kernel in kernels:
            device.function(kernel)


def _warm_up_the_peer() -> str:
    from runner import peers

    return peers.warm_up()


def _times(name: str, result: dict[str, Any]) -> list[str]:
    ms, lines = result["ms"], []
    peer = min((x for x in ms if x.startswith("torch")), key=ms.get, default=None)
    for architecture, launches in result["launches"].items():
        ours = ms[architecture]
        line = f"{name} {architecture}: {ours:.3f} ms"
        if "copy" in ms:
            rate, copy = result["bytes"] / ours, result["copy_bytes"] / ms["copy"]
            line += f", {rate / 1e6:.0f} GB/s, {rate / copy:.0%} of a copy"
        elif result["flops"]:
            line += f", {result['flops'] / ours / 1e9:.1f} TFLOP/s"
        lines.append(
            line + (f"; {peer} {ms[peer]:.3f}, speed {ms[peer] / ours:.2f}x" if peer else "")
        )
        if "/row/" in name:
            totals, calls = Counter[str](), Counter[str]()
            for launch in launches:
                totals[launch["kernel"]] += launch["us"]
                calls[launch["kernel"]] += launch["calls"]
            lines += [
                f"  {us:.0f} us in {calls[kernel]} of {calls.total()} launches: {kernel[:50]}"
                for kernel, us in totals.most_common(_SLOWEST)
            ]
    if "peer_error" in result:
        lines.append(f"  PyTorch failed: {result['peer_error']}")
    if result.get("peer_tolerances", 0) > 10:
        lines.append(f"  PyTorch's answer is off by {result['peer_tolerances']:.3g} tolerances")
    return lines


class _Session:
    """The card is only ever opened by workers, since a process that has done so cannot fork."""

    def __init__(self, options: argparse.Namespace, blobs: Blobs) -> None:
        self._options, self._blobs, self._start = options, blobs, time.monotonic()
        self._patience = options.seconds if gpu.is_simulating() else _PATIENCE
        self._saved = 0.0
        self.report: dict[str, Any] = {"checks": {}, "timings": {}, "failed": [], "skipped": []}

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self._start:.0f} s] {text}", flush=True)

    def save(self) -> None:
        if path := self._options.json:
            path.with_suffix(".partial").write_text(json.dumps(self.report))
            path.with_suffix(".partial").replace(path)
        self._saved = time.monotonic()

    def run(self, jobs: list[Any], count: int, share: float = 1) -> Any:
        deadline = self._start + share * self._options.seconds
        return workers.outcomes(jobs, count, self._patience, deadline)

    def record(self, kind: str, name: str, result: Any) -> None:
        if isinstance(result, Failure):
            result = {"problems": [result.message], "details": result.details}
        self.report[kind][name] = result
        if problems := result["problems"]:
            self.report["failed"].append(name)
            more = f" (and {len(problems) - 1} more)" * (len(problems) > 1)
            print(f"FAILED {name}: {problems[0]}{more}", flush=True)
        if kind == "timings" or time.monotonic() > self._saved + 1:
            self.save()

    def open(self, cases: list[Case]) -> list[str]:
        plans = {name: x["plan"] for case in cases for name, x in case["plans"].items()}
        job = partial(_card, {name: self._blobs.plan(x) for name, x in plans.items()})
        ((_, card),) = workers.outcomes([job], 1, _PATIENCE)
        if isinstance(card, Failure):
            raise SystemExit(f"error: {card.message}")
        self.report["card"] = card[0]
        self.say(f"on {card[0]}" + ", which gives no times" * gpu.is_simulating())
        return card[1]

    def check(self, cases: list[Case], timed: list[Case], architectures: list[str]) -> None:
        """Also does all that timing needs and that may share the machine."""
        jobs = {"peer": _warm_up_the_peer} if timed and timing.HAS_PEER else {}
        checks = {
            f"{case['name']} {name}": partial(checking.check_plan, case, name, self._blobs)
            for name in architectures  # so that a hang in a later one delays none of the first
            for case in cases
            if name in case["plans"]
        }
        plans = [self._blobs.plan(x["plan"]) for case in timed for x in case["plans"].values()]
        kernels = [*{x.code: x for plan in plans for x in plan.kernels if x.items}.values()]
        chunks = [kernels[at : at + _CHUNK] for at in range(0, len(kernels), _CHUNK)]
        names = [*jobs, *checks]
        work = [*jobs.values(), *checks.values(), *(partial(_compile, x) for x in chunks)]
        for at, result in self.run(work, self._options.jobs, 0.5 if timed else 1):
            if at < len(jobs):
                self.report["torch"] = result.message if isinstance(result, Failure) else result
            elif at < len(names):
                self.record("checks", names[at], result)
        done = self.report["checks"]
        self.report["skipped"] += [name for name in checks if name not in done]
        self.say(f"{sum(not x['problems'] for x in done.values())} of {len(done)} checks passed")

    def _safe(self, case: Case) -> list[str]:
        """An architecture whose products have crashed or hung would take the others with it."""
        family = "/".join(case["name"].split("/")[1:3])
        broken = {
            name.split()[-1]
            for name, result in self.report["checks"].items()
            if name.startswith(family) and "details" in result
        }
        safe = [name for name in case["plans"] if name not in broken] or [*case["plans"]]
        self.report["skipped"] += [f"{case['name']} {x}" for x in case["plans"] if x not in safe]
        return safe

    def time(self, cases: list[Case]) -> None:
        absent = "PyTorch is not installed, so ours are timed alone"
        self.say(
            f"the peer is PyTorch {self.report.get('torch', '')}" if timing.HAS_PEER else absent
        )
        jobs = [partial(timing.measure, x, self._safe(x), self._blobs) for x in cases]
        for at, result in self.run(jobs, 1):
            self.record("timings", name := cases[at]["name"], result)
            if not isinstance(result, Failure):
                print(*_times(name.removeprefix("time/"), result), sep="\n", flush=True)
        self.report["skipped"] += [
            x["name"] for x in cases if x["name"] not in self.report["timings"]
        ]


def main(path: str) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", help="the starts of names, as in matmul/f16,time/row")
    add("--arch", default="", help="by default, all that the card runs")
    add("--json", type=Path, help="a file for all results, with each launch's time")
    add("--seconds", type=float, default=540, help="what is left by then is skipped")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes for the checks")
    add("--list", action="store_true", help="only print the names")
    options = parser.parse_args()
    options.jobs = min(max(options.jobs, 1), 16)  # each takes some of the card's memory
    cases, blobs = archive.read(path)
    if not (cases := [case for case in cases if archive.is_chosen(case["name"], options.only)]):
        parser.error(f"no case's name starts with {options.only}")
    if options.list:
        print(*(case["name"] for case in cases), sep="\n")
        return 0
    session = _Session(options, blobs)
    for case in (case for case in cases if "unbuilt" in case):
        session.record("checks", case["name"], Failure(f"was not built: {case['unbuilt']}"))
    runnable = session.open(cases := [case for case in cases if "plans" in case])
    runnable = [x for x in runnable if x in options.arch.split(",") or not options.arch]
    for case in cases:
        case["plans"] = {name: x for name, x in case["plans"].items() if name in runnable}
    session.report["skipped"] += [case["name"] for case in cases if not case["plans"]]
    timed = [case for case in cases if case["plans"] and "peer" in case]
    session.check([case for case in cases if "peer" not in case], timed, runnable)
    if timed:
        session.time(timed)
    session.save()
    report = session.report
    for kind in ("skipped", "failed"):
        names = ", ".join(report[kind][:25]) + ", ..." * (len(report[kind]) > 25)
        session.say(f"{len(report[kind])} {kind} on {report['card']}{': ' * bool(names)}{names}")
    return int(bool(report["failed"]) or not (report["checks"] or report["timings"]))
