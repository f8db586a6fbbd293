"""Coordinate attention gates rows and columns apart, with a saliency map after training."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class CoordinateNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 5, 3, has_bias=True)
        self.shared = nn.SequentialCell(nn.Conv2d(5, 3, 1), nn.BatchNorm2d(3), nn.HSwish())
        self.rows, self.columns = (
            nn.Conv2d(3, 5, 1, has_bias=True),
            nn.Conv2d(3, 5, 1, has_bias=True),
        )
        self.fc = nn.Dense(5, 2)

    def construct(self, x):
        x = ops.silu(self.stem(x))
        _, _, h, w = x.shape
        by_row, by_column = (
            ops.adaptive_avg_pool2d(x, (h, 1)),
            x.mean(2, keep_dims=True).permute(0, 1, 3, 2),
        )
        rows, columns = self.shared(ops.cat([by_row, by_column], 2)).split([h, w], 2)
        gate = self.rows(rows).sigmoid().expand_as(x) * ops.hardsigmoid(
            self.columns(columns.swapaxes(2, 3))
        )
        return self.fc((x * gate).sum((2, 3)) / h)


def run():
    rng = np.random.RandomState(804)
    net = fill(CoordinateNet(), rng).set_train()
    x, y = Tensor(randn(rng, 4, 2, 5, 7)), Tensor([0, 1, 1, 0], ms.int32)
    optimizer = nn.AdaMax(net.trainable_params(), 0.01, eps=1e-5)
    grad_fn = ms.value_and_grad(
        nn.WithLossCell(net, nn.CrossEntropyLoss()), None, optimizer.parameters
    )
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(x, y)
        optimizer(grads)
        losses.append(loss.asnumpy())
    net.set_train(False)
    saliency = ms.grad(lambda x: net(x)[:, 1].sum())(x)
    return {"losses": np.array(losses), "saliency": saliency.abs().asnumpy()}
