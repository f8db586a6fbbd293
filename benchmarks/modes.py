"""A warm training step in PYNATIVE_MODE against the same step in GRAPH_MODE.

Usage: ms-run benchmarks/modes.py [lenet] [resnet50]
"""

import statistics
import sys
import time

import mindspore as ms
import numpy as np
from mindspore import nn

import ms_workloads

MODELS = {
    "lenet": (ms_workloads.lenet, (256, 1, 32, 32), 10),
    "resnet50": (ms_workloads.resnet50, (8, 3, 224, 224), 1000),
}
ROUNDS, SECONDS = 6, 1.5  # the modes take turns, so that noise meets both


def stepper(name, mode):
    build, shape, classes = MODELS[name]
    rng, net = np.random.default_rng(0), build()
    x = ms.Tensor(rng.standard_normal(shape, dtype=np.float32))
    labels = ms.Tensor(rng.integers(classes, size=shape[0], dtype=np.int32))
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(net.trainable_params(), 1e-3, 0.9)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()

    def step():
        ms.set_context(mode=mode)
        start = time.perf_counter()
        if not np.isfinite(train(x, labels).asnumpy()):
            raise SystemExit("error: the loss is not finite")
        return time.perf_counter() - start

    return step


def compare(name):
    steps = [stepper(name, mode) for mode in (ms.GRAPH_MODE, ms.PYNATIVE_MODE)]
    for step in steps * 3:
        step()
    times = [[], []]
    for _ in range(ROUNDS):
        for step, found in zip(steps, times, strict=True):
            end = time.perf_counter() + SECONDS
            while time.perf_counter() < end:
                found.append(step())
    graph, eager = (1e3 * statistics.median(found) for found in times)
    print(f"{name}: graph {graph:.2f} ms, PyNative {eager:.2f} ms, ratio {eager / graph:.2f}")


if __name__ == "__main__":
    for model in sys.argv[1:] or MODELS:
        compare(model)
