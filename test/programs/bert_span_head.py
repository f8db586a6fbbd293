"""A small BERT that points at the start and end of an answer, in graph mode."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops
from mindspore.ops import operations as P


class SpanBert(nn.Cell):
    def __init__(self):
        super().__init__()
        self.words, self.segments = nn.Embedding(20, 8), nn.Embedding(2, 8, use_one_hot=True)
        self.positions = Parameter(ops.zeros((10, 8)), name="positions")
        self.norm1, self.norm2 = nn.LayerNorm((8,)), nn.LayerNorm((8,))
        self.qkv = nn.Dense(8, 24, has_bias=False)
        self.ffn = nn.SequentialCell(nn.Dense(8, 16, activation="gelu"), nn.Dense(16, 8))
        self.span = nn.Dense(8, 2, has_bias=False)
        self.scores, self.mix = P.BatchMatMul(transpose_b=True), P.BatchMatMul()
        self.slice, self.transpose, self.reshape = P.StridedSlice(), P.Transpose(), P.Reshape()

    def construct(self, ids, segments, mask):
        batch, length = ids.shape
        x = self.norm1(
            self.words(ids)
            + self.segments(segments)
            + self.slice(self.positions, (0, 0), (length, 8), (1, 1))
        )
        q, k, v = P.Unstack(0)(
            self.transpose(self.reshape(self.qkv(x), (batch, length, 3, 2, 4)), (2, 0, 3, 1, 4))
        )
        bias = (1.0 - P.Cast()(mask, ms.float32)) * -10000.0
        weights = P.Softmax()(self.scores(q, k) / 2 + self.reshape(bias, (batch, 1, 1, length)))
        x = self.norm2(
            x + self.reshape(self.transpose(self.mix(weights, v), (0, 2, 1, 3)), x.shape)
        )
        logits = self.span(x + self.ffn(x)) + P.ExpandDims()(bias, -1)
        return P.LogSoftmax(-1)(logits[:, :, 0]), P.LogSoftmax(-1)(logits[:, :, 1])


class SpanLoss(nn.Cell):
    def __init__(self, net):
        super().__init__()
        self.net, self.nll = net, nn.NLLLoss()

    def construct(self, ids, segments, mask, start, end):
        first, last = self.net(ids, segments, mask)
        return (self.nll(first, start) + self.nll(last, end)) / 2


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(11)
    net = fill(SpanBert(), rng)
    schedule = nn.PolynomialDecayLR(0.01, 0.001, 4, 1.0)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), schedule, eps=1e-3, weight_decay=0.01)
    step = nn.TrainOneStepCell(SpanLoss(net), optimizer).set_train()
    place = np.tile(np.arange(7), (3, 1))
    batch = [
        Tensor(np.array(a, np.int32))
        for a in (
            rng.randint(0, 20, (3, 7)),
            place > 1,
            place < [[7], [5], [6]],
            [2, 3, 4],
            [5, 4, 4],
        )
    ]
    losses = [step(*batch).asnumpy() for _ in range(3)]
    first, last = net.set_train(False)(*batch[:3])
    best, where = ops.topk(
        ops.triu(first.exp()[:, :, None] * last.exp()[:, None]).reshape(3, -1), 2
    )
    return {
        "losses": np.array(losses),
        "best": best.asnumpy(),
        "starts": (where // 7).asnumpy(),
        "ends": (where % 7).asnumpy(),
    }
