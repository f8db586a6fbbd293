"""Sends Ctrl-C at random points of traces, compiles and training steps, in both modes."""

import argparse
import os
import random
import tempfile

import interrupting

import sporec as ms

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, default=200, help="points for each case")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--target", default="CPU", help="GPU and Ascend need SPOREC_SIMULATE=1")
parser.add_argument("cases", nargs="*", help="classes of interrupting.py")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as os.environ["SPOREC_CACHE_DIR"]:
    for name in options.cases or ["Compiling", "Tracing", "Mapping", "Training", "SmallTraining"]:
        for mode in [ms.PYNATIVE_MODE, ms.GRAPH_MODE][: 1 + name.endswith("Training")]:
            ms.set_context(mode=mode, device_target=options.target)
            case, generator = getattr(interrupting, name), random.Random(options.seed)
            reached = interrupting.interrupt_at_many_points(case, options.count, generator)
            print(f"{name}, mode {mode}: {reached} interrupts, no harm", flush=True)
