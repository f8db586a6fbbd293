"""DSSM: two towers over hashed trigrams, a softmax of cosines, and top-k retrieval."""

import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.ops import operations as P


class Dssm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.query = nn.SequentialCell(
            nn.Dense(16, 10, activation="tanh"), nn.Dense(10, 6, activation="tanh")
        )
        self.document = nn.SequentialCell(
            nn.Dense(16, 10, activation="tanh"), nn.Dense(10, 6, activation="tanh")
        )

    def construct(self, queries, documents):
        q, d = self.query(queries), self.document(documents)
        candidates = ops.stack([d, ops.concat((d[1:], d[:1])), ops.concat((d[2:], d[:2]))], axis=1)
        cosines = ops.cosine_similarity(q.expand_dims(1).tile((1, 3, 1)), candidates, dim=-1)
        return -ops.log(ops.softmax(5 * cosines)[:, 0]).mean()


def bag(ids):
    return np.bincount(ids, minlength=16).astype(np.float32)


def run():
    rng = np.random.RandomState(714)
    net, grams = fill(Dssm(), rng), rng.randint(0, 16, (6, 7))
    data = ds.NumpySlicesDataset({"query": grams[:, :4], "document": grams}, shuffle=False)
    data = (
        data.map(bag, "query", num_parallel_workers=1)
        .map(bag, "document", num_parallel_workers=1)
        .batch(6)
    )
    step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params(), 0.01, eps=1e-5)).set_train()
    losses = []
    for queries, documents in data.repeat(4).create_tuple_iterator(num_epochs=1):
        losses.append(step(queries, documents).asnumpy())
    unit = P.L2Normalize(axis=1)
    scores, found = P.MatMul(transpose_b=True)(
        unit(net.query(queries)), unit(net.document(documents))
    ).topk(2)
    recall = (found == ops.arange(6).reshape(6, 1)).any(axis=1)
    return {
        "losses": np.array(losses),
        "scores": scores.asnumpy(),
        "found": found.asnumpy(),
        "recall": recall.asnumpy(),
    }
