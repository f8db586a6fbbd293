"""The time from a process's start to its first result of ResNet-50, against ONNX Runtime.

Each side gets a new venv with nothing else in it, and they take turns on files in the page cache.
It needs `pip install ".[onnx]"` and the peers, and fails unless the results agree within 1e-4 and
the runtime is the sooner.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import imported
import spec
from imported import call

ROOT = Path(__file__).absolute().parents[1]
RESULT_BYTES = 4 * 1000

# Each side takes the paths of a model, its input and its result, as examples/c/run_model.c does.
SCRIPT = """
import sys, numpy as np
x = np.fromfile(sys.argv[2], np.float32).reshape(1, 3, 224, 224)
{}
with open(sys.argv[3], "wb") as file:
    file.write(y.tobytes())
"""
OURS = "import sporec_runtime; y = sporec_runtime.load(sys.argv[1])(x)"
THEIRS = f"""
import onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = {spec.THREADS}
{{}}
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
(y,) = session.run(None, dict(x=x))
"""
OPTIMIZING = """
options.optimized_model_filepath = sys.argv[4]
name = "session.optimized_model_external_initializers_file_name"
options.add_session_config_entry(name, "optimized.data")
"""
OPTIMIZED = "options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL"


def venv_with(requirement, folder):
    call(sys.executable, "-m", "venv", folder)
    call(python := folder / "bin" / "python", "-m", "pip", "install", requirement)
    print("In a venv:", *call(python, "-m", "pip", "freeze").splitlines(), sep="\n  ")
    return python


def sides_in(folder, source, runtime, image):
    """Each side's command, up to the path of its input."""
    if not source.exists():
        call(imported.PEER, imported.__file__, "--export", "resnet50", source)
    compiled, optimized = folder / "resnet50.spx", folder / "optimized.onnx"
    call(Path(sys.executable).with_name("ms-compile"), source, "-o", compiled)
    ours, theirs = venv_with(runtime, folder / "ours"), venv_with("onnxruntime", folder / "theirs")
    flags = shlex.split(call(ours, "-m", "sporec_runtime", "--cflags", "--libs"))
    call("cc", "-O2", ROOT / "examples/c/run_model.c", *flags, "-o", folder / "run_model")

    def peer(setting):
        return theirs, "-I", "-c", SCRIPT.format(THEIRS.format(setting))

    call(*peer(OPTIMIZING), source, image, os.devnull, optimized)
    return {
        "sporec_runtime": (ours, "-I", "-c", SCRIPT.format(OURS), compiled),
        "libsporec.so, from C": (folder / "run_model", compiled),
        "ONNX Runtime": (*peer(""), source),
        "ONNX Runtime, optimized beforehand": (*peer(OPTIMIZED), optimized),
    }


def first_result(command):
    """The milliseconds until it arrives, which leaves out the process's exit, and the result."""
    environment = os.environ | {"SPOREC_NUM_THREADS": str(spec.THREADS)}
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "/dev/stdout"], env=environment, stdout=subprocess.PIPE
    ) as run:
        data = run.stdout.read(RESULT_BYTES)
        milliseconds = 1000 * (time.perf_counter() - start)
    if run.returncode:
        sys.exit(f"{command[0]} failed")
    return milliseconds, np.frombuffer(data, np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--onnx", type=Path, help="keeps the exported model for later runs")
    parser.add_argument("--wheel", default=ROOT / "runtime", help="default: builds the runtime")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        imported.inputs_of("resnet50")["x"].tofile(image := folder / "image.bin")
        sides = sides_in(folder, options.onnx or folder / "resnet50.onnx", options.wheel, image)
        _, *turns = [
            {side: first_result([*command, image]) for side, command in sides.items()}
            for _ in range(1 + options.turns)  # the first fills the page cache
        ]
    print("| Side | Start to first result, ms | Largest difference |")
    medians, errors = {}, []
    for side in sides:
        times = [turn[side][0] for turn in turns]
        medians[side] = statistics.median(times)
        errors.append(np.max([abs(turn[side][1] - turn["ONNX Runtime"][1]) for turn in turns]))
        spread = f"{min(times):.0f} to {max(times):.0f}"
        print(f"| {side} | {medians[side]:.0f} ({spread}) | {errors[-1]:.1e} |")
    fastest_peer = min(ms for side, ms in medians.items() if side.startswith("ONNX"))
    return not (np.max(errors) <= imported.TOLERANCE and medians["sporec_runtime"] < fastest_peer)


if __name__ == "__main__":
    sys.exit(main())
