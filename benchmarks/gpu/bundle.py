"""Makes one file that checks and times the GPU target on a machine with a card and no compiler.

Usage: ms-run benchmarks/gpu/bundle.py OUT.pyz, and there: python3 OUT.pyz --help
"""

import argparse
import functools
import hashlib
import pickle
import re
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import sources
from checks import Maker, checks
from runner import archive, checking, workers
from runner.archive import Blobs, Case
from timings import timings, tiny_timings

import sporec as ms
import sporec_runtime
from sporec._devices import host_target
from sporec_passes import GPU_ARCHITECTURES, Compiled, GpuTarget, cache

HERE = Path(__file__).resolve().parent
MAIN = """import os, sys

if os.environ.get("SPOREC_SIMULATE") != "1":  # the simulator is native code, and so not bundled
    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "runtime"))
from runner.main import main

sys.exit(main(os.path.dirname(__file__)))
"""
_BY_ARCHITECTURE = ("matmul/", "conv/", "time/matmul/")
_TF32_ROUNDING = 2.0**-11
_TOLERANCES = {"float16": 3e-3, "bfloat16": 2e-2, "float32": 3e-5, "float64": 1e-12}
_MARGIN = 4  # over what noise in the arguments does


def _with_noise(x: np.ndarray, noise: float, seed: int) -> np.ndarray:
    if x.dtype.kind != "f" or x.ndim < 2:  # such as a step's count, or a learning rate
        return x.copy()
    return (x * archive.Draw(x.shape, "float32", 1 - noise, 1 + noise).array(seed)).astype(x.dtype)


def _on_the_cpu(source: sources.Source, arguments: list[np.ndarray]) -> list[Any] | str:
    """Each output with its rtol and atol, or else the error that the program raises."""
    program = sporec_runtime.Program(source.compile(None).plan)
    outputs = checking.outputs(program, [x.copy() for x in arguments], source.steps)
    if isinstance(outputs, str):
        return outputs
    others = outputs
    if source.noise:
        noisy = [_with_noise(x, source.noise, 9999 + at) for at, x in enumerate(arguments)]
        others = checking.outputs(program, noisy, source.steps)
    answers = []
    for x, other in zip(outputs, others, strict=True):
        rtol, atol = _TOLERANCES.get(x.dtype.name, 0), 0.0
        if rtol and (is_finite := np.isfinite(x) & np.isfinite(other)).any():
            values = x[is_finite].astype(np.float64)
            atol = rtol * float(np.abs(values).mean())
            atol += _MARGIN * float(np.abs(values - other[is_finite]).max()) if source.noise else 0
        answers.append((x, rtol, atol))
    return answers


def _expected(source: sources.Source, compiled: Compiled, entries: Any, blobs: Blobs) -> Any:
    """Kept on disk by the graph's text, which unlike a plan outlasts a change to the compiler."""
    if source.answers:
        return checking.expectations(source.answers, blobs)
    rules = _TOLERANCES, _MARGIN, source.steps, source.noise, checking.SAMPLES
    graph = re.sub(r"ms\.target = \{.*?\}|:\d+:\d+", "", compiled.ir("ms"))
    key = hashlib.sha256(f"{graph} {entries} {rules}".encode()).hexdigest()
    if not (path := cache.folder() / "answers" / key).exists():
        answers, own = _on_the_cpu(source, blobs.arguments(entries)), Blobs()
        expected = answers if isinstance(answers, str) else checking.expectations(answers, own)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(pickle.dumps((expected, own)))
        path.with_suffix(".partial").replace(path)
    expected, own = pickle.loads(path.read_bytes())
    blobs.update(own)
    return expected


