"""A fire module and ghost bottlenecks built from a table, with decay on the kernels only."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Fire(nn.Cell):
    def __init__(self, inputs, squeeze, expand):
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeeze, 1, has_bias=True)
        self.expand1 = nn.Conv2d(squeeze, expand, 1, has_bias=True)
        self.expand3 = nn.Conv2d(squeeze, expand, 3, pad_mode="pad", padding=1, has_bias=True)

    def construct(self, x):
        x = ops.relu6(self.squeeze(x))
        return ops.relu(ops.cat([self.expand1(x), self.expand3(x)], axis=1))


def unit(inputs, outputs, kernel=1, stride=1, group=1, act=None):
    layers = nn.SequentialCell()
    layers.append(nn.Conv2d(inputs, outputs, kernel, stride, "pad", kernel // 2, group=group))
    layers.append(nn.BatchNorm2d(outputs))
    if act:
        layers.append(nn.get_activation(act))
    return layers


class Ghost(nn.Cell):
    def __init__(self, inputs, outputs, act=None):
        super().__init__()
        self.outputs, half = outputs, math.ceil(outputs / 2)
        self.primary = unit(inputs, half, act=act)
        self.cheap = unit(half, half, 3, group=half, act=act)

    def construct(self, x):
        x = self.primary(x)
        return ops.concat((x, self.cheap(x)), 1)[:, : self.outputs, :, :]


class Bottleneck(nn.Cell):
    def __init__(self, inputs, middle, outputs, stride):
        super().__init__()
        self.ghost1, self.ghost2 = Ghost(inputs, middle, "hswish"), Ghost(middle, outputs)
        self.down = unit(middle, middle, 3, stride, middle) if stride > 1 else None
        self.gate = nn.SequentialCell(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(middle, middle, 1, has_bias=True), nn.HSigmoid()
        )
        same = stride == 1 and inputs == outputs
        self.shortcut = nn.Identity() if same else unit(inputs, outputs, 1, stride)

    def construct(self, x):
        y = self.ghost1(x)
        if self.down is not None:
            y = self.down(y)
        return self.ghost2(y * self.gate(y)) + self.shortcut(x)


class GhostNet(nn.Cell):
    def __init__(self, table, classes):
        super().__init__()
        self.fire = Fire(3, 3, 3)
        self.pool = nn.MaxPool2d(kernel_size=3, stride=2)
        self.blocks = nn.SequentialCell([Bottleneck(*row) for row in table])
        self.head = nn.Conv2d(table[-1][2], classes, 1, has_bias=True)

    def construct(self, x):
        x = self.head(self.blocks(self.pool(self.fire(x))))
        return ops.adaptive_avg_pool2d(x, (1, 1)).flatten(start_dim=1)


def run():
    rng = np.random.RandomState(102)
    net = fill(GhostNet([(6, 8, 6, 1), (6, 10, 7, 2)], 3), rng)
    kernels = [p for p in net.trainable_params() if p.name.endswith("weight")]
    others = [p for p in net.trainable_params() if not p.name.endswith("weight")]
    groups = [
        {"params": kernels, "weight_decay": 1e-2},
        {"params": others, "lr": 0.05},
        {"order_params": net.trainable_params()},
    ]
    optimizer = nn.SGD(groups, learning_rate=0.02, momentum=0.8)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)
    x, y = Tensor(randn(rng, 4, 3, 13, 13)), Tensor([0, 2, 1, 2], ms.int32)
    grad_fn = ms.value_and_grad(lambda x, y: criterion(net(x), y), None, optimizer.parameters)
    net.set_train()
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(x, y)
        optimizer(grads)
        losses.append(loss.item())
    net.set_train(False)
    norms = [cell for _, cell in net.cells_and_names() if isinstance(cell, nn.BatchNorm2d)]
    return {
        "losses": np.array(losses),
        "logits": net(x).asnumpy(),
        "means": np.concatenate([cell.moving_mean.asnumpy() for cell in norms]),
        "size": np.array(sum(p.size for p in net.get_parameters())),
    }
