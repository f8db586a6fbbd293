"""Samples of the right answers, and a plan's results held against them."""

import zlib
from typing import Any

import numpy as np

from runner.archive import Blobs, Case
from sporec_runtime import Program, gpu
from sporec_runtime._arrays import dtype_named
from sporec_runtime.host import BoundsError

SAMPLES = 128, 4096, 32768  # the fewest and the most of an output, and the aim for a case
RUNS = 4  # launches one by one, a new graph, and replays with other addresses


def _host(x: Any) -> np.ndarray:
    return x.numpy() if isinstance(x, gpu.DeviceArray) else x


def _sample(x: np.ndarray, count: int) -> np.ndarray:
    if x.size <= count:
        return x.ravel()
    places = (np.random.PCG64(0).random_raw(count) % np.uint64(x.size)).astype(np.int64)
    places[:2] = 0, -1
    return x.ravel()[places]


def _digest(x: np.ndarray) -> int:
    return zlib.crc32(x.ravel().view(np.uint8))


def _of_the_whole(x: np.ndarray) -> int:
    """What no sample can miss: an integer that differs, or a float that is left as NaN."""
    return _digest(x) if x.dtype.kind in "biu" else int(np.isnan(x).sum())


def expectations(answers: list[tuple[np.ndarray, float, float]], blobs: Blobs) -> list[Any]:
    count = min(max(SAMPLES[0], SAMPLES[2] // max(len(answers), 1)), SAMPLES[1])
    return [
        {"type": f"{x.dtype}{list(x.shape)}", "rtol": rtol, "atol": atol}
        | {"sample": blobs.add(_sample(x, count).tobytes()), "whole": _of_the_whole(x)}
        for x, rtol, atol in answers
    ]


def outputs(program: Program, arguments: list[Any], steps: int, kept: Any = None) -> Any:
    """The last step's results and the updated arguments, or else the index error's text."""
    try:
        for _ in range(steps):
            results = program.run(arguments)
    except BoundsError as error:
        return str(error)
    if kept is not None:
        kept.append(results)
    return [*map(_host, results), *(_host(arguments[at]) for at in program.plan.updated)]


def excess(x: np.ndarray, expected: Any, blobs: Blobs) -> tuple[float, str]:
    """The largest error as a share of its tolerance, and what is wrong if that exceeds 1."""
    if (found := f"{x.dtype}{list(x.shape)}") != expected["type"]:
        return np.inf, f"is {found}"
    wanted = blobs.blob(expected["sample"]).view(x.dtype)
    got = _sample(x, len(wanted))
    with np.errstate(all="ignore"):
        a, b = got.astype(np.float64), wanted.astype(np.float64)
        shares = abs(a - b) / (expected["rtol"] * abs(b) + expected["atol"])
        shares[np.isnan(shares)] = np.inf
        shares[(got == wanted) | (np.isnan(a) & np.isnan(b))] = 0
    if (worst := float(shares.max(initial=0))) > 1:
        at = int(shares.argmax())
        return worst, (
            f"has {(shares > 1).sum()} of {len(a)} samples wrong, such as {a[at]:.9g} for "
            f"{b[at]:.9g}, which is {worst:.3g} tolerances"
        )
    if _of_the_whole(x) != expected["whole"]:
        return np.inf, "differs outside its samples"
    return worst, ""


def _poison(program: Program) -> None:
    """The next results take this memory, so an element that is not written stays NaN."""
    specs = [(shape, dtype_named(dtype)) for shape, dtype in program.plan.results]
    sizes = [int(np.prod(shape)) * dtype.itemsize for shape, dtype in specs]
    _ = [gpu.asarray(np.full(size, 0xFF, np.uint8)) for size in sizes]


def check(case: Case, program: Program, arguments: list[Any], blobs: Blobs, runs: int) -> Any:
    """Takes arguments on the device. Nothing is atomic, so every run must give the same bits."""
    runs_seen, kept, updated = [], list[Any](), program.plan.updated
    for _ in range(runs):
        fresh = [x.copy() if at in updated else x for at, x in enumerate(arguments)]
        _poison(program)
        found = outputs(program, fresh, case["steps"], kept)
        runs_seen.append(found if isinstance(found, str) else [*map(_digest, found)])
    problems, worst, expected = [], 0.0, case["expected"]
    if changed := [at for at, seen in enumerate(runs_seen) if seen != runs_seen[0]]:
        problems.append(f"the results of runs {changed} differ from those of run 0")
    if isinstance(found, str) or isinstance(expected, str):
        said = [repr(x) if isinstance(x, str) else "results" for x in (found, expected)]
        problems += [f"gives {said[0]}, not {said[1]}"] * (said[0] != said[1])
    else:
        for at, (x, wanted) in enumerate(zip(found, expected, strict=True)):
            share, problem = excess(x, wanted, blobs)
            worst = max(worst, share)
            problems += [f"output {at}, {wanted['type']}, {problem}"] * bool(problem)
    return {"problems": problems, "tolerances": worst}


def check_plan(case: Case, architecture: str, blobs: Blobs) -> Any:
    program = Program(blobs.plan(case["plans"][architecture]["plan"]), device_results=True)
    arguments = [*map(gpu.asarray, blobs.arguments(case["arguments"]))]
    return check(case, program, arguments, blobs, 1 if gpu.is_simulating() else RUNS)
