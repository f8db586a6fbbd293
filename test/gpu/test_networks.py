"""Whole networks on the simulator, against the CPU."""

import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops
from sporec.compression.quant import calibrate

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.standard_normal((4, 1, 32, 32), np.float32), np.arange(4, dtype=np.int32)


def lenet():
    ms.set_seed(0)
    layers = []
    for channels in ((1, 6), (6, 16)):
        layers += [nn.Conv2d(*channels, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Flatten(), nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU()]
    return nn.SequentialCell(*layers, nn.Dense(84, 10))


def test_lenets_loss_falls_as_on_the_cpu(gpu):
    losses = {}
    for target in ("cpu", "gpu"):
        net, loss = lenet(), nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9)
        step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer).set_train()
        exe = ms.compile(step, IMAGES, LABELS, target=target)
        losses[target] = [float(exe(IMAGES, LABELS)) for _ in range(8)]
    assert losses["gpu"][-1] < 0.7 * losses["gpu"][0]
    np.testing.assert_allclose(losses["gpu"], losses["cpu"], rtol=1e-5)


def test_an_integer_network_gives_the_cpus_results(gpu):
    layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3, stride=2)
    net = calibrate(nn.SequentialCell(*layers), x := RNG.standard_normal((2, 3, 9, 9), np.float32))
    on_cpu, on_gpu = (ms.compile(net, x, target=name, integer=True) for name in ("cpu", "gpu"))
    assert "s32.u8.s8" in on_gpu.assembly()
    np.testing.assert_array_equal(on_gpu(x).asnumpy(), on_cpu(x).asnumpy())


@pytest.mark.parametrize("allowed", ["matmul", "conv"])
def test_tf32_serves_only_the_kind_of_op_that_allows_it(gpu, allowed):
    x = np.zeros((8, 8, 8, 8), np.float32)
    functions = {"matmul": ops.matmul, "conv": ops.conv2d}
    ms.set_context(gpu_config={f"{allowed}_allow_tf32": True})
    try:
        found = [name for name, f in functions.items() if "tf32" in ms.compile(f, x, x).assembly()]
    finally:
        ms.set_context(gpu_config={f"{allowed}_allow_tf32": False})
    assert found == [allowed]
