"""A graph attention network with dense heads first and an edge-list layer after them."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import initializer
from mindspore.ops import operations as P


class DenseHead(nn.Cell):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.transform = nn.Dense(inputs, outputs, has_bias=False)
        self.source, self.target = nn.Dense(outputs, 1), nn.Dense(outputs, 1, has_bias=False)
        self.bias = Parameter(initializer("zeros", outputs), name="bias")
        self.leaky, self.softmax, self.elu = nn.LeakyReLU(), nn.Softmax(), nn.ELU()
        self.matmul, self.bias_add = P.MatMul(), P.BiasAdd()

    def construct(self, x, barrier):
        x = self.transform(x)
        weights = self.softmax(self.leaky(self.source(x) + self.target(x).T) + barrier)
        return self.elu(self.bias_add(self.matmul(weights, x), self.bias))


class EdgeAttention(nn.Cell):
    def __init__(self, inputs, heads, outputs):
        super().__init__()
        self.heads, self.outputs = heads, outputs
        self.weight = Parameter(initializer("xavier_uniform", (inputs, heads * outputs)))
        self.attention = Parameter(initializer("xavier_uniform", (1, heads, 2 * outputs)))
        self.segment_sum = P.UnsortedSegmentSum()

    def construct(self, x, edges):
        nodes = x.shape[0]
        source, target = edges[0], edges[1]
        x = ops.matmul(x, self.weight).view(nodes, self.heads, self.outputs)
        messages = ops.gather(x, source, 0)
        pairs = ops.concat([messages, ops.index_select(x, 0, target)], -1)
        scores = ops.leaky_relu((pairs * self.attention).sum(-1), alpha=0.2)
        scores = ops.exp(scores - ops.stop_gradient(scores.max()))
        weights = scores / self.segment_sum(scores, target, nodes)[target]
        return self.segment_sum(messages * weights[..., None], target, nodes).mean(1), weights


class Gat(nn.Cell):
    def __init__(self, features, classes):
        super().__init__()
        self.heads = nn.CellList([DenseHead(features, 3) for _ in range(2)])
        self.output = EdgeAttention(6, 2, classes)

    def construct(self, x, adjacency, edges):
        barrier = -1e9 * (1.0 - adjacency)
        return self.output(P.Concat(-1)([head(x, barrier) for head in self.heads]), edges)


class MaskedLoss(nn.Cell):
    def __init__(self, net, labels, mask):
        super().__init__(auto_prefix=False)
        self.net, self.labels, self.mask = net, Tensor(labels, ms.float32), Tensor(mask)
        self.entropy, self.l2 = P.SoftmaxCrossEntropyWithLogits(), P.L2Loss()
        self.params = [p for p in net.trainable_params() if "bias" not in p.name]

    def construct(self, *graph):
        mask = self.mask.astype(ms.float32)
        loss = ops.mean(self.entropy(self.net(*graph)[0], self.labels)[0] * mask / mask.mean())
        for param in self.params:
            loss += 5e-3 * self.l2(param)
        return loss


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(113)
    links = rng.rand(9, 9) < 0.2
    adjacency = Tensor(links | links.T | np.eye(9, dtype=bool)).astype(ms.float32)
    graph = Tensor(randn(rng, 9, 5)), adjacency, ops.nonzero(adjacency).T
    net = fill(Gat(5, 3), rng)
    loss = MaskedLoss(net, np.eye(3)[rng.randint(0, 3, 9)], np.arange(9) < 6)
    step = nn.TrainOneStepCell(loss, nn.Adam(net.trainable_params(), 0.02, eps=1e-4))
    losses = [step(*graph).asnumpy() for _ in range(5)]
    logits, weights = net(*graph)
    return {
        "losses": np.array(losses),
        "edges": graph[2].asnumpy(),
        "logits": logits.asnumpy(),
        "weights": weights.asnumpy(),
    }
