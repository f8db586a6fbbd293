"""EAST text detection: dice, overlap and angle losses on a merged feature map."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import operations as P


class East(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.SequentialCell(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2, 2))
        self.second = nn.SequentialCell(nn.Conv2d(4, 6, 3, 2), nn.ReLU())
        self.merge = nn.SequentialCell(nn.Conv2d(10, 6, 3), nn.BatchNorm2d(6), nn.ReLU())
        self.head = nn.Conv2d(6, 6, 1, has_bias=True)
        self.cat, self.sigmoid = P.Concat(axis=1), P.Sigmoid()

    def construct(self, x):
        fine = self.first(x)
        coarse = P.ResizeBilinearV2(True)(self.second(fine), (6, 6))
        out = self.sigmoid(self.head(self.merge(self.cat((coarse, fine)))))
        return out[:, :1], self.cat((out[:, 1:5] * 8, (out[:, 5:] - 0.5) * math.pi))


class EastWithLoss(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.split, self.sum, self.min = P.Split(1, 5), P.ReduceSum(), P.Minimum()

    def construct(self, image, mask, truth):
        score, geometry = self.net(image)
        dice = 1 - 2 * self.sum(score * mask) / (self.sum(score) + self.sum(mask) + 1e-5)
        top, bottom, left, right, angle = self.split(geometry)
        t, b, w, e, a = self.split(truth)
        common = (self.min(top, t) + self.min(bottom, b)) * (self.min(left, w) + self.min(right, e))
        union = (top + bottom) * (left + right) + (t + b) * (w + e) - common
        per_pixel = -P.Log()((common + 1) / (union + 1)) + 10 * (1 - P.Cos()(angle - a))
        return dice + self.sum(per_pixel * mask) / self.sum(mask)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(6)
    net = fill(East(), rng)
    step = nn.TrainOneStepCell(EastWithLoss(net), nn.Adam(net.trainable_params(), 5e-3, eps=1e-4))
    step.set_train()
    truth = np.concatenate([rng.uniform(1, 7, (2, 4, 6, 6)), rng.uniform(-1, 1, (2, 1, 6, 6))], 1)
    batch = [
        Tensor(a, ms.float32) for a in (randn(rng, 2, 3, 12, 12), rng.rand(2, 1, 6, 6) > 0.5, truth)
    ]
    losses = [step(*batch).asnumpy() for _ in range(3)]
    score, geometry = net.set_train(False)(batch[0])
    return {"losses": np.array(losses), "score": score.asnumpy(), "geometry": geometry[0].asnumpy()}
