"""Continuous bag of words, from a vocabulary lookup to nearest neighbours."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.dataset import text

WORDS = "the cat sat by the door while the dog lay by the fire and the cat saw the dog by the door"


class Cbow(nn.Cell):
    def __init__(self, size):
        super().__init__()
        self.embed = nn.Embedding(size, 5, embedding_table="uniform")
        self.out = nn.Dense(5, size)
        self.log_softmax = nn.LogSoftmax(axis=1)

    def construct(self, context):
        return self.log_softmax(self.out(self.embed(context).mean(axis=1)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(30)
    words = WORDS.split()
    vocab = text.Vocab.from_list(
        sorted(set(words) - {"while"}), special_tokens=["<unk>"], special_first=True
    )

    def windows():
        for i in range(2, len(words) - 2):
            yield np.array(words[i - 2 : i] + words[i + 1 : i + 3]), np.array(words[i])

    data = ds.GeneratorDataset(windows, ["context", "word"], shuffle=False)
    for column in ("context", "word"):
        data = data.map(text.Lookup(vocab, unknown_token="<unk>"), input_columns=column)
    data = data.batch(6, drop_remainder=True).repeat(2)
    net = fill(Cbow(len(vocab.vocab())), rng)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.NLLLoss()), nn.SGD(net.trainable_params(), 0.5)
    )
    losses = [step(context, word).asnumpy() for context, word in data]
    unit = ops.L2Normalize(1)(net.embed.embedding_table)
    scores, nearest = ops.TopK(sorted=True)(ops.matmul(unit, unit[vocab.tokens_to_ids("cat")]), 3)
    return {
        "losses": np.array(losses),
        "scores": scores.asnumpy(),
        "nearest": np.array(vocab.ids_to_tokens(nearest.asnumpy().tolist())),
        "vectors": unit.asnumpy(),
    }
