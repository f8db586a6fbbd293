"""Xception's separable blocks, with a hand-built training cell around GradOperation."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class Separable(nn.Cell):
    def __init__(self, cin, cout):
        super().__init__()
        self.depth = nn.Conv2d(
            cin, cin, 3, pad_mode="pad", padding=1, group=cin, weight_init="xavier_uniform"
        )
        self.point = nn.Conv2d(cin, cout, 1, pad_mode="valid")

    def construct(self, x):
        return self.point(self.depth(x))


class Block(nn.Cell):
    def __init__(self, cin, cout, repeats):
        super().__init__()
        layers = []
        for i in range(repeats):
            layers += [
                nn.ReLU(),
                Separable(cout if i else cin, cout),
                nn.BatchNorm2d(cout, momentum=0.8),
            ]
        self.body = nn.SequentialCell([*layers, nn.MaxPool2d(3, 2, "same")])
        self.skip = nn.Conv2d(cin, cout, 1, 2, pad_mode="valid")

    def construct(self, x):
        return self.body(x) + self.skip(x)


class Trainer(nn.Cell):
    def __init__(self, network, optimizer, sens):
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.sens = network, optimizer, sens
        self.network.set_grad()
        self.weights = optimizer.parameters
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, *inputs):
        loss = self.network(*inputs)
        sens = P.Fill()(P.DType()(loss), P.Shape()(loss), self.sens)
        grads = self.grad(self.network, self.weights)(*inputs, sens)
        return F.depend(loss, self.optimizer(grads))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(3)
    net = fill(
        nn.SequentialCell(
            nn.Conv2d(3, 4, 3, pad_mode="valid"),
            Block(4, 6, 2),
            Block(6, 8, 1),
            nn.AvgPool2d(3),
            nn.Flatten(),
            nn.Dropout(p=0.0),
            nn.Dense(8, 3),
        ),
        rng,
    )
    optimizer = nn.Momentum(net.trainable_params(), 0.02, 0.9, weight_decay=1e-3, loss_scale=64.0)
    step = Trainer(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer, 64.0).set_train()
    x, y = Tensor(randn(rng, 4, 3, 11, 11)), Tensor([0, 1, 2, 1], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    return {
        "losses": np.array(losses),
        "logits": net.set_train(False)(x).asnumpy(),
        "stem": net[0].weight.asnumpy(),
    }
