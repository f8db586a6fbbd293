"""Single ops on seeded random shapes, forward and backward, beside PyTorch. Also two large ops
beside the machine's peak, and the call of a tiny function beside `jax.jit`'s.

Usage: python benchmarks/shapes.py [--seed N] [--count N] [--only TEXT]
"""

import argparse
import json
import math
import random
import statistics
import subprocess
import sys
import time
import timeit

import numpy as np

import run
import spec

SECONDS, MOST_FLOPS = 0.25, 2e9  # of a timed window, and of a forward pass
ROUNDS = 7  # in which the peak and both sides take turns, since a shared host's speed drifts


def size(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def matmul(rng):
    batch = rng.choice([(), (), (size(rng, 2, 32),)])
    m, k, n = (size(rng, 4, 512 if batch else 4096) for _ in range(3))
    return "matmul", [(*batch, m, k), (*batch, k, n)], {}, 2 * math.prod((*batch, m, k, n))


def convolution(rng):
    batch, side, taps = size(rng, 1, 32), size(rng, 7, 112), rng.choice([1, 3, 3, 3, 5, 7])
    stride, inputs, outputs = rng.choice([1, 1, 2]), size(rng, 3, 512), size(rng, 8, 512)
    groups = rng.choice([1, 1, 1, 4, inputs])
    inputs, outputs = (
        (inputs,) * 2 if groups == inputs else (-(-n // groups) * groups for n in (inputs, outputs))
    )
    shapes = [(batch, inputs, side, side), (outputs, inputs // groups, taps, taps)]
    flops = 2 * batch * (side // stride) ** 2 * math.prod(shapes[1])
    return "conv", shapes, {"stride": stride, "padding": taps // 2, "groups": groups}, flops


def norm(rng):
    kind = rng.choice(["layer_norm", "batch_norm", "group_norm"])
    if kind == "layer_norm":
        width = size(rng, 32, 4096)
        shape = (size(rng, 1, 32), size(rng, 8, 512), width)
    else:
        width, side = 4 * size(rng, 2, 128), size(rng, 7, 112)
        shape = (size(rng, 2, 32), width, side, side)
    return kind, [shape, (width,), (width,)], {}, 0


def cases(seed, count):
    rng, found = random.Random(seed), []
    while len(found) < count:
        kind, shapes, options, flops = (matmul, convolution, norm)[len(found) % 3](rng)
        if flops <= MOST_FLOPS and max(map(math.prod, shapes)) <= 1 << 24:
            found.append((kind, shapes, options))
    return found


LARGE = [
    (("matmul", [(2048, 2048)] * 2, {}), 2 * 2048**3),
    (
        ("conv", [(8, 256, 56, 56), (256, 256, 3, 3)], {"stride": 1, "padding": 1, "groups": 1}),
        2 * 8 * 56 * 56 * 256 * 256 * 9,
    ),
]


def title(case):
    kind, shapes, options = case
    shown = ["×".join(map(str, shape)) for shape in shapes[: 1 if "norm" in kind else 2]]
    return " ".join(
        [kind, *shown, *(f"{k}={v}" for k, v in options.items() if k != "padding" and v != 1)]
    )


def data(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def sporec_function(case):
    from sporec import ops

    kind, shapes, options = case
    running = [ops.zeros(shapes[-1]), ops.ones(shapes[-1])] if kind == "batch_norm" else []
    return {
        "matmul": ops.matmul,
        "conv": lambda x, w: ops.conv2d(x, w, pad_mode="pad", **options),
        "layer_norm": lambda x, w, b: ops.layer_norm(x, w.shape, w, b),
        "batch_norm": lambda x, w, b: ops.batch_norm(x, *running, w, b, training=True),
        "group_norm": lambda x, w, b: ops.group_norm(x, 4, w, b),
    }[kind]


def sporec_step(case, backward):
    import sporec as ms

    function, inputs = sporec_function(case), [ms.Tensor(data(shape)) for shape in case[1]]

    @ms.jit
    def both(dy, *inputs):
        y, pull = ms.vjp(function, *inputs)
        return y, *pull(dy)

    if backward:
        inputs.insert(0, ms.Tensor(data(function(*inputs).shape, seed=1)))
    compiled = both if backward else ms.jit(function)
    return lambda: compiled(*inputs)


def torch_step(case, backward):
    import torch
    from torch.nn import functional as F

    torch.set_num_threads(spec.THREADS)
    kind, shapes, options = case
    inputs = [torch.from_numpy(data(shape)).requires_grad_(backward) for shape in shapes]
    running = torch.zeros(shapes[-1]), torch.ones(shapes[-1])
    function = {
        "matmul": torch.matmul,
        "conv": lambda x, w: F.conv2d(x, w, **options),
        "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        "batch_norm": lambda x, w, b: F.batch_norm(x, *running, w, b, training=True),
        "group_norm": lambda x, w, b: F.group_norm(x, 4, w, b),
    }[kind]
    dy = torch.from_numpy(data(function(*inputs).shape, seed=1))

    def both():
        y = function(*inputs)
        return y.detach(), *torch.autograd.grad(y, inputs, dy)

    return both if backward else lambda: function(*inputs)


def timed(step):
    """The median seconds, and a summary of the results for the two sides to compare."""
    results, times, end = step(), [], time.perf_counter() + SECONDS
    norms = [
        float(np.linalg.norm(x.numpy().astype(np.float64)))
        for x in (results if isinstance(results, tuple) else [results])
    ]
    del results
    while time.perf_counter() < end or len(times) < 5:
        times.append(timeit.timeit(step, number=1))
    return statistics.median(times), norms


def call_seconds(side):
    if side == "sporec":
        from sporec import Tensor as array
        from sporec import jit
    else:
        from jax import jit
        from jax.numpy import array
    function, a, b = jit(lambda a, b: a * b + 1), array(data(8)), array(data(8))
    return statistics.median(timeit.repeat(lambda: function(a, b), number=1000, repeat=50)) / 1000


def serve(side):
    """Times each case that arrives, so that the two sides can take turns."""
    for line in sys.stdin:
        case, backward = json.loads(line)
        step = sporec_step if side == "sporec" else torch_step
        case = case and (case[0], list(map(tuple, case[1])), case[2])
        print(json.dumps(timed(step(case, backward)) if case else call_seconds(side)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--only", default="", help="the random cases whose titles hold this")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, __file__, "--serve=sporec"], **pipes) as ours,
        subprocess.Popen(
            [run.HOME / "peers/bin/python", __file__, "--serve=peer"], **pipes
        ) as peer,
    ):

        def ask(case, backward):
            for side in (ours, peer):
                time.sleep(0.05)  # until the other side's threads sleep
                print(json.dumps([case, backward]), file=side.stdin, flush=True)
                yield json.loads(side.stdout.readline())

        def compared(case, backward):
            (own, norms), (other, expected) = ask(case, backward)
            if not np.allclose(norms, expected, rtol=1e-3):
                raise SystemExit(f"error: {title(case)} gives the norms {norms}, not {expected}")
            print(
                f"{own / other:5.2f} {1e3 * own:9.3f} {1e3 * other:9.3f}  {title(case)}", flush=True
            )
            return own, other

        print("ratio sporec ms  torch ms")
        chosen = [case for case in cases(args.seed, args.count) if args.only in title(case)]
        ratios = [own / other for own, other in (compared(case, True) for case in chosen)]
        print(f"Over PyTorch: mean {statistics.mean(ratios):.2f}, worst {max(ratios):.2f}")
        if not args.only:
            for case, flops in LARGE:
                rounds = [(run.peak_flops(), *compared(case, False)) for _ in range(ROUNDS)]
                shares = [(peak, flops / a / peak, flops / b / peak) for peak, a, b in rounds]
                peak, own, other = map(statistics.median, zip(*shares, strict=True))
                print(
                    f"Forward, of {peak / 1e9:.0f} GFLOP/s: sporec {own:.0%}, PyTorch {other:.0%}"
                )
            calls = [tuple(ask(None, False)) for _ in range(ROUNDS)]
            own, other = map(statistics.median, zip(*calls, strict=True))
            print(f"A tiny call: sporec {1e6 * own:.1f} µs, jax.jit {1e6 * other:.1f} µs")
    return None


if __name__ == "__main__":
    main()
