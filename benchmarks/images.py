"""Decoding, cropping and normalising JPEGs, against MindSpore's pipeline.

One script runs on both sides, which take turns on generated photographs of ImageNet's sizes. It
needs the peers, and fails unless sporec is at least as fast in both usual pipelines, gives the same
batch, and needs at most 10% more memory for ten times the samples.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import spec

PEERS = Path(os.environ.get("PEERS_HOME", Path.home() / ".cache/ms-peers"))
SIDES = {
    "sporec": [Path(sys.executable).with_name("ms-run")],
    "MindSpore": [PEERS / "mindspore/bin/python"],
}
SIZES = [(500, 375), (500, 375), (500, 333), (375, 500), (333, 500), (400, 300), (640, 480)]
PHOTOGRAPHS, CLASSES = 70, 10

# It answers each line of input, which is a pipeline, a folder and a pause, with an epoch's figures.
SCRIPT = """
import json, re, sys, time
import numpy as np
import mindspore.dataset as ds
from mindspore.dataset import vision

workers = int(sys.argv[1])
ds.config.set_seed(0)
first = {
    "training": [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()],
    "evaluation": [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)],
}
last = [vision.Normalize([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]), vision.HWC2CHW()]
for name, folder, pause in map(json.loads, sys.stdin):
    data = ds.ImageFolderDataset(folder, num_parallel_workers=workers, shuffle=name == "training")
    data = data.map(first[name] + last, "image", num_parallel_workers=workers).batch(32)
    count, start, cpu = 0, time.perf_counter(), time.process_time()
    for images, labels in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
        count += len(images)
        if pause and count == 128:
            time.sleep(pause)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    np.save(sys.argv[2], images)
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
    print(json.dumps(dict(rate=count / seconds, cpu=1000 * cpu / count, peak=peak)), flush=True)
"""


def photograph(size, random):
    """Noise at every scale, with more brightness than colour. It is about 100 kB, as ImageNet's."""
    total = np.full((*size[::-1], 3), 128, np.float32)
    for grain, strength in ((128, 40), (32, 24), (8, 14), (2, 10), (1, 5)):
        for tint in (np.ones(3), random.normal(0, 0.3, 3)):
            coarse = random.standard_normal((size[1] // grain + 2, size[0] // grain + 2), "f")
            smooth = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
            total += smooth[..., None] * np.float32(strength * tint)
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))


def image_folder(folder, sources, count):
    for number in range(count):
        (place := folder / f"class{number % CLASSES}").mkdir(parents=True, exist_ok=True)
        (place / f"{number}.JPEG").hardlink_to(sources[number % len(sources)])
    return folder


class Side:
    def __init__(self, name, folder, workers):
        self.batch = folder / f"{name}.npy"
        self._process = subprocess.Popen(
            [*SIDES[name], folder / "pipeline.py", str(workers), self.batch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            text=True,
        )

    def epoch(self, pipeline, folder, pause=0):
        print(json.dumps([pipeline, str(folder), pause]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def close(self):
        self._process.communicate()


def peak(name, folder, images, options):
    """Of a new process. Its reader pauses once, so that the queues fill as they do in training."""
    side = Side(name, folder, options.workers)
    figures = side.epoch("training", images, options.pause)
    side.close()
    return figures["peak"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pause", type=float, default=1.5, help="in seconds")
    parser.add_argument("--workers", type=int, default=spec.THREADS)
    options, faults = parser.parse_args(), []
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.workers])
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        (folder / "pipeline.py").write_text(SCRIPT)
        sources = [folder / f"{number}.jpg" for number in range(PHOTOGRAPHS)]
        for number, path in enumerate(sources):  # with full and with halved colour, in turn
            image = photograph(SIZES[number % len(SIZES)], random)
            image.save(path, quality=94, subsampling=2 * (number % 2))
        print(f"JPEGs of {statistics.mean(p.stat().st_size for p in sources) / 1000:.0f} kB")
        few = image_folder(folder / "few", sources, options.samples)
        many = image_folder(folder / "many", sources, 10 * options.samples)

        for name in SIDES:
            small, large = (peak(name, folder, images, options) for images in (few, many))
            print(f"{name}: {small:.0f} MiB at most, and {large:.0f} for ten times the samples")
            if name == "sporec" and large > 1.1 * small:
                faults.append("memory grows with the samples")

        sides = {name: Side(name, folder, options.workers) for name in SIDES}
        for pipeline in ("training", "evaluation"):
            rounds = [
                [side.epoch(pipeline, few) for side in sides.values()]
                for _ in range(options.rounds)
            ]
            rates = []
            for name, epochs in zip(sides, zip(*rounds, strict=True), strict=True):
                rate, cpu = (statistics.median(e[key] for e in epochs) for key in ("rate", "cpu"))
                print(f"{pipeline}, {name}: {rate:.0f} images a second, {cpu:.2f} ms of CPU each")
                rates.append(rate)
            print(f"{pipeline}: sporec takes {rates[1] / rates[0]:.2f} of MindSpore's time")
            if rates[0] < rates[1]:
                faults.append(f"{pipeline} is slower than MindSpore's")

        for side in sides.values():
            side.close()
        gap = np.abs(np.subtract(*(np.load(side.batch) for side in sides.values()))).max()
        print(f"The last batches of evaluation differ by at most {gap:.2g}")
        if gap > 1e-5:
            faults.append("the batches differ")
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    main()
