"""SOLO-style instance masks from predicted kernels and coordinates, rescored by matrix NMS."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Solo(nn.Cell):
    def __init__(self):
        super().__init__()
        self.tower = nn.SequentialCell(nn.Conv2d(4, 6, 3), nn.GroupNorm(3, 6), nn.ReLU())
        self.kernels, self.category = nn.Conv2d(6, 6, 1), nn.Conv2d(6, 1, 1, has_bias=True)

    def construct(self, x):
        line = ops.linspace(-1, 1, 6)
        ys, xs = ops.meshgrid(line, line, indexing="ij")
        features = self.tower(ops.cat([x, ops.stack([xs, ys])[None]], 1))
        cells = ops.avg_pool2d(features, 3, 3)
        kernels = self.kernels(cells)[0].reshape(6, 4).t()
        masks = ops.conv2d(features, kernels[:, :, None, None])[0]
        return masks.sigmoid(), self.category(cells).view(-1).sigmoid()


def run():
    rng = np.random.RandomState(806)
    net, x = fill(Solo(), rng), Tensor(randn(rng, 1, 2, 6, 6))
    truth = np.zeros((4, 6, 6), np.float32)
    truth[0, :3, :4], truth[3, 3:, 2:] = 1, 1
    truth = Tensor(truth)
    present = truth.sum((1, 2)) > 0
    positive = ops.nonzero(present).squeeze(1)

    def forward(x):
        masks, scores = net(x)
        a, b = ops.index_select(masks, 0, positive).reshape(2, -1), truth[positive].reshape(2, -1)
        dice = 1 - 2 * (a * b).sum(1) / (a.square().sum(1) + b.sum(1))
        right = ops.select(present, scores, 1 - scores)
        return 3 * dice.mean() - ((1 - right) ** 2 * right.log()).sum()

    optimizer, losses = nn.Momentum(net.trainable_params(), 0.03, 0.9), []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x)
        optimizer(grads)
        losses.append(loss.asnumpy())
    masks, scores = net(x)
    order = ops.argsort(scores, descending=True)
    flat = masks[order].reshape(4, -1)
    shared, areas = ops.mm(flat, flat.T), flat.sum(1)
    iou = ops.triu(shared / (areas[:, None] + areas - shared), 1)
    worst, _ = ops.max(iou, 0)
    decay, _ = ops.min(ops.exp(-2 * (iou**2 - worst[:, None] ** 2)), 0)
    return {
        "losses": np.array(losses),
        "masks": masks.asnumpy(),
        "scores": (scores[order] * decay).asnumpy(),
    }
