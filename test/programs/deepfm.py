"""DeepFM click prediction with dense tables, its own train and eval cells, and an AUC metric."""

import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import Parameter, ParameterTuple, context, nn
from mindspore.common import dtype as mstype
from mindspore.common.initializer import Normal, initializer
from mindspore.nn.optim import Adam
from mindspore.ops import composite as C
from mindspore.ops import functional as F
from mindspore.ops import operations as P
from mindspore.train.metrics import Metric, auc
from mindspore.train.model import Model

FIELDS, FEATURES, WIDTH = 3, 15, 4


class DeepFM(nn.Cell):
    def __init__(self):
        super().__init__()
        self.linear = Parameter(initializer(Normal(), [FEATURES, 1], mstype.float32), name="w")
        self.table = Parameter(initializer("uniform", [FEATURES, WIDTH]), name="v")
        self.deep = nn.SequentialCell([nn.Dense(FIELDS * WIDTH, 8, activation=nn.Tanh())])
        self.top = nn.Dense(8, 1, weight_init="normal", bias_init="zeros")
        self.gather, self.mul, self.square = P.Gather(), P.Mul(), P.Square()
        self.sum, self.reshape = P.ReduceSum(keep_dims=False), P.Reshape()

    def construct(self, ids, values):
        mask = self.reshape(values, (-1, FIELDS, 1))
        first = self.sum(self.mul(self.gather(self.linear, ids, 0), mask), 1)
        vectors = self.mul(self.gather(self.table, ids, 0), mask)
        pairs = self.square(self.sum(vectors, 1)) - self.sum(self.square(vectors), 1)
        second = self.reshape(0.5 * self.sum(pairs, 1), (-1, 1))
        deep = self.top(self.deep(P.Flatten()(vectors)))
        return P.AddN()([first, second, deep]), self.table


class NetWithLoss(nn.Cell):
    def __init__(self, network, l2=1e-2):
        super().__init__(auto_prefix=False)
        self.network, self.l2 = network, l2
        self.loss = P.SigmoidCrossEntropyWithLogits()

    def construct(self, ids, values, label):
        logits, table = self.network(ids, values)
        return P.ReduceMean()(self.loss(logits, label)) + self.l2 * P.L2Loss()(table)


class TrainStep(nn.Cell):
    def __init__(self, network, sens=1000.0):
        super().__init__(auto_prefix=False)
        self.network = network
        self.network.set_train()
        self.weights = ParameterTuple(network.trainable_params())
        self.optimizer = Adam(self.weights, learning_rate=0.02, eps=1e-4, loss_scale=sens)
        self.grad = C.GradOperation(get_by_list=True, sens_param=True)
        self.sens = sens

    def construct(self, *batch):
        loss = self.network(*batch)
        sens = F.fill(F.dtype(loss), F.shape(loss), self.sens)
        self.optimizer(self.grad(self.network, self.weights)(*batch, sens))
        return loss


class Predict(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network, self.sigmoid = network, P.Sigmoid()

    def construct(self, ids, values, label):
        logits, _ = self.network(ids, values)
        return logits, self.sigmoid(logits), label


class AUC(Metric):
    def clear(self):
        self.rows = []

    def update(self, *inputs):
        self.rows.append(np.hstack([inputs[1].asnumpy(), inputs[2].asnumpy()]))

    def eval(self):
        chance, label = np.vstack(self.rows).T
        clicked = label[np.argsort(-chance)]
        return auc(np.cumsum(1 - clicked) / (1 - label).sum(), np.cumsum(clicked) / label.sum())


def run():
    context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
    rng = np.random.RandomState(15)
    ids = rng.randint(0, FEATURES, (16, FIELDS)).astype(np.int32)
    values, labels = rng.rand(16, FIELDS), rng.randint(0, 2, (16, 1))
    rows = (ids, values.astype(np.float32), labels.astype(np.float32))
    data = ds.NumpySlicesDataset(rows, ["ids", "values", "label"], shuffle=False).batch(8).repeat(2)
    net, metric = fill(DeepFM(), rng), AUC()
    model = Model(TrainStep(NetWithLoss(net)), eval_network=Predict(net), metrics={"auc": metric})
    model.train(1, data, dataset_sink_mode=True)
    return {
        "auc": np.array(model.eval(data.take(2))["auc"], np.float64),
        "predictions": np.vstack(metric.rows),
        "table": net.table.data.asnumpy(),
    }
