"""A ResNeXt of grouped bottlenecks, trained by TrainOneStepCell in graph mode."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import operations as P


def conv_bn(cin, cout, size, stride=1, group=1):
    conv = nn.Conv2d(cin, cout, size, stride, pad_mode="pad", padding=size // 2, group=group)
    return nn.SequentialCell([conv, nn.BatchNorm2d(cout)])


class Bottleneck(nn.Cell):
    def __init__(self, cin, cout, stride, cardinality=2):
        super().__init__()
        self.reduce = conv_bn(cin, 4, 1)
        self.grouped = conv_bn(4, 4, 3, stride, cardinality)
        self.expand = conv_bn(4, cout, 1)
        self.down = conv_bn(cin, cout, 1, stride) if stride > 1 or cin != cout else None
        self.relu, self.add = P.ReLU(), P.Add()

    def construct(self, x):
        out = self.expand(self.relu(self.grouped(self.relu(self.reduce(x)))))
        if self.down is not None:
            x = self.down(x)
        return self.relu(self.add(out, x))


class ResNeXt(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 6, 3)
        self.pool = nn.MaxPool2d(3, 2, pad_mode="same")
        self.stages = nn.SequentialCell([Bottleneck(6, 6, 1), Bottleneck(6, 8, 2)])
        self.mean = P.ReduceMean(keep_dims=False)
        self.head = nn.Dense(8, 4)

    def construct(self, x):
        return self.head(self.mean(self.stages(self.pool(self.stem(x))), (2, 3)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(1)
    net = fill(ResNeXt(), rng)
    params = net.trainable_params()
    groups = [
        {"params": [p for p in params if p.ndim > 1], "weight_decay": 0.01},
        {"params": [p for p in params if p.ndim == 1]},
        {"order_params": params},
    ]
    optimizer = nn.Momentum(groups, Tensor([0.01, 0.03, 0.02], ms.float32), 0.9)
    criterion = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, criterion), optimizer).set_train()
    x, y = Tensor(randn(rng, 4, 3, 10, 10)), Tensor([0, 3, 1, 2], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    net.set_train(False)
    return {
        "losses": np.array(losses),
        "logits": net(x).asnumpy(),
        "variance": net.stem[1].moving_variance.asnumpy(),
        "grouped": net.stages[1].grouped[0].weight.asnumpy(),
    }
