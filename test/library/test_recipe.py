"""The ResNet recipe on a few images. check_recipe.py trains it for real."""

import subprocess

import numpy as np
import pytest
from PIL import Image

from library.check_recipe import MS_RUN, RECIPE, assert_same_checkpoints, run_with_kills

pytestmark = pytest.mark.cpu_only


def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    rng = np.random.default_rng(0)
    for part in "train", "val":
        for label in range(6):
            (folder := tmp_path / part / f"klasse {label}").mkdir(parents=True)
            for number in range(4):
                pixels = rng.integers(0, 40, (14, 14), np.uint8) + 40 * label
                Image.fromarray(pixels).save(folder / f"{number}.PNG")
    options = "--size=14 --batch=4 --epochs=24 --rate=3 --save-every=5".split()
    command = [MS_RUN, RECIPE, "small", tmp_path, *options, "--output"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    done = subprocess.run([*command, whole], capture_output=True, text=True, check=True)
    losses = [float(line.split()[3].rstrip(",")) for line in done.stderr.splitlines()]
    assert losses[-1] < losses[0] - 0.3
    kills, _ = run_with_kills([*command, killed], killed, [0.01])
    assert kills == 1
    assert_same_checkpoints(whole, killed)
