"""RepVGG: three branches are trained, then folded into one convolution."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class RepBlock(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.width = width
        self.dense = nn.SequentialCell(
            nn.Conv2d(width, width, 3, pad_mode="pad", padding=1), nn.BatchNorm2d(width)
        )
        self.point = nn.SequentialCell(nn.Conv2d(width, width, 1), nn.BatchNorm2d(width))
        self.same = nn.BatchNorm2d(width)

    def construct(self, x):
        return ops.relu(self.dense(x) + self.point(x) + self.same(x))

    @staticmethod
    def fold(kernel, bn):
        scale = bn.gamma / (bn.moving_variance + bn.eps).sqrt()
        return kernel * scale.reshape(-1, 1, 1, 1), bn.beta - bn.moving_mean * scale

    def merged(self):
        identity = ops.zeros((self.width, self.width, 3, 3), ms.float32)
        for i in range(self.width):
            identity[i, i, 1, 1] = 1
        kernels, biases = zip(
            self.fold(self.dense[0].weight, self.dense[1]),
            self.fold(ops.pad(self.point[0].weight, [1, 1, 1, 1]), self.point[1]),
            self.fold(identity, self.same),
            strict=True,
        )
        conv = nn.Conv2d(
            self.width,
            self.width,
            3,
            has_bias=True,
            weight_init=sum(kernels),
            bias_init=sum(biases),
        )
        return nn.SequentialCell(conv, nn.ReLU())


def run():
    rng = np.random.RandomState(23)
    net = fill(nn.SequentialCell(RepBlock(3), RepBlock(3), nn.Flatten(), nn.Dense(48, 2)), rng)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.CrossEntropyLoss()), nn.Momentum(net.trainable_params(), 0.01, 0.9)
    ).set_train()
    x, y = Tensor(randn(rng, 4, 3, 4, 4)), Tensor([0, 1, 1, 0], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    before, size = net.set_train(False)(x), sum(p.size for p in net.get_parameters())
    for i in range(2):
        net[i] = net[i].merged()
    return {
        "losses": np.array(losses),
        "before": before.asnumpy(),
        "after": net(x).asnumpy(),
        "kernel": net[0][0].weight.asnumpy(),
        "sizes": np.array([size, sum(p.size for p in net.get_parameters())]),
    }
