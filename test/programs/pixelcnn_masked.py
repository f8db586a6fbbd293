"""A gated PixelCNN with masked convolutions, sampled one pixel at a time."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class MaskedConv(nn.Conv2d):
    def __init__(self, cin, cout, sees_centre):
        super().__init__(cin, cout, 3, pad_mode="pad", padding=1, has_bias=True)
        mask = np.ones(self.weight.shape, np.float32)
        mask[:, :, 1, 1 + sees_centre :] = 0
        mask[:, :, 2] = 0
        self.mask = Tensor(mask)

    def construct(self, x):
        return ops.conv2d(x, self.weight * self.mask, self.bias, pad_mode="pad", padding=1)


class PixelCnn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.gated = MaskedConv(1, 4, False), MaskedConv(4, 8, True)
        self.out = nn.Conv2d(4, 4, 1, has_bias=True)

    def construct(self, pixels):
        x = self.first(pixels.unsqueeze(1).to(ms.float32) / 1.5 - 1)
        value, gate = self.gated(x).split(4, axis=1)
        return self.out(x + value.tanh() * gate.sigmoid())


def run():
    rng = np.random.RandomState(29)
    net = fill(PixelCnn(), rng)
    images = Tensor(rng.randint(0, 4, (4, 4, 4)), ms.int32)
    optimizer = nn.RMSProp(net.trainable_params(), 0.01, epsilon=1e-4, centered=True)
    grad_fn = ms.value_and_grad(
        lambda x: ops.cross_entropy(net(x), x) / math.log(2), None, optimizer.parameters
    )
    bits = []
    for _ in range(4):
        loss, grads = grad_fn(images)
        optimizer(grads)
        bits.append(loss.asnumpy())
    canvas = ops.zeros((2, 4, 4), ms.int32)
    for row, column in np.ndindex(4, 4):
        below = ops.softmax(net(canvas)[:, :, row, column]).cumsum(1) < Tensor(
            rng.rand(2, 1), ms.float32
        )
        canvas[:, row, column] = below.sum(1).astype(ms.int32)
    reach = ms.grad(lambda x: net(x)[0, 0, 2, 2])(images[:1].float())
    return {"bits": np.array(bits), "canvas": canvas.asnumpy(), "reach": reach.asnumpy()}
