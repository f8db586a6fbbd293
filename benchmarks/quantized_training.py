"""A quantization-aware training step, against a float one.

Usage: ms-run benchmarks/quantized_training.py [lenet] [mobilenetv2] [resnet50]
"""

import statistics
import sys
import time
import timeit

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.compression.quant import QuantizationAwareTraining

import ms_workloads
import spec

SHAPES = {"lenet": (32, 1, 32, 32), "mobilenetv2": (8, 3, 224, 224), "resnet50": (8, 3, 224, 224)}
SECONDS = 15


def stepper(name, is_quantized):
    net = getattr(ms_workloads, name)()
    if is_quantized:
        QuantizationAwareTraining().quantize(net)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(net.trainable_params(), spec.LR, spec.MOMENTUM)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
    rng, shape = np.random.default_rng(0), SHAPES[name]
    x = ms.Tensor(rng.standard_normal(shape, np.float32))
    labels = ms.Tensor(rng.integers(10, size=shape[0], dtype=np.int32))
    for _ in range(3):
        train(x, labels).asnumpy()
    return lambda: train(x, labels).asnumpy()


if __name__ == "__main__":
    for name in sys.argv[1:] or SHAPES:
        for title, mode in (("graph mode", ms.GRAPH_MODE), ("PyNative", ms.PYNATIVE_MODE)):
            ms.set_context(mode=mode)
            steps, rounds = [stepper(name, flag) for flag in (False, True)], []
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                rounds.append([timeit.timeit(step, number=1) for step in steps])
            plain, aware = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
            print(f"{name}, {title}: {plain:.2f} ms, quantized {aware:.2f} ms: {aware / plain:.2f}")
