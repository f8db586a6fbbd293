"""Res2Net bottlenecks, whose channel groups feed one another, under a jitted step."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Bottle2Neck(nn.Cell):
    def __init__(self, stride, scale=3):
        super().__init__()
        self.stride, self.scale = stride, scale
        self.enter, self.leave = nn.Conv2d(4, 2 * scale, 1), nn.Conv2d(2 * scale, 4, 1)
        self.convs = nn.CellList([nn.Conv2d(2, 2, 3, stride, "pad", 1) for _ in range(scale - 1)])
        self.norms = nn.CellList([nn.BatchNorm2d(2) for _ in range(scale - 1)])
        self.pool = nn.AvgPool2d(3, stride, pad_mode="same") if stride > 1 else None

    def construct(self, x):
        groups = ops.chunk(ops.relu(self.enter(x)), self.scale, axis=1)
        outs = []
        for i in range(self.scale - 1):
            part = groups[i] if i == 0 or self.stride > 1 else groups[i] + outs[-1]
            outs.append(ops.relu(self.norms[i](self.convs[i](part))))
        last = groups[-1]
        if self.pool is not None:
            last, x = self.pool(last), self.pool(x)
        outs.append(last)
        return ops.relu(self.leave(ops.cat(outs, 1)) + x)


def run():
    rng = np.random.RandomState(703)
    net = fill(
        nn.SequentialCell(Bottle2Neck(1), Bottle2Neck(2), nn.Flatten(), nn.Dense(36, 3)), rng
    ).set_train()
    optimizer = nn.Momentum(net.trainable_params(), 0.01, 0.9)

    def forward(x, y):
        logits = net(x)
        return ops.cross_entropy(logits, y), logits

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)

    @ms.jit
    def step(x, y):
        (loss, _), grads = grad_fn(x, y)
        optimizer(grads)
        return loss

    x, y = Tensor(randn(rng, 4, 4, 6, 6)), Tensor([2, 0, 1, 0], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    net.set_train(False)
    return {"losses": np.array(losses), "logits": net(x).asnumpy()}
