"""Seconds to trace, differentiate and compile an unrolled Python loop, by its length.

Usage: python benchmarks/long_loop.py [STEPS...]
"""

import sys
import time

import numpy as np

import sporec as ms
from sporec import ops


def straight(x, w, steps):
    for _ in range(steps):
        x = x + 0.01 * ops.tanh(ops.matmul(x, w))
    return x.sum()


def branching(x, w, steps):
    for _ in range(steps):
        if abs(x).sum() > 0:
            x = x - 0.01 * ops.tanh(ops.matmul(x, w))
    return x.sum()


def seconds(function, steps):
    rng = np.random.default_rng(0)
    x, w = (ms.Tensor(rng.random(shape, np.float32)) for shape in [(64, 32), (32, 32)])
    start = time.perf_counter()
    function(x, w, steps)[1].asnumpy()
    return time.perf_counter() - start


if __name__ == "__main__":
    lengths = [int(word) for word in sys.argv[1:]] or [250, 500, 1000, 2000]
    for loop in (straight, branching):
        for mode, wrap in [("graph", ms.jit), ("PyNative", lambda f: f)]:
            seconds(wrap(ms.grad(loop, (0, 1))), 20)  # fills the cache of kernels
            times = [seconds(wrap(ms.grad(loop, (0, 1))), steps) for steps in lengths]
            cells = [f"{n}: {t:.1f} s" for n, t in zip(lengths, times, strict=True)]
            print(f"{loop.__name__}, {mode}:", ", ".join(cells), flush=True)
