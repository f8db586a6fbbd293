"""A graph isomorphism network over a batch of edge lists, read out at every depth."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops
from mindspore.ops import operations as P


class GinConv(nn.Cell):
    def __init__(self, cin):
        super().__init__()
        self.eps = Parameter(Tensor([0.0], ms.float32), name="eps")
        self.mlp = nn.SequentialCell(
            nn.Dense(cin, 6, has_bias=False),
            nn.BatchNorm1d(6),
            nn.ReLU(),
            nn.Dense(6, 5),
            nn.Softsign(),
        )
        self.gather, self.total = P.Gather(), P.UnsortedSegmentSum()

    def construct(self, x, edges):
        return self.mlp(
            (1 + self.eps) * x + self.total(self.gather(x, edges[0], 0), edges[1], x.shape[0])
        )


class Gin(nn.Cell):
    def __init__(self):
        super().__init__()
        self.convs = nn.CellList([GinConv(3), GinConv(5)])
        self.readouts = nn.CellList([nn.Dense(5, 2), nn.Dense(5, 2)])

    def construct(self, x, edges, graph):
        score = 0
        for i, conv in enumerate(self.convs):
            x = conv(x, edges)
            score += self.readouts[i](ops.unsorted_segment_sum(x, graph, 4))
        return ops.log_softmax(score, -1)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(717)
    graph = np.repeat(np.arange(4), [4, 5, 3, 4])
    pairs = []
    for g in range(4):
        nodes = np.flatnonzero(graph == g)
        pairs += [(a, nodes[0] if g % 2 else a - 1) for a in nodes[1:]]
    edges = Tensor(np.array(pairs + [pair[::-1] for pair in pairs]).T, ms.int32)
    inputs, labels = (
        (Tensor(randn(rng, 16, 3)), edges, Tensor(graph, ms.int32)),
        Tensor([0, 1, 0, 1], ms.int32),
    )
    net, criterion = fill(Gin(), rng).set_train(), nn.NLLLoss()
    optimizer = nn.Adam(net.trainable_params(), 0.01, eps=1e-4)

    def forward(x, edges, graph, labels):
        return criterion(net(x, edges, graph), labels)

    grad_fn, losses = ops.value_and_grad(forward, None, optimizer.parameters), []
    for _ in range(3):
        loss, grads = grad_fn(*inputs, labels)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "scores": net.set_train(False)(*inputs).asnumpy(),
        "eps": net.convs[0].eps.asnumpy(),
    }
