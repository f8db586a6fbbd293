"""SKNet weighs two receptive fields channel by channel, with a hook on the choice."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class SkNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 1)
        self.paths = nn.CellList(
            [
                nn.SequentialCell(
                    nn.Conv2d(4, 4, 3, dilation=d, group=2), nn.BatchNorm2d(4), nn.ReLU()
                )
                for d in (1, 2)
            ]
        )
        self.select = nn.SequentialCell(nn.Dense(4, 3), nn.Tanh(), nn.Dense(3, 8))
        self.softmax, self.fc = nn.Softmax(axis=1), nn.Dense(4, 3)

    def construct(self, x):
        x = self.stem(x)
        paths = ops.stack([path(x) for path in self.paths], axis=1)
        choice = self.softmax(self.select(paths.sum(1).mean((-2, -1))).reshape(-1, 2, 4, 1, 1))
        return self.fc(ops.amax((paths * choice).sum(1) + x, (2, 3)))


def run():
    rng = np.random.RandomState(803)
    net = fill(SkNet(), rng).set_train()
    x, y = Tensor(randn(rng, 4, 3, 6, 6)), Tensor([0, 2, 1, 1], ms.int32)
    optimizer, criterion = nn.SGD(net.trainable_params(), 0.02, 0.9), nn.CrossEntropyLoss()
    losses, seen = [], []
    for _ in range(3):
        loss, grads = ms.value_and_grad(lambda x: criterion(net(x), y), None, optimizer.parameters)(
            x
        )
        optimizer(grads)
        losses.append(loss.asnumpy())
    handle = net.softmax.register_forward_hook(lambda cell, inputs, output: seen.append(output))
    logits = net.set_train(False)(x)
    handle.remove()
    return {"losses": np.array(losses), "logits": logits.asnumpy(), "choice": seen[0].asnumpy()}
