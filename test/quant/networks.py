"""Small float networks, and what they give when quantized, in plain numpy."""

import numpy as np

import sporec as ms
from quant.statement import observed
from sporec import nn, ops

PER_CHANNEL = {"axis": 0, "symmetric": True, "narrow_range": True}


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def seeded(network):
    """With a variance, and all else of a BatchNorm, that is not the initial one."""
    for seed, (path, parameter) in enumerate(network.parameters_and_names(), 1):
        values = draw(*parameter.shape, seed=seed) / 2
        parameter.set_data(abs(values) + 0.5 if path.endswith("variance") else values)
    return network


def run(network, *arrays):
    return network(*map(ms.Tensor, arrays)).asnumpy()


def values(network):
    return {parameter.name: parameter.asnumpy() for parameter in network.get_parameters()}


def range_of(observer):
    return observer.minq.asnumpy(), observer.maxq.asnumpy()


def dense(layer, x, **grid):
    """With weights that are rounded within their own range."""
    return x @ observed(layer.weight.asnumpy(), **grid).T + layer.bias.asnumpy()


def close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


class Residual(nn.Cell):
    """Two layers and a skip path read what the stem gives."""

    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right, self.head = (nn.Dense(6, 6) for _ in range(4))
        seeded(self)

    def construct(self, x):
        x = ops.relu(self.stem(x))
        return self.head(ops.concat([self.left(x) + x, self.right(x)]))


def convolutional():
    layers = [nn.Conv2d(2, 4, 3, pad_mode="valid"), nn.BatchNorm2d(4), nn.ReLU()]
    return seeded(nn.SequentialCell(*layers, nn.AvgPool2d(2, 2), nn.Flatten(), nn.Dense(16, 3)))
