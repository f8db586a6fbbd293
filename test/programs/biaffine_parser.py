"""A dependency parser that scores arcs and relations with biaffine forms over a BiLSTM."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


class Biaffine(nn.Cell):
    def __init__(self, outputs):
        super().__init__()
        self.dependent, self.head = (
            nn.Dense(8, 4, activation="leakyrelu"),
            nn.Dense(8, 4, activation="leakyrelu"),
        )
        self.weight = Parameter(ops.zeros((outputs, 5, 4)), name="weight")

    def construct(self, x):
        left = self.dependent(x)
        left = ops.concat((left, ops.ones_like(left[..., :1])), -1).unsqueeze(1)
        return ops.matmul(ops.matmul(left, self.weight), self.head(x).unsqueeze(1).swapaxes(2, 3))


class Parser(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = (
            nn.Embedding(15, 6),
            nn.LSTM(6, 4, batch_first=True, bidirectional=True),
        )
        self.arc, self.relation = Biaffine(1), Biaffine(3)

    def construct(self, words):
        x, _ = self.lstm(4 * self.embed(words))
        return self.arc(x).squeeze(1).masked_fill((words == 0).unsqueeze(1), -1e4), self.relation(
            x
        ).permute(0, 2, 3, 1)


def run():
    rng = np.random.RandomState(812)
    net, words = (
        fill(Parser(), rng).set_train(),
        Tensor([[1, 4, 9, 7, 3], [1, 12, 5, 8, 0]], ms.int32),
    )
    heads, kinds = (
        Tensor([[0, 2, 0, 4, 2], [0, 0, 3, 1, 0]], ms.int32),
        Tensor(rng.randint(0, 3, (2, 5)), ms.int32),
    )
    mask = words > 1

    def forward(words):
        arcs, relations = net(words)
        gold = heads[mask]
        chosen = relations[mask][ops.arange(len(gold)), gold]
        return ops.cross_entropy(arcs[mask], gold) + ops.cross_entropy(chosen, kinds[mask])

    optimizer, losses = nn.Adam(net.trainable_params(), 0.02, 0.9, 0.9, 1e-4), []
    for _ in range(4):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(words)
        optimizer(grads)
        losses.append(loss.asnumpy())
    arcs, relations = net(words)
    return {
        "losses": np.array(losses),
        "arcs": arcs.softmax(-1).asnumpy(),
        "relations": relations.asnumpy(),
    }
