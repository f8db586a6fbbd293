"""xDeepFM's compressed interaction network, with a classic training wrapper."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, ParameterTuple, Tensor, context, nn, ops
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class XDeepFm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.linear = nn.EmbeddingLookup(20, 1, target="DEVICE", sparse=False)
        self.table = Parameter(ms.common.initializer.initializer("normal", [20, 4]), name="table")
        self.compress = nn.CellList([nn.Dense(9, 4), nn.Dense(6, 4)])
        self.deep = nn.SequentialCell(nn.Flatten(), nn.Dense(12, 5, activation="relu"))
        self.out, self.outer = nn.Dense(9, 1), P.BatchMatMul(transpose_b=True)

    def construct(self, ids):
        embedded = P.Gather()(self.table, ids, 0)
        first = embedded.transpose(0, 2, 1)
        hidden, pooled = first, [self.deep(embedded)]
        for layer in self.compress:
            products = self.outer(hidden[..., None], first[..., None])
            hidden, direct = ops.split(layer(products.reshape(ids.shape[0], 4, -1)), 2, -1)
            pooled.append(direct.sum(axis=1))
        return self.out(ops.concat(pooled, 1)) + self.linear(ids).sum(1)


class TrainStep(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network = network
        self.network.set_grad()
        self.weights = ParameterTuple(network.trainable_params())
        self.optimizer = nn.Adam(self.weights, 0.01, eps=1e-6, loss_scale=100.0)
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, ids, clicks):
        loss = self.network(ids, clicks)
        sens = F.fill(F.dtype(loss), F.shape(loss), 100.0)
        return F.depend(
            loss, self.optimizer(self.grad(self.network, self.weights)(ids, clicks, sens))
        )


def run():
    context.set_context(mode=context.GRAPH_MODE)
    rng = np.random.RandomState(718)
    net = fill(XDeepFm(), rng)
    step = TrainStep(nn.WithLossCell(net, nn.BCEWithLogitsLoss())).set_train()
    ids, clicks = (
        Tensor(rng.randint(0, 20, (10, 3)), ms.int32),
        Tensor(rng.rand(10, 1) > 0.5, ms.float32),
    )
    losses = [step(ids, clicks).asnumpy() for _ in range(3)]
    return {
        "losses": np.array(losses),
        "rates": ops.sigmoid(net(ids)).asnumpy(),
        "table": net.table.asnumpy(),
    }
