"""SASRec: a causal Transformer encoder scores the next item against a sampled negative."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class SasRec(nn.Cell):
    def __init__(self):
        super().__init__()
        self.items, self.places = nn.Embedding(14, 8, padding_idx=0), nn.Embedding(5, 8)
        self.blocks = nn.CellList(
            [
                nn.TransformerEncoderLayer(8, 2, 12, dropout=0.0, batch_first=True, norm_first=True)
                for _ in range(2)
            ]
        )
        self.norm = nn.LayerNorm((8,), epsilon=1e-8)

    def construct(self, history):
        length = history.shape[1]
        x = self.items(history) * math.sqrt(8) + self.places(ops.arange(length))
        future = ops.tril(ops.ones((length, length))) == 0
        for block in self.blocks:
            x = block(x, src_mask=future, src_key_padding_mask=history == 0)
        return self.norm(x)


def run():
    rng = np.random.RandomState(36)
    net = fill(SasRec(), rng).set_train()
    visits = Tensor(rng.randint(1, 14, (3, 6)) * (np.arange(6) < [[6], [4], [5]]), ms.int32)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), 3e-3, beta2=0.98, eps=1e-3)

    def forward(history, following, negative):
        states, real = net(history), following != 0
        good = ops.masked_select((states * net.items(following)).sum(-1), real)
        bad = (states * net.items(negative)).sum(-1)[real]
        return ops.softplus(-good).mean() + ops.softplus(bad).mean()

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(
            visits[:, :-1], visits[:, 1:], Tensor(rng.randint(1, 14, (3, 5)), ms.int32)
        )
        optimizer(grads)
        losses.append(loss.asnumpy())
    scores = ops.mv(net.items.embedding_table[1:], net.set_train(False)(visits[:1, 1:])[0, -1])
    return {
        "losses": np.array(losses),
        "scores": scores.asnumpy(),
        "top": scores.argsort(descending=True)[:3].asnumpy(),
    }
