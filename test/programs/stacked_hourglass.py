"""Two recursive hourglasses with intermediate supervision, read out by a soft argmax."""

import mindspore as ms
import mindspore.numpy as mnp
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P


class Residual(nn.Cell):
    def __init__(self):
        super().__init__()
        self.bn, self.relu, self.conv = (
            nn.BatchNorm2d(3, momentum=0.9),
            nn.ReLU(),
            nn.Conv2d(3, 3, 3),
        )

    def construct(self, x):
        return x + self.conv(self.relu(self.bn(x)))


class Hourglass(nn.Cell):
    def __init__(self, depth, side):
        super().__init__()
        self.skip, self.pool = Residual(), nn.MaxPool2d(2, 2)
        self.low = Hourglass(depth - 1, side // 2) if depth > 1 else Residual()
        self.up = P.ResizeNearestNeighbor((side, side))

    def construct(self, x):
        return 0.5 * (self.skip(x) + self.up(self.low(self.pool(x))))


class Stacked(nn.Cell):
    def __init__(self):
        super().__init__()
        self.glasses = nn.CellList([Hourglass(2, 8), Hourglass(1, 8)])
        self.outs, self.back = (
            nn.CellList([nn.Conv2d(3, 2, 1) for _ in range(2)]),
            nn.Conv2d(2, 3, 1),
        )

    def construct(self, x):
        maps = []
        for i in range(len(self.glasses)):
            features = self.glasses[i](x)
            maps.append(self.outs[i](features))
            if i == 0:
                x = P.AddN()((x, features, self.back(maps[i])))
        return P.Stack(1)(maps)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(807)
    net, x = fill(Stacked(), rng), Tensor(randn(rng, 2, 3, 8, 8))
    joints, line = rng.uniform(1, 6, (2, 2, 1, 2, 1, 1)), np.arange(8)
    heat = Tensor(
        np.exp(-((line - joints[0]) ** 2 + (line[:, None] - joints[1]) ** 2) / 2), ms.float32
    )
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.01)
    ).set_train()
    losses = [step(x, heat).asnumpy() for _ in range(3)]
    weights = ops.softmax(net.set_train(False)(x)[:, -1].reshape(2, 2, 64)).reshape(2, 2, 8, 8)
    points = [(weights.sum(axis) * mnp.arange(8.0)).sum(-1).asnumpy() for axis in (2, 3)]
    return {"losses": np.array(losses), "points": np.array(points)}
