"""Runs the programs in this folder through `ms-run` and compares with MindSpore's results.

Each program has a `run()` that returns named arrays; the .npz beside it holds MindSpore's.
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent
MS_RUN = Path(sysconfig.get_path("scripts")) / "ms-run"
DRIVER = """
import importlib, sys
import numpy as np

if sys.argv[4:]:
    import mindspore as ms

    set_context, device = ms.set_context, {"device_target": sys.argv[4]}
    ms.set_context = ms.context.set_context = lambda **given: set_context(**given | device)
    ms.set_device = lambda *_: set_context(**device)
    ms.set_device()
sys.path.insert(0, sys.argv[1])
np.savez_compressed(sys.argv[3], **importlib.import_module(sys.argv[2]).run())
"""


def differences(results, recorded, in_half=False):
    """Says how two .npz files differ in names, dtypes, shapes and values.

    `in_half` allows for products in f16, whose error follows the largest terms of their sums.
    """
    with np.load(results) as got, np.load(recorded) as wanted:
        for key in sorted(set(got) ^ set(wanted)):
            yield f"{key} is {'unexpected' if key in got else 'missing'}"
        for key in (key for key in wanted if key in got):
            a, b = got[key], wanted[key]
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                yield f"{key} is {a.dtype}{list(a.shape)}, expected {b.dtype}{list(b.shape)}"
            elif b.dtype.kind == "f":
                rtol = 1e-2 if b.dtype == np.float16 or in_half else 1e-3
                scale = max(np.abs(b[np.isfinite(b)]).max(initial=0), 0.1)
                atol = rtol * scale / (2 if in_half else 10)
                if not np.allclose(a, b, rtol=rtol, atol=atol, equal_nan=True):
                    yield f"{key} is off by up to {np.abs(a - b).max():.3g}"
            elif not np.array_equal(a, b):
                yield f"{key} has other values"


def problems(name, record, gpu=False):
    """Runs one program, and lists what went wrong."""
    from compatibility import peer

    recorded = FOLDER / f"{name}.npz"
    with tempfile.TemporaryDirectory() as folder:
        driver, results = Path(folder, "driver.py"), Path(folder, "results.npz")
        driver.write_text(DRIVER)
        if record:
            done = peer.run(driver, FOLDER, name, recorded)
        else:
            command = [MS_RUN, driver, FOLDER, name, results, *["GPU"] * gpu]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
            return [next((line for line in lines[::-1] if "Error: " in line), lines[-1])]
        return [] if record else list(differences(results, recorded))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the programs to run (default: all)")
    parser.add_argument("--record", action="store_true", help="run MindSpore, and keep its results")
    parser.add_argument("--gpu", action="store_true", help="run on a card, or on the simulator")
    options = parser.parse_args()
    every = [path for path in sorted(FOLDER.glob("[!_]*.py")) if path.stem != "check"]
    failed = False
    for name in (Path(path).stem for path in options.names or every):
        found = problems(name, options.record, options.gpu)
        print(f"{name}: {'; '.join(found) or 'ok'}", flush=True)
        failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.path.insert(0, str(FOLDER.parent))
    sys.exit(main())
