"""A NASNet-style cell built from a table of operations, after a factorised reduction."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import operations as P


def separable(width, size):
    return nn.SequentialCell(
        nn.ReLU(),
        nn.Conv2d(width, width, size, group=width),
        nn.Conv2d(width, width, 1),
        nn.BatchNorm2d(width, eps=1e-3),
    )


OPERATIONS = {
    "sep3": lambda w: separable(w, 3),
    "sep5": lambda w: separable(w, 5),
    "avg": lambda w: nn.AvgPool2d(3, 1, pad_mode="same"),
    "max": lambda w: nn.MaxPool2d(3, 1, pad_mode="same"),
    "skip": lambda w: nn.Identity(),
}
GENES = (("sep5", 0), ("sep3", 1), ("avg", 1), ("skip", 0), ("max", 2), ("sep3", 3))


class SearchedNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, 2)
        self.even, self.odd = nn.Conv2d(3, 2, 1), nn.Conv2d(3, 2, 1)
        self.pad = nn.Pad(((0, 0), (0, 0), (0, 1), (0, 1)), mode="CONSTANT")
        self.thin = nn.AvgPool2d(1, 2)
        self.edges = nn.CellList([OPERATIONS[name](4) for name, _ in GENES])
        self.sources = [source for _, source in GENES]
        self.head = nn.Dense(12, 3)

    def construct(self, x):
        shifted = self.pad(x)[:, :, 1:, 1:]
        states = [
            P.Concat(1)((self.even(self.thin(x)), self.odd(self.thin(shifted)))),
            self.stem(x),
        ]
        for i in range(0, len(self.sources), 2):
            left = self.edges[i](states[self.sources[i]])
            right = self.edges[i + 1](states[self.sources[i + 1]])
            states.append(P.AddN()([left, right]))
        return self.head(P.ReduceMean()(P.Concat(1)(states[2:]), (2, 3)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(22)
    net = fill(SearchedNet(), rng)
    step = ms.amp.build_train_network(
        net,
        nn.Momentum(net.trainable_params(), 0.02, 0.9),
        nn.SoftmaxCrossEntropyWithLogits(True, "mean"),
        level="O0",
    )
    step.set_train()
    x, y = Tensor(randn(rng, 3, 3, 8, 8)), Tensor([2, 0, 1], ms.int32)
    losses = [step(x, y).asnumpy() for _ in range(3)]
    return {
        "losses": np.array(losses),
        "logits": net.set_train(False)(x).asnumpy(),
        "odd": net.odd.weight.asnumpy(),
    }
