"""Runs the ResNet recipe on Fashion-MNIST as folders of images: once whole, and once with kills.

It fails below 90% accuracy, or if the two runs end with different checkpoints.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import sporec as ms
from sporec.dataset import FashionMnistDataset

RECIPE = Path(__file__).parents[2] / "examples" / "resnet_recipe.py"
MS_RUN = Path(sys.executable).with_name("ms-run")


def write_folders(source, folder):
    for usage, name in ("train", "train"), ("test", "val"):
        rows = FashionMnistDataset(source, usage, shuffle=False)
        for number, (image, label) in enumerate(rows.create_tuple_iterator(output_numpy=True)):
            (path := folder / name / str(label) / f"{number}.png").parent.mkdir(0o755, True, True)
            Image.fromarray(image[..., 0]).save(path)


def run_with_kills(command, output, delays):
    """A kill comes that many seconds after a first save. For None, it comes during the next.

    Returns how many kills there were, and how many of them left a save unfinished.
    """
    kills = unfinished = 0

    def version():
        return (output / "last.ckpt").exists() and (output / "last.ckpt").stat().st_mtime_ns

    def wait_for(condition):
        while not condition() and process.poll() is None:
            time.sleep(0.0002)

    for delay in delays:
        before = version()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_for(lambda before=before: version() != before)
            if delay is None:
                wait_for(lambda: any(output.glob(".*.partial/*")))
            time.sleep(delay or 0)
            process.kill()
        assert process.returncode in (0, -9)
        if not process.returncode:
            break
        kills, unfinished = kills + 1, unfinished + any(output.glob(".*.partial"))
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return kills, unfinished


def assert_same_checkpoints(*folders):
    first, second = (ms.load_checkpoint(folder / "last.ckpt") for folder in folders)
    assert first.pop("settings") == second.pop("settings")
    assert first.keys() == second.keys()
    for name, value in first.items():
        np.testing.assert_array_equal(value.asnumpy(), second[name].asnumpy(), name)
    return len(first)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--kills", type=int, default=12)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        images, whole, killed = (Path(name, part) for part in ("images", "whole", "killed"))
        write_folders(options.data, images)
        command, start = [MS_RUN, RECIPE, "small", images, "--output"], time.perf_counter()
        scores = subprocess.check_output([*command, whole], text=True).strip()
        print(f"{scores}, in {time.perf_counter() - start:.0f} s", flush=True)
        delays = [None if n % 3 == 0 else random.uniform(0, 10) for n in range(options.kills)]
        kills, unfinished = run_with_kills([*command, killed, "--save-every=70"], killed, delays)
        count = assert_same_checkpoints(whole, killed)
        print(f"after {kills} kills, {unfinished} of them in a save, all {count} tensors are equal")
    return float(re.search(r"top-1 ([\d.]+)", scores)[1]) < 90 or not unfinished


if __name__ == "__main__":
    sys.exit(main())
