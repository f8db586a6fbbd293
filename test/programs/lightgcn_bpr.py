"""LightGCN spreads embeddings along user-item edges and ranks with a pairwise loss."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


class LightGcn(nn.Cell):
    def __init__(self, seen):
        super().__init__()
        users, items = np.nonzero(seen)
        self.users, self.nodes = len(seen), sum(seen.shape)
        self.source = Tensor(np.concatenate([users, items + self.users]), ms.int32)
        self.target = Tensor(np.concatenate([items + self.users, users]), ms.int32)
        degree = ops.unsorted_segment_sum(ops.ones(self.source.shape), self.source, self.nodes)
        self.norm = ops.rsqrt(degree[self.source] * degree[self.target]).reshape(-1, 1)
        self.table = Parameter(ops.zeros((self.nodes, 4)), name="table")

    def spread(self):
        layers = [self.table]
        for _ in range(2):
            messages = ops.gather(layers[-1], self.source, 0) * self.norm
            layers.append(ops.unsorted_segment_sum(messages, self.target, self.nodes))
        mean = (layers[0] + layers[1] + layers[2]) / 3
        return mean[: self.users], mean[self.users :]

    def construct(self, user, liked, other):
        users, items = self.spread()
        gap = (users[user] * (items[liked] - items[other])).sum(-1)
        return -ops.logsigmoid(gap).mean() + 1e-3 * ops.square(self.table[user]).sum()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(35)
    seen = np.array([np.roll([1, 1, 0, 1, 0, 0, 0], i) for i in range(5)], bool)
    net = fill(LightGcn(seen), rng)
    step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params(), 0.05, eps=1e-4))
    losses = []
    for _ in range(4):
        triples = np.array(
            [
                (u, rng.choice(np.flatnonzero(row)), rng.choice(np.flatnonzero(~row)))
                for u, row in enumerate(seen)
            ]
        )
        losses.append(step(*Tensor(triples, ms.int32).unbind(1)).asnumpy())
    users, items = net.spread()
    scores = ops.matmul(users, items.T)
    scores[Tensor(seen)] = -np.inf
    best, advice = scores.topk(2)
    return {
        "losses": np.array(losses),
        "best": best.asnumpy(),
        "advice": advice.asnumpy(),
        "table": net.table.asnumpy(),
    }