def _cases(
    name: str, make: Maker, about: dict[str, Any], targets: list[GpuTarget]
) -> tuple[list[Case], Blobs]:
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    ms.set_seed(0)
    made, is_tf32, cases, all_blobs = make(), "/tf32/" in name, [], Blobs()
    for number, source in enumerate(made if isinstance(made, list) else [made]):
        source.noise = _TF32_ROUNDING if is_tf32 else source.noise
        blobs, plans = Blobs(), {}
        entries = [*map(blobs.add_argument, source.arguments)]
        for target in targets if name.startswith(_BY_ARCHITECTURE) else targets[:1]:
            compiled = source.compile(replace(target, matmul_tf32=is_tf32, conv_tf32=is_tf32))
            if not plans:
                expected = _expected(source, compiled, entries, blobs)
            work = compiled.work() if about else []
            plans[target.architecture] = {"plan": blobs.add_plan(compiled.plan), "work": work}
        case = {"name": f"{name}/{number}" if isinstance(made, list) else name, "tf32": is_tf32}
        case |= {"steps": source.steps, "arguments": entries, "expected": expected}
        cases.append(case | about | {"group": name, "plans": plans, "blobs": [*blobs]})
        all_blobs.update(blobs)
    return cases, all_blobs


def _files() -> dict[str, bytes]:
    runtime = Path(sporec_runtime.__file__).parent
    paths = {f"runtime/{x.relative_to(runtime.parent)}": x for x in runtime.rglob("*.py")}
    paths |= {f"runner/{x.name}": x for x in (HERE / "runner").glob("*.py")}
    paths |= {x: HERE.parent / x for x in ("spec.py", "harness.py", "torch_workloads.py")}
    return {"__main__.py": MAIN.encode()} | {name: x.read_bytes() for name, x in paths.items()}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("out", type=Path)
    add("--arch", default="sm_90,sm_90a,sm_80", help="all but the first get only the products")
    add("--only", default="", help="the starts of names, as in matmul/f16,time/row")
    add("--update", action="store_true", help="keep the other cases that OUT has")
    add("--simulated", action="store_true", help="add the simulator's code, and time tiny sizes")
    add("--jobs", type=int, default=sporec_runtime.thread_count())
    options = parser.parse_args()
    if not {*options.arch.split(",")} <= {*GPU_ARCHITECTURES}:
        parser.error(f"--arch takes some of {','.join(GPU_ARCHITECTURES)}")
    if options.update and not options.out.exists():
        parser.error(f"there is no {options.out} to update")
    return options


def main() -> int:
    options, start = _options(), time.monotonic()
    targets = [GpuTarget(name) for name in options.arch.split(",")]
    targets = [x.simulated_on(host_target()) if options.simulated else x for x in targets]
    every = [(*x, {}) for x in checks()] + [*(tiny_timings if options.simulated else timings)()]
    chosen = [x for x in every if archive.is_chosen(x[0], options.only)]
    if not chosen and not options.update:
        sys.exit(f"error: no case's name starts with {options.only}")
    cases, blobs = archive.read(options.out) if options.update else ([], Blobs())
    cases = [case for case in cases if not archive.is_chosen(case["group"], options.only)]
    jobs = [functools.partial(_cases, *x, targets) for x in chosen]
    for at, outcome in workers.outcomes(jobs, max(options.jobs, 1), patience=1800):
        name = chosen[at][0]
        if isinstance(outcome, workers.Failure):
            print(f"{name} was not built: {outcome.message}", flush=True)
            print(outcome.details, file=sys.stderr)
            cases.append({"name": name, "group": name, "unbuilt": outcome.message, "blobs": []})
        else:
            cases += outcome[0]
            blobs.update(outcome[1])
    order = {x[0]: at for at, x in enumerate(every)}
    cases.sort(key=lambda case: order.get(case["group"], len(order)))
    archive.write(options.out, cases, blobs, _files())
    size, seconds = options.out.stat().st_size / 1e6, time.monotonic() - start
    print(f"{options.out} has {len(cases)} cases in {size:.1f} MB, and took {seconds:.0f} s")
    return any("unbuilt" in case for case in cases)


if __name__ == "__main__":
    sys.exit(main())
