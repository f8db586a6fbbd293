"""BYOL: an online network predicts its slowly moving copy's view of the same pictures."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


def mlp(cin):
    return nn.SequentialCell(
        nn.Dense(cin, 8, has_bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Dense(8, 4)
    )


def encoder():
    return nn.SequentialCell(nn.Conv2d(1, 3, 3, 2), nn.ReLU(), nn.Flatten(), mlp(27))


class Byol(nn.Cell):
    def __init__(self):
        super().__init__()
        self.online, self.target, self.predictor = encoder(), encoder(), mlp(4)
        self.unit = ops.L2Normalize(axis=-1, epsilon=1e-12)

    def distance(self, a, b):
        guess, goal = self.predictor(self.online(a)), ops.stop_gradient(self.target(b))
        return 2 - 2 * (self.unit(guess) * self.unit(goal)).sum(-1)

    def construct(self, a, b):
        return (self.distance(a, b) + self.distance(b, a)).mean()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(818)
    net = fill(Byol(), rng)
    pairs = list(zip(net.target.trainable_params(), net.online.trainable_params(), strict=True))
    for slow, fast in pairs:
        slow.set_data(Tensor(fast.asnumpy().copy()))
        slow.requires_grad = False
    step = nn.TrainOneStepCell(
        net, nn.Momentum(net.trainable_params(), 0.02, 0.9, weight_decay=1e-4)
    ).set_train()
    pictures, losses = randn(rng, 8, 1, 7, 7), []
    for i in range(3):
        a, b = Tensor(pictures[..., :6, :6]), Tensor(pictures[..., 1:, :0:-1].copy())
        losses.append(step(a, b).asnumpy())
        tau = float(1 - 0.1 * (np.cos(np.pi * i / 3) + 1))
        for slow, fast in pairs:
            ops.assign(slow, ops.lerp(fast, slow, tau))
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "online": net.online(a).asnumpy(),
        "target": net.target(a).asnumpy(),
    }
