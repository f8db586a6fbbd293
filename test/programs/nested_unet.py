"""U-Net++ with deep supervision, on cross entropy plus the multi-class Dice loss."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Up(nn.Cell):
    def __init__(self, skips):
        super().__init__()
        self.up = nn.Conv2dTranspose(3, 3, 2, stride=2, pad_mode="same")
        self.conv = nn.SequentialCell(nn.Conv2d(3 + 3 * skips, 3, 3, has_bias=True), nn.ELU())

    def construct(self, low, *skips):
        out = self.up(low)
        for skip in skips:
            out = ops.concat((out, skip), 1)
        return self.conv(out)


class NestedUNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.down = nn.CellList([nn.Conv2d(c, 3, 3) for c in (1, 3, 3)])
        self.pool = nn.MaxPool2d(2, 2)
        self.up01, self.up11, self.up02 = Up(1), Up(1), Up(2)
        self.final = nn.Conv2d(3, 3, 1)

    def construct(self, x):
        x00 = self.down[0](x).tanh()
        x10 = self.down[1](self.pool(x00)).tanh()
        x20 = self.down[2](self.pool(x10)).tanh()
        x01 = self.up01(x10, x00)
        x02 = self.up02(self.up11(x20, x10), x00, x01)
        return self.final(x01), self.final(x02)


def run():
    rng = np.random.RandomState(705)
    net = fill(NestedUNet(), rng)
    x = randn(rng, 2, 1, 8, 8)
    labels = Tensor(np.digitize(x[:, 0], [-0.5, 0.5]), ms.int32)
    masks = ops.one_hot(labels, 3, Tensor(1.0), Tensor(0.0), axis=1)
    dice, entropy = nn.MultiClassDiceLoss(activation="softmax"), nn.CrossEntropyLoss()

    def forward(x):
        return sum(dice(out, masks) + entropy(out, labels) for out in net(x))

    optimizer = nn.Adam(net.trainable_params(), 3e-3, eps=1e-5, weight_decay=1e-3)
    losses = []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(Tensor(x))
        optimizer(grads)
        losses.append(loss.asnumpy())
    scores = ops.softmax(net(Tensor(x))[-1], 1)
    metric = nn.Dice(smooth=1e-5)
    metric.clear()
    metric.update(scores, masks)
    return {"losses": np.array(losses), "scores": scores.asnumpy(), "dice": np.array(metric.eval())}
