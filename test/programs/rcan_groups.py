"""RCAN: channel attention in residual groups, a frozen mean shift, and a flip ensemble."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P


class MeanShift(nn.Conv2d):
    def __init__(self, sign):
        super().__init__(
            3,
            3,
            1,
            has_bias=True,
            weight_init=Tensor(np.eye(3).reshape(3, 3, 1, 1), ms.float32),
            bias_init=Tensor(sign * np.array([0.45, 0.44, 0.4]), ms.float32),
        )
        for param in self.get_parameters():
            param.requires_grad = False


class Rcab(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(
            nn.Conv2d(4, 4, 3, has_bias=True), nn.PReLU(4), nn.Conv2d(4, 4, 3)
        )
        self.gate = nn.SequentialCell(
            nn.Conv2d(4, 2, 1), nn.ReLU(), nn.Conv2d(2, 4, 1), nn.Sigmoid()
        )

    def construct(self, x):
        out = self.body(x)
        return x + out * self.gate(P.ReduceMean(True)(out, (2, 3)))


class Rcan(nn.Cell):
    def __init__(self):
        super().__init__()
        self.sub_mean, self.add_mean, self.head = MeanShift(-1), MeanShift(1), nn.Conv2d(3, 4, 3)
        self.group = nn.SequentialCell(*[Rcab() for _ in range(2)], nn.Conv2d(4, 4, 3))
        self.tail = nn.SequentialCell(nn.Conv2d(4, 12, 3), nn.PixelShuffle(2))

    def construct(self, x):
        x = self.head(self.sub_mean(x))
        return self.add_mean(self.tail(x + self.group(x)))


def run():
    rng = np.random.RandomState(808)
    net, sharp = fill(Rcan(), rng), Tensor(rng.rand(2, 3, 8, 8), ms.float32)
    small = ops.interpolate(sharp, size=(4, 4), mode="area")
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.L1Loss()), nn.Momentum(net.trainable_params(), 0.05, 0.9)
    ).set_train()
    losses = [step(small, sharp).asnumpy() for _ in range(3)]
    views = [net(small)] + [net(small.flip((axis,))).flip((axis,)) for axis in (2, 3)]
    return {"losses": np.array(losses), "restored": ops.stack(views).mean(0).clamp(0, 1).asnumpy()}
