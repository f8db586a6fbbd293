"""Wide&Deep with sparse embedding gradients: FTRL on the wide table, LazyAdam on the rest.

Ids repeat within a batch, some rows are used in the first step only, and the last two rows never.
"""

import mindspore as ms
import numpy as np
from mindspore import ParameterTuple, Tensor, nn
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P

VOCAB, FIELDS, DIM = 12, 3, 4


def fill(net, rng, scale):
    """Overwrite every trainable parameter with seeded values, in name order."""
    for p in sorted(net.trainable_params(), key=lambda p: p.name):
        centre = 1.0 if p.name.endswith("gamma") else 0.0
        p.set_data(Tensor((centre + scale * rng.randn(*p.shape)).astype(np.float32)))


class WideDeep(nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide = nn.EmbeddingLookup(VOCAB, 1, sparse=True)
        self.deep = nn.EmbeddingLookup(VOCAB, DIM, sparse=True)
        self.hidden, self.head = nn.Dense(FIELDS * DIM, 8, activation="relu"), nn.Dense(8, 1)
        self.sum, self.mean, self.reshape = P.ReduceSum(), P.ReduceMean(), P.Reshape()
        self.loss = P.SigmoidCrossEntropyWithLogits()

    def construct(self, ids, values, clicks):
        values = P.ExpandDims()(values, 2)
        wide = self.sum(self.wide(ids) * values, 1)
        deep = self.head(self.hidden(self.reshape(self.deep(ids) * values, (-1, FIELDS * DIM))))
        return self.mean(self.loss(wide + deep, clicks))


class TrainStep(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network = network
        params = network.trainable_params()
        self.wide_weights = ParameterTuple([p for p in params if p.name.startswith("wide")])
        self.deep_weights = ParameterTuple([p for p in params if not p.name.startswith("wide")])
        self.ftrl = nn.FTRL(
            self.wide_weights, initial_accum=0.1, learning_rate=0.1, l1=0.01, l2=0.02
        )
        self.adam = nn.LazyAdam(self.deep_weights, learning_rate=0.02, eps=1e-5)
        self.ftrl.target = self.adam.target = (
            "CPU"  # fused sparse updates: repeated ids are summed first
        )
        self.grad = C.GradOperation(get_by_list=True)

    def construct(self, ids, values, clicks):
        loss = self.network(ids, values, clicks)
        wide_grads = self.grad(self.network, self.wide_weights)(ids, values, clicks)
        deep_grads = self.grad(self.network, self.deep_weights)(ids, values, clicks)
        loss = F.depend(loss, self.ftrl(wide_grads))
        return F.depend(loss, self.adam(deep_grads))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(7)
    net = WideDeep()
    fill(net, rng, 0.4)
    step = TrainStep(net).set_train()
    wide, deep = (
        [net.wide.embedding_table.asnumpy().copy()],
        [net.deep.embedding_table.asnumpy().copy()],
    )
    losses = []
    for top in (10, 6, 6, 6):
        ids = rng.randint(0, top, (6, FIELDS)).astype(np.int32)
        values = rng.uniform(0.5, 1.5, (6, FIELDS)).astype(np.float32)
        clicks = rng.randint(0, 2, (6, 1)).astype(np.float32)
        losses.append(step(Tensor(ids), Tensor(values), Tensor(clicks)).asnumpy().copy())
        wide.append(net.wide.embedding_table.asnumpy().copy())
        deep.append(net.deep.embedding_table.asnumpy().copy())
    out = {
        "losses": np.stack(losses),
        "wide_history": np.stack(wide),
        "deep_history": np.stack(deep),
    }
    out.update({"param." + p.name: p.asnumpy() for p in net.get_parameters()})
    return out
