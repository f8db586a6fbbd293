"""A RoBERTa-style masked language model: fresh masks each step, and tied output weights."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


class Roberta(nn.Cell):
    def __init__(self, vocab=14, width=8):
        super().__init__()
        self.words, self.positions = nn.Embedding(vocab, width), nn.Embedding(9, width)
        self.norm = nn.LayerNorm([width], epsilon=1e-5)
        self.layer = nn.TransformerEncoderLayer(width, 2, 12, 0.0, "gelu", batch_first=True)
        self.head = nn.SequentialCell(
            nn.Dense(width, width), nn.GELU(approximate=False), nn.LayerNorm((width,))
        )
        self.bias = Parameter(ops.zeros(vocab), name="bias")

    def construct(self, ids):
        real = ids.ne(1).int()
        x = self.norm(self.words(ids) + self.positions(ops.cumsum(real, 1) * real + 1))
        x = self.layer(x, src_key_padding_mask=ids == 1)
        return ops.matmul(self.head(x), self.words.embedding_table.T) + self.bias


def run():
    rng = np.random.RandomState(713)
    net = fill(Roberta(), rng).set_train()
    ids = rng.randint(3, 14, (4, 7)).astype(np.int32)
    ids[1, 5:], ids[3, 4:] = 1, 1
    ids = Tensor(ids)
    groups = [
        {"params": [p for p in net.trainable_params() if p.ndim > 1], "weight_decay": 0.01},
        {"params": [p for p in net.trainable_params() if p.ndim == 1]},
    ]
    optimizer = nn.AdamWeightDecay(
        groups, nn.polynomial_decay_lr(0.01, 0.001, 3, 1, 3, 1.0), beta2=0.98, eps=1e-4
    )

    def forward(chosen):
        logits = net(ids.masked_fill(chosen, 2))
        return ops.cross_entropy(
            logits.flatten(start_dim=0, end_dim=1), ids.masked_fill(~chosen, -100).view(-1)
        )

    grad_fn, losses = ms.value_and_grad(forward, None, optimizer.parameters), []
    for _ in range(3):
        loss, grads = grad_fn(ops.logical_and(Tensor(rng.rand(4, 7) < 0.35), ids != 1))
        optimizer(ops.clip_by_global_norm(grads, 1.0))
        losses.append(loss.asnumpy())
    return {"losses": np.array(losses), "logits": net.set_train(False)(ids).asnumpy()}
