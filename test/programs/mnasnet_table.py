"""MnasNet built from a table of blocks, with a smoothed loss and averaged weights."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class Inverted(nn.Cell):
    def __init__(self, cin, cout, kernel, stride):
        super().__init__()
        mid = 2 * cin
        self.skip = stride == 1 and cin == cout
        self.layers = nn.SequentialCell(
            nn.Conv2d(cin, mid, 1),
            nn.BatchNorm2d(mid),
            nn.ReLU6(),
            nn.Conv2d(mid, mid, kernel, stride, group=mid),
            nn.BatchNorm2d(mid),
            nn.ReLU6(),
            nn.Conv2d(mid, cout, 1),
        )

    def construct(self, x):
        return x + self.layers(x) if self.skip else self.layers(x)


class Smoothed(nn.LossBase):
    def __init__(self):
        super().__init__()
        self.on, self.off = Tensor(0.9, ms.float32), Tensor(0.05, ms.float32)
        self.onehot, self.entropy = P.OneHot(), nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, labels):
        return self.get_loss(
            self.entropy(logits, self.onehot(labels, F.shape(logits)[1], self.on, self.off))
        )


def run():
    rng = np.random.RandomState(802)
    blocks = [Inverted(*row) for row in ((3, 4, 3, 2), (4, 4, 5, 1), (4, 5, 3, 2))]
    net = fill(
        nn.SequentialCell([*blocks, nn.AdaptiveAvgPool2d((1, 1)), nn.Flatten(), nn.Dense(5, 3)]),
        rng,
    )
    optimizer = nn.Momentum(filter(lambda p: p.requires_grad, net.get_parameters()), 0.03, 0.9)
    shadow = optimizer.parameters.clone("shadow", init="same")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, Smoothed()), optimizer).set_train()
    x, y, losses = Tensor(randn(rng, 6, 3, 10, 10)), Tensor([0, 1, 2] * 2, ms.int32), []
    for _ in range(3):
        losses.append(step(x, y).asnumpy())
        for kept, param in zip(shadow, optimizer.parameters, strict=True):
            ops.assign_sub(kept, 0.3 * (kept - param))
    return {
        "losses": np.array(losses),
        "logits": net.set_train(False)(x).asnumpy(),
        "shadow": shadow[0].asnumpy(),
    }
