"""Runs the conformance programs on the simulator, each under many interleavings of its streams.

All must give the same bits, and those must be MindSpore's results: to f16's precision if the cube
had a part in them, and else as closely as on the CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from programs.check import MS_RUN, differences

PROGRAMS = sorted((Path(__file__).parents[1] / "frontend" / "conformance").glob("*.py"))
DRIVER = """
import os, runpy, sys
import mindspore as ms
import numpy as np
from sporec_runtime.ascend.simulator import Launch

program, path, mode, count = sys.argv[1:]
set_context, forced = ms.set_context, {"mode": getattr(ms, mode), "device_target": "Ascend"}
ms.set_context = ms.context.set_context = lambda **settings: set_context(**settings | forced)
ms.set_context()
models, run = [], Launch.run
Launch.run = lambda self, generator: models.append(self._model) or run(self, generator)
runs = []
for seed in range(int(count)):
    os.environ["SPOREC_SIMULATE_SEED"] = str(seed)
    runs.append(runpy.run_path(program)["run"]())
    for key, value in runs[-1].items():
        np.testing.assert_array_equal(value, runs[0][key], f"{key} under the seed {seed}")
assert models, "nothing ran on the simulator"
np.savez(path, **runs[0])
print(any(task.cube_cycles for model in models for task in model.tasks))
"""


def problems(program, mode, interleavings):
    with tempfile.TemporaryDirectory() as folder:
        driver, results = Path(folder, "driver.py"), Path(folder, "results.npz")
        driver.write_text(DRIVER)
        command = [MS_RUN, driver, program, results, mode, str(interleavings)]
        environment = os.environ | {"SPOREC_SIMULATE": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            return [done.stderr[-2000:]]
        return list(
            differences(results, program.with_suffix(".npz"), done.stdout.endswith("True\n"))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interleavings", type=int, default=20)
    count, failed = parser.parse_args().interleavings, False
    for program in PROGRAMS:
        for mode in ("GRAPH_MODE", "PYNATIVE_MODE"):
            found = problems(program, mode, count)
            print(f"{program.stem}, {mode}: {'; '.join(found) or 'ok'}", flush=True)
            failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main())
