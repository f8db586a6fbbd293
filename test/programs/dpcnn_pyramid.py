"""DPCNN halves a text with shared convolutions until one position is left."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn


class Dpcnn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6, padding_idx=0)
        self.region = nn.Conv2d(1, 4, (3, 6), pad_mode="valid", has_bias=True)
        self.conv = nn.Conv2d(4, 4, (3, 1), pad_mode="same", has_bias=True)
        self.pool, self.relu, self.fc = nn.MaxPool2d((3, 1), 2, "same"), nn.ReLU(), nn.Dense(4, 3)

    def pair(self, x):
        return x + self.conv(self.relu(self.conv(self.relu(x))))

    def construct(self, ids):
        x = self.pair(self.region(self.embedding(ids).unsqueeze(1)))
        while x.shape[2] > 1:
            x = self.pair(self.pool(x))
        return self.fc(x.squeeze())


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(715)
    net = fill(Dpcnn(), rng)
    ids, labels = (
        Tensor(rng.randint(1, 20, (6, 10)), ms.int32),
        Tensor([0, 1, 2, 2, 1, 0], ms.int32),
    )
    loss = nn.CrossEntropyLoss(weight=Tensor([1.0, 2.0, 0.5]))
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, loss), nn.Momentum(net.trainable_params(), 0.02, 0.9)
    ).set_train()
    losses = [step(ids, labels).asnumpy() for _ in range(3)]
    logits, matrix = net.set_train(False)(ids), nn.ConfusionMatrix(3)
    matrix.clear()
    matrix.update(logits, labels)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "confusion": np.array(matrix.eval()),
    }
