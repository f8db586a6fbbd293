"""Skip-gram word vectors with negative sampling, from a vocabulary to nearest neighbours."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.common.initializer import Uniform

TEXT = "the fox saw the hen and the hen saw the barn so the fox left the barn hungry"


class SkipGram(nn.Cell):
    def __init__(self, vocab, dim):
        super().__init__()
        self.centres = nn.Embedding(vocab, dim, embedding_table=Uniform(0.5 / dim))
        self.contexts = nn.Embedding(vocab, dim, embedding_table="zeros")
        self.mul, self.sum = ops.Mul(), ops.ReduceSum(keep_dims=False)
        self.bmm, self.unsqueeze = ops.BatchMatMul(), ops.ExpandDims()
        self.log_sigmoid = nn.LogSigmoid()

    def construct(self, centre, context, negatives):
        vector = self.centres(centre)
        positive = self.log_sigmoid(self.sum(self.mul(vector, self.contexts(context)), 1))
        noise = self.bmm(self.contexts(negatives), self.unsqueeze(vector, 2)).squeeze(2)
        return -ops.reduce_mean(positive + self.sum(self.log_sigmoid(-noise), 1))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(108)
    words = sorted(set(TEXT.split()))
    corpus = Tensor([words.index(word) for word in TEXT.split()], ms.int32)
    counts = ops.unsorted_segment_sum(ops.ones_like(corpus).float(), corpus, len(words))
    noise = ops.pow(counts, 0.75)
    cumulative = ops.cumsum(noise / noise.sum(), 0)
    ids = corpus.asnumpy()
    pairs = [(ids[i], ids[j]) for i in range(len(ids)) for j in (i - 1, i + 1) if 0 <= j < len(ids)]
    draws = Tensor(rng.rand(len(pairs) * 3), ms.float32)
    negatives = ops.searchsorted(cumulative, draws, out_int32=True).reshape(-1, 3).asnumpy()

    def samples():
        for (centre, context), drawn in zip(pairs, negatives, strict=True):
            yield centre, context, drawn

    data = ds.GeneratorDataset(samples, ["centre", "context", "negatives"], shuffle=False)
    data = data.filter(lambda context, drawn: context != drawn[0], ["context", "negatives"])
    data = data.batch(8, drop_remainder=True)
    net = fill(SkipGram(len(words), 6), rng)
    optimizer = nn.Adagrad(net.trainable_params(), accum=0.1, learning_rate=0.3)
    history = ms.train.History()
    ms.Model(net, optimizer=optimizer).train(3, data, callbacks=history, dataset_sink_mode=False)
    table = net.centres.embedding_table.value()
    unit = table / ops.norm(table, dim=1, keepdim=True)
    similarity = ops.matmul(unit, unit.T) - 2 * ops.eye(len(words))
    closeness, neighbours = similarity.topk(2)
    query = unit[words.index("fox")] - unit[words.index("hen")] + unit[words.index("barn")]
    return {
        "losses": np.array(history.history["net_output"], np.float32),
        "negatives": negatives,
        "table": table.asnumpy(),
        "closeness": closeness.asnumpy(),
        "neighbours": neighbours.asnumpy(),
        "analogy": ops.argsort(unit @ query, descending=True).asnumpy(),
    }
