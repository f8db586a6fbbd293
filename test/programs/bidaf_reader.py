"""BiDAF: a highway layer, attention in both directions, and the best answer span."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class Bidaf(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.highway = nn.Embedding(16, 4), nn.Dense(4, 8)
        self.encode = nn.GRU(4, 2, batch_first=True, bidirectional=True)
        self.similar, self.model = nn.Dense(12, 1, has_bias=False), nn.GRU(16, 4, batch_first=True)
        self.ends = nn.Dense(20, 2, has_bias=False)

    def read(self, ids):
        x = self.embed(ids)
        gate, change = self.highway(x).chunk(2, -1)
        return self.encode(gate.sigmoid() * ops.relu(change) + (1 - gate.sigmoid()) * x)[0]

    def construct(self, passage, question):
        c, q = self.read(passage), self.read(question)
        shape = (c.shape[0], c.shape[1], q.shape[1], 4)
        cs, qs = ops.broadcast_to(c[:, :, None], shape), ops.broadcast_to(q[:, None], shape)
        scores = self.similar(ops.cat([cs, qs, cs * qs], -1)).squeeze(-1)
        to_question = ops.bmm(ops.softmax(scores, -1), q)
        to_passage = ops.bmm(ops.softmax(scores.max(axis=2), -1).expand_dims(1), c)
        merged = ops.cat([c, to_question, c * to_question, c * to_passage], -1)
        return ops.unstack(self.ends(ops.cat([merged, self.model(merged)[0]], -1)), 2)


def run():
    rng = np.random.RandomState(813)
    net = fill(Bidaf(), rng).set_train()
    passage, question = (
        Tensor(rng.randint(0, 16, (3, 6)), ms.int32),
        Tensor(rng.randint(0, 16, (3, 3)), ms.int32),
    )
    starts, ends = Tensor([0, 2, 3], ms.int32), Tensor([1, 4, 3], ms.int32)

    def forward(passage, question):
        first, last = net(passage, question)
        return ops.cross_entropy(first, starts) + ops.cross_entropy(last, ends)

    optimizer, losses = nn.Adadelta(net.trainable_params(), 0.5, 0.95, 1e-4), []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(passage, question)
        optimizer(grads)
        losses.append(loss.asnumpy())
    first, last = (ops.softmax(logits) for logits in net(passage, question))
    spans = ops.triu(first.unsqueeze(2) * last.unsqueeze(1)).tril(2)
    return {
        "losses": np.array(losses),
        "spans": spans.asnumpy(),
        "best": spans.reshape(3, -1).amax(1).asnumpy(),
    }
