"""Neural collaborative filtering, with hit rate and NDCG as a custom metric."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import ParameterTuple, nn, ops
from mindspore.nn.layer.activation import get_activation
from mindspore.ops.primitive import constexpr
from mindspore.train import Metric, Model


@constexpr
def discounts(k):
    return ms.Tensor(np.log(2) / np.log(np.arange(k) + 2), ms.float32)


class NCF(nn.Cell):
    def __init__(self, num_users, num_items, factors):
        super().__init__()
        self.factors = factors
        self.user = nn.EmbeddingLookup(num_users, 2 * factors, target="DEVICE", sparse=False)
        self.item = nn.Embedding(num_items, 2 * factors, embedding_table="normal")
        self.mlp, self.act = nn.Dense(2 * factors, 6), get_activation("leakyrelu")
        self.logits_dense = nn.Dense(factors + 6, 1)

    def construct(self, users, items):
        user_mf, user_mlp = ops.split(self.user(users), self.factors, axis=-1)
        item_mf, item_mlp = ops.tensor_split(self.item(items), 2, axis=-1)
        deep = self.act(self.mlp(ops.concat((user_mlp, item_mlp), -1)))
        return self.logits_dense(ops.concat((ops.mul(user_mf, item_mf), deep), -1)).squeeze(-1)


class NetWithLoss(nn.Cell):
    def __init__(self, network):
        super().__init__(auto_prefix=False)
        self.network, self.weights = network, ParameterTuple(network.trainable_params())
        self.bce = nn.BCEWithLogitsLoss(reduction="mean", pos_weight=ms.Tensor([3.0]))

    def construct(self, users, items, labels):
        logits = self.network(users, items)
        pairwise = -ops.logsigmoid(logits[:, :1] - logits[:, 1:]).mean()
        penalty = ops.addn([ops.L2Loss()(weight) for weight in self.weights])
        return self.bce(logits, labels) + pairwise + 1e-3 * penalty


class PredictWithRank(nn.Cell):
    def __init__(self, network, k):
        super().__init__(auto_prefix=False)
        self.network, self.k = network, k

    def construct(self, users, items, labels):
        _, order = ops.sort(self.network(users, items), axis=1, descending=True)
        hits = ops.GatherD()(labels, 1, order[:, : self.k])
        return hits.amax(axis=1), ops.reduce_sum(hits * discounts(self.k), 1)


class RankingMetric(Metric):
    def __init__(self):
        super().__init__()
        self.clear()

    def clear(self):
        self.rows = []

    def update(self, *inputs):
        self.rows.append(np.stack([self._convert_data(value) for value in inputs], 1))

    def eval(self):
        return np.concatenate(self.rows).mean(0)


def run():
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    rng = np.random.RandomState(30)
    items = np.stack([rng.permutation(11)[:5] for _ in range(8)]).astype(np.int32)

    def rows():
        for user, row in enumerate(items):
            yield np.full(5, user, np.int32), row, np.eye(5, dtype=np.float32)[0]

    data = ds.GeneratorDataset(rows, column_names=["users", "items", "labels"], shuffle=False)
    data = data.batch(4)
    net = fill(NCF(8, 11, 4), rng)
    optimizer = nn.Adagrad(net.trainable_params(), accum=0.1, learning_rate=0.3)
    train_net = nn.TrainOneStepCell(NetWithLoss(net), optimizer)
    model = Model(
        train_net, eval_network=PredictWithRank(net, 3), metrics={"rank": RankingMetric()}
    )
    before = model.eval(data)["rank"]
    model.train(2, data, callbacks=ms.train.TimeMonitor(), dataset_sink_mode=True)
    table = net.parameters_dict()["item.embedding_table"]
    return {"before": before, "after": model.eval(data)["rank"], "items": table.data.asnumpy()}
