"""Checks that memory stops growing, over many training steps and over many distinct compiles.

Each case runs in a process of its own. The first half of it fills the caches. In the second half,
neither resident memory nor what malloc has handed out may grow by more than the slack below.
"""

import argparse
import ctypes
import gc
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import sporec as ms
from sporec import nn

# For 50,000 steps, the heap's slack is 5 bytes a step, and for 1,000 compiles 262 bytes each.
RESIDENT_SLACK, HEAP_SLACK = 2 << 20, 1 << 18
MIB = 1 << 20


class Mallinfo(ctypes.Structure):
    _fields_ = [(f"field{at}", ctypes.c_size_t) for at in range(10)]


def memory():
    """Resident bytes, and those in use on the heap. Python's objects are there too."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Mallinfo
    heap, pages = mallinfo(), int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([pages * os.sysconf("SC_PAGE_SIZE"), heap.field4 + heap.field7])


def training(mode, reads_loss):
    ms.set_context(mode=mode)
    net = nn.SequentialCell([nn.Dense(16, 96), nn.ReLU(), nn.Dropout(p=0.1), nn.Dense(96, 4)])
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Adam(net.trainable_params(), 1e-3)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
    generator = np.random.default_rng(0)

    def train(_):
        x = generator.standard_normal((8, 16), np.float32)
        result = step(ms.Tensor(x), ms.Tensor(x[:, :4].argmax(1).astype(np.int32)))
        assert not reads_loss or np.isfinite(result.item())

    return train


def compiling():
    """Each compile has a new shape, and so new kernels. A third of them are eager."""
    warnings.filterwarnings("ignore", ".* is recompiled again and again")
    known = ms.jit(lambda x: (x * x + 1, x.sum()))

    def compile_once(number):
        def function(x):
            return x * x + 1, x.sum()

        x = np.ones(2000 + number, np.float32)
        squares, total = [function, ms.jit(function), known][number % 3](ms.Tensor(x))
        assert (squares.asnumpy() == 2).all() and total.item() == x.size

    return compile_once


CASES = {
    "graph": (lambda: training(ms.GRAPH_MODE, True), 100_000),
    "graph-unread": (lambda: training(ms.GRAPH_MODE, False), 100_000),
    "pynative": (lambda: training(ms.PYNATIVE_MODE, True), 100_000),
    "pynative-unread": (lambda: training(ms.PYNATIVE_MODE, False), 100_000),
    "compiles": (compiling, 2_000),
}


def check(name):
    make, count = CASES[name]
    work, samples = make(), []
    for number in range(count):
        work(number)
        if (number + 1) % (count // 10) == 0:
            samples.append(memory())
    resident, heap = np.max(samples[5:], 0) - np.max(samples[:5], 0)
    tenths = " ".join(f"{sample[0] / MIB:.1f}" for sample in samples)
    print(f"{name}, {count:,} times. Resident MiB at each tenth: {tenths}")
    print(f"  the second half adds {resident >> 10} KiB, and {heap >> 10} KiB of heap", flush=True)
    return resident <= RESIDENT_SLACK and heap <= HEAP_SLACK


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return all(map(check, options.cases))
    with tempfile.TemporaryDirectory() as folder:
        variables = {**os.environ, "SPOREC_CACHE_DIR": folder, "PYTHONMALLOC": "malloc"}
        commands = ([sys.executable, __file__, "--here", name] for name in options.cases or CASES)
        return not sum(abs(subprocess.call(command, env=variables)) for command in commands)


if __name__ == "__main__":
    sys.exit(0 if main() else "memory grows")
