"""GraphSAGE with mean and pooling aggregators, trained on node labels and on links."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import XavierUniform, initializer

NODES = 12


class MeanAggregator(nn.Cell):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = Parameter(initializer(XavierUniform(), (2 * inputs, outputs), ms.float32))
        self.bias = Parameter(initializer("zeros", [outputs]))
        self.gather, self.scatter_add = ops.Gather(), ops.TensorScatterAdd()
        self.concat, self.matmul, self.bias_add = ops.Concat(1), ops.MatMul(), ops.BiasAdd()

    def construct(self, x, edges):
        source, target = edges[0], edges[1]
        total = self.scatter_add(
            ops.zeros_like(x), target.reshape(-1, 1), self.gather(x, source, 0)
        )
        degree = ops.UnsortedSegmentSum()(ops.ones(target.shape, x.dtype), target, x.shape[0])
        mean = total / ops.maximum(degree, 1.0)[:, None]
        return self.bias_add(self.matmul(self.concat((x, mean)), self.weight), self.bias)


class PoolAggregator(nn.Cell):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.pool = nn.Dense(inputs, inputs, activation=nn.Tanh())
        self.own, self.other = nn.Dense(inputs, outputs), nn.Dense(inputs, outputs, has_bias=False)
        self.reduce_max = ops.ReduceMax()

    def construct(self, x, neighbours):
        return self.own(x) + self.other(self.reduce_max(self.pool(x[neighbours]), 1))


class GraphSage(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = MeanAggregator(5, 6), PoolAggregator(6, 6)
        self.normalize = ops.L2Normalize(axis=-1, epsilon=1e-12)
        self.classify = nn.Dense(6, 3)

    def construct(self, x, edges, neighbours):
        hidden = self.normalize(self.second(ops.elu(self.first(x, edges)), neighbours))
        return self.classify(hidden), hidden


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(113)
    links = np.triu(rng.rand(NODES, NODES) < 0.2, 1) | np.roll(np.eye(NODES, dtype=bool), 1, 1)
    links |= links.T
    edges = ops.nonzero(Tensor(links)).T.astype(ms.int32)
    sampled = Tensor(np.array([rng.choice(np.flatnonzero(row), 2, replace=False) for row in links]))
    x, labels = Tensor(randn(rng, NODES, 5)), Tensor(rng.randint(0, 3, NODES), ms.int32)
    strangers = Tensor(rng.randint(0, NODES, edges.shape[1]), ms.int32)
    train_mask = ops.arange(NODES) % 3 != 0
    train_nodes = ops.masked_select(ops.arange(NODES), train_mask)
    net = fill(GraphSage(), rng)
    optimizer = nn.Adam(net.trainable_params(), 0.01, weight_decay=5e-4, eps=1e-5)
    nll = nn.NLLLoss()

    def forward_fn():
        logits, hidden = net(x, edges, sampled)
        supervised = nll(ops.log_softmax(logits, 1)[train_nodes], labels[train_nodes])
        near = (hidden[edges[0]] * hidden[edges[1]]).sum(axis=1)
        far = (hidden[edges[0]] * hidden.take(strangers, axis=0)).sum(axis=1)
        return supervised + 0.5 * ops.softplus(far - near).mean()

    grad_fn = ms.value_and_grad(forward_fn, None, optimizer.parameters)

    @ms.jit
    def train_step():
        loss, grads = grad_fn()
        optimizer(grads)
        return loss

    losses = [train_step().asnumpy() for _ in range(5)]
    logits, hidden = net(x, edges, sampled)
    correct = logits[~train_mask].argmax(1) == labels[~train_mask]
    return {
        "losses": np.array(losses),
        "edges": edges.asnumpy(),
        "hidden": hidden.asnumpy(),
        "accuracy": correct.astype(ms.float32).mean().asnumpy(),
    }
