"""A graph convolutional network labels two joined rings from four known nodes."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class GraphConv(nn.Cell):
    def __init__(self, cin, cout, activation=None):
        super().__init__()
        self.fc = nn.Dense(cin, cout, has_bias=False)
        self.activation = nn.get_activation(activation)
        self.matmul = P.MatMul()

    def construct(self, adjacency, x):
        out = self.matmul(adjacency, self.fc(x))
        return self.activation(out) if self.activation is not None else out


class Gcn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = GraphConv(6, 8, "relu"), GraphConv(8, 2)

    def construct(self, adjacency, x):
        return self.second(adjacency, self.first(adjacency, x))


class MaskedLoss(nn.Cell):
    def __init__(self, net, label, mask):
        super().__init__(auto_prefix=False)
        self.net, self.label, self.mask = net, Tensor(label), Tensor(mask)
        self.decayed = net.trainable_params()[0]
        self.entropy, self.l2 = P.SoftmaxCrossEntropyWithLogits(), P.L2Loss()

    def construct(self, adjacency, x):
        loss = self.entropy(self.net(adjacency, x), self.label)[0]
        mask = F.cast(self.mask, ms.float32)
        return P.ReduceMean()(loss * mask / P.ReduceMean()(mask)) + 5e-3 * self.l2(self.decayed)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(15)
    edges = Tensor([(i, i // 6 * 6 + (i + 1) % 6) for i in range(12)] + [(0, 6), (2, 5)], ms.int32)
    links = ops.scatter_nd(edges, ops.ones(len(edges), ms.float32), (12, 12))
    links = links + links.T + ops.eye(12, dtype=ms.float32)
    scale = ops.diag(links.sum(axis=1).pow(-0.5))
    adjacency, x = scale @ links @ scale, Tensor(randn(rng, 12, 6))
    label = np.eye(2, dtype=np.float32)[np.arange(12) // 6]
    net = fill(Gcn(), rng)
    step = nn.TrainOneStepCell(
        MaskedLoss(net, label, np.arange(12) % 3 == 1),
        nn.Adam(net.trainable_params(), 0.03, eps=1e-4),
    )
    losses = [step(adjacency, x).asnumpy() for _ in range(6)]
    logits = net(adjacency, x)
    right = P.Equal()(P.Argmax(1)(logits), P.Argmax(1)(Tensor(label)))
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "right": right.asnumpy(),
        "adjacency": adjacency.asnumpy(),
    }
