"""The model families at reduced size. check_families.py has the parts that take longer."""

import struct
import subprocess

import numpy as np
import pytest

import sporec as ms
from families.check_families import FOLDER, MS_RUN, NAMES, outcome, run

pytestmark = pytest.mark.cpu_only
# Compiling takes the time, so those are left out that have only the layers of another.
QUICK = [name for name in NAMES if name not in ("vgg16", "resnext50", "mass")]


def train(*arguments):
    command = [MS_RUN, FOLDER.parents[1] / "examples" / "train.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_first_steps_are_mindspores_and_beam_search_is_right():
    """One test, so that one process does it all, and the families share their kernels."""
    failures = {}
    for job, result in run([*(f"match/{name}" for name in QUICK), "search/transformer"]).items():
        try:
            outcome(job, result)
        except AssertionError as error:
            failures[job] = str(error)
    assert failures == {}


def test_the_script_learns_from_files_and_saves(tmp_path):
    labels = np.arange(160, dtype=np.uint8) % 2
    images = np.random.default_rng(0).integers(0, 128, (160, 28, 28), np.uint8)
    images[:, :14] += 127 * labels[:, None, None]
    for part in ("train", "t10k"):
        for name, array in {"images-idx3": images, "labels-idx1": labels}.items():
            header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
            (tmp_path / f"{part}-{name}-ubyte").write_bytes(header + array.tobytes())
    done = train("lenet", "--data", tmp_path, "--epochs", "8", "--save", tmp_path / "net.ckpt")
    assert done.stdout.endswith("held-out accuracy: 100.00%\n"), done.stderr
    assert ms.load_checkpoint(tmp_path / "net.ckpt")["0.weight"].shape == (4, 1, 5, 5)


def test_the_script_refuses_files_that_it_would_not_read(tmp_path):
    done = train("gcn", "--data", tmp_path)
    assert done.returncode == 1
    assert done.stderr == "--data is only for the families that classify images\n"
