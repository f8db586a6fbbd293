"""PSPNet's pyramid pooling with an auxiliary loss, ignored pixels and polynomial decay."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class PSPNet(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.low = nn.SequentialCell(nn.Conv2d(3, 6, 3, 2), nn.BatchNorm2d(6), nn.ReLU())
        self.high = nn.SequentialCell(nn.Conv2d(6, 6, 3, dilation=2), nn.ReLU())
        self.bins = nn.CellList(
            [
                nn.SequentialCell(nn.AdaptiveAvgPool2d(n), nn.Conv2d(6, 2, 1), nn.ReLU())
                for n in (1, 2, 3)
            ]
        )
        self.main = nn.Conv2d(12, classes, 1, has_bias=True)
        self.aux = nn.Conv2d(6, classes, 1, has_bias=True)
        self.resize = ops.ResizeBilinearV2(align_corners=True)

    def construct(self, x):
        low = self.low(x)
        high = self.high(low)
        parts = (high,)
        for branch in self.bins:
            parts += (self.resize(branch(high), high.shape[2:]),)
        out = self.resize(self.main(ops.Concat(1)(parts)), x.shape[2:])
        if self.training:
            return out, self.resize(self.aux(low), x.shape[2:])
        return out


def run():
    rng = np.random.RandomState(5)
    net = fill(PSPNet(3), rng).set_train()
    labels = rng.choice([0, 1, 2, 255], (2, 12, 12)).astype(np.int32)
    x = Tensor(randn(rng, 2, 3, 12, 12))
    criterion = nn.CrossEntropyLoss(weight=Tensor([1.0, 0.5, 2.0]), ignore_index=255)
    rates = nn.polynomial_decay_lr(0.05, 0.001, 3, 1, 3, 0.9)
    optimizer = nn.Momentum(net.trainable_params(), rates, 0.9)

    def forward(image, label):
        out, aux = net(image)
        return criterion(out, label) + 0.4 * criterion(aux, label)

    losses = []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, Tensor(labels))
        optimizer(grads)
        losses.append(loss.asnumpy())
    net.set_train(False)
    both = ops.softmax(net(x), 1) + ops.flip(ops.softmax(net(x[:, :, :, ::-1]), 1), (3,))
    return {
        "losses": np.array(losses),
        "probabilities": (both[0] / 2).asnumpy(),
        "rates": np.array(rates),
    }
