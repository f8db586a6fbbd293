"""Exports many programs, and runs the files in ONNX Runtime and in MindSpore.

    bash benchmarks/setup.sh    # installs those two
    ms-run test/interchange/check_export.py [SUITE ...] [--format onnx] [-k PATTERN] [--back]

A refusal is counted apart. Any other error, or a result that differs from sporec's, is a failure.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import onnx

import sporec as ms
from interchange.exporting import peer
from interchange.exporting.suites import SUITES
from sporec._whole import Whole

HOME = Path(os.environ.get("PEERS_HOME", "~/.cache/ms-peers")).expanduser().absolute()
PEERS = {
    "onnx": (HOME / "peers/bin/python", "onnxruntime"),
    "mindir": (HOME / "mindspore/bin/python", "mindspore"),
}
# The cases in which a runtime's own operator differs from ours, as docs/exporting.md says.
DOCUMENTED = {
    ("extremes", "onnx"): r"max_pool\S* float32",
    ("extremes", "mindir"): r"(max_pool\S*|relu|div|floor_div|mod|polygamma-0) float32",
    ("gradients", "onnx"): r".*dtype=ms.float16",
    ("gradients", "mindir"): r"recurrent.*ops.LSTM",  # these two magnify the error of tanh
    ("control", "mindir"): r"seed 186$",  # a sum of int64
}
BATCH = 150  # models for one process of a peer


def results_of(net, calls):
    results = (peer.leaves(net(*map(ms.Tensor, inputs))) for inputs in calls)
    return [
        [np.array(y.asnumpy() if isinstance(y, ms.Tensor) else y) for y in call] for call in results
    ]


def difference(found, expected, tolerance):
    """How the outputs differ, if they do, and their largest relative error."""
    worst = 0.0
    if [*map(len, found)] != [*map(len, expected)]:
        return "the number of outputs differs", worst
    for at, (a, b) in enumerate(zip(*map(peer.leaves, (found, expected)), strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"output {at} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}", worst
        is_same = (a == b) | ((a != a) & (b != b))
        if b.dtype.kind == "f":
            scale = abs(b[np.isfinite(b)].astype(float)).max(initial=1)
            errors = np.where(is_same, 0, abs(a.astype(float) - b) / scale)
            limit = {2: max(tolerance, 4e-3), 4: tolerance, 8: tolerance**2}[b.itemsize]
            is_same, worst = errors <= limit, max(worst, errors.max(initial=0))
        if not is_same.all():
            return f"output {at} has {a[~is_same][:3]}, not {b[~is_same][:3]}", worst
    return "", worst


def prepared(make, path, opset):
    """Writes the model and its inputs. Gives the outputs and tolerance, or else a verdict."""
    try:
        case = make()
        nesting = Whole.of(case.net, [*map(ms.Tensor, case.calls[0])], "check").nesting()
        if not peer.leaves(nesting):
            return "no graph", "it returns no tensor"
    except Exception as error:
        return "no graph", str(error)
    try:
        format_ = path.suffix[1:].upper()
        options = {"opset_version": opset} if format_ == "ONNX" else {}
        inputs = map(ms.Tensor, case.calls[0])
        ms.export(case.net, *inputs, file_name=path, file_format=format_, **options)
        if format_ == "ONNX":
            onnx.checker.check_model(path, full_check=True)
    except NotImplementedError as error:
        return "refused", re.sub(r"(?m)^.*?:\d+: ", "", str(error).partition("\n")[2])
    except Exception as error:
        path.unlink(missing_ok=True)
        return "FAILED", f"{type(error).__name__}: {error}"
    peer.save(path.with_suffix(".in"), case.calls)
    if format_ == "ONNX" and b"RandomUniform" in path.read_bytes():
        return None, case.tolerance
    try:
        return results_of(case.net, case.calls), case.tolerance
    except Exception as error:
        path.unlink()
        return "no graph", str(error)


def run_peer(folder, suffix, is_back):
    """A peer may crash, and then goes on with the next model."""

    def waiting():
        return sum(not x.with_suffix(".said").exists() for x in folder.glob(f"*.{suffix}"))

    # Under ms-run, this Python's `mindspore` is sporec.
    python, library = (sys.executable, "mindspore") if is_back else PEERS[suffix]
    command = [python, peer.__file__, folder, suffix, library]
    settings = os.environ if is_back else os.environ | {"PYTHONPATH": "", "GLOG_v": "4"}
    while before := waiting():
        done = subprocess.run(command, env=settings, cwd=folder, capture_output=True, check=False)
        if waiting() == before:
            sys.exit(done.stderr.decode())


def verdict_on(path, expected, tolerance):
    if isinstance(expected, str):
        return expected, tolerance
    if said := path.with_suffix(".said").read_text():
        return "FAILED", said.replace("--", "")
    if expected is None:
        return "ran, with its own random numbers", ""
    how, error = difference(peer.load(path.with_suffix(".out")), expected, tolerance)
    return ("FAILED", how) if how else ("matched", f"within {error:.1e}")


def verdicts(cases, suffix, options):
    while batch := [*itertools.islice(cases, BATCH)]:
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{at}.{suffix}") for at in range(len(batch))]
            made = [
                prepared(make, path, options.opset)
                for (_, make), path in zip(batch, paths, strict=True)
            ]
            run_peer(Path(folder), suffix, options.back)
            for (name, _), path, expected in zip(batch, paths, made, strict=True):
                yield name, *verdict_on(path, *expected)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--format", choices=PEERS)
    parser.add_argument("--opset", type=int)
    parser.add_argument("-k", default="", help="only the cases whose names match this pattern")
    parser.add_argument("--every", type=int, default=1, help="only one case in so many")
    parser.add_argument("--back", action="store_true", help="run the files in sporec instead")
    parser.add_argument("-v", action="store_true", help="list every case")
    options, failures = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for suite in options.suites or SUITES:
        for suffix in [options.format] if options.format else PEERS:
            cases = (case for case in SUITES[suite]() if re.search(options.k, case[0]))
            counts = Counter()
            chosen = itertools.islice(cases, 0, None, options.every)
            for name, verdict, why in verdicts(chosen, suffix, options):
                if why.startswith("output") and re.match(
                    DOCUMENTED.get((suite, suffix), "$"), name
                ):
                    verdict = "differed as documented"
                counts[verdict] += 1
                if options.v or verdict == "FAILED" or suite in ("networks", "variants"):
                    print(f"  {verdict}: {name[:150]}: {' '.join(why.split())[:300]}", flush=True)
            print(f"{suite}, {suffix}:", ", ".join(f"{n} {x}" for x, n in counts.most_common()))
            failures += counts["FAILED"]
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
