"""ALBERT for answer spans: factorised embeddings and one layer applied three times."""

import math
from dataclasses import dataclass

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, mint, nn, ops
from mindspore.experimental import optim


@dataclass
class Config:
    vocab: int = 17
    embedding: int = 4
    hidden: int = 8
    heads: int = 2
    depth: int = 3
    activation: str = "fast_gelu"


class Layer(nn.Cell):
    def __init__(self, config):
        super().__init__()
        self.heads, self.size = config.heads, config.hidden // config.heads
        self.qkv = nn.Dense(config.hidden, 3 * config.hidden, has_bias=False)
        self.dense = nn.Dense(config.hidden, config.hidden)
        self.up, self.down = nn.Dense(config.hidden, 12), nn.Dense(12, config.hidden)
        self.activation = nn.get_activation(config.activation)
        self.norms = nn.CellList([nn.LayerNorm([config.hidden], epsilon=1e-12) for _ in range(2)])

    def split_heads(self, x):
        return x.view((*x.shape[:-1], self.heads, self.size)).permute(0, 2, 1, 3)

    def construct(self, x, bias=None):
        query, key, value = map(self.split_heads, self.qkv(x).chunk(3, -1))
        scores = mint.matmul(query, key.swapaxes(-1, -2)) / math.sqrt(self.size)
        if bias is not None:
            scores += bias
        weights = ops.dropout(ops.softmax(scores), p=0.0, training=self.training)
        context = (weights @ value).permute(0, 2, 1, 3).reshape(*x.shape)
        x = self.norms[0](x + self.dense(context))
        return self.norms[1](x + self.down(self.activation(self.up(x)))), weights


class Albert(nn.Cell):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.embeddings = nn.CellDict(
            {
                "word": nn.Embedding(config.vocab, config.embedding),
                "position": nn.Embedding(10, config.embedding),
            }
        )
        self.project = nn.Dense(config.embedding, config.hidden)
        self.layer = Layer(config)
        self.spans = nn.Dense(config.hidden, 2, has_bias=False)

    def construct(self, input_ids, attention_mask, starts=None, ends=None):
        positions = ops.arange(input_ids.shape[1]).unsqueeze(0).expand_as(input_ids)
        x = self.embeddings["word"](input_ids) + self.embeddings["position"](positions)
        x = self.project(x)
        bias = (1.0 - attention_mask[:, None, None, :].to(x.dtype)) * np.finfo(np.float32).min
        attentions = []
        for _ in range(self.config.depth):
            x, weights = self.layer(x, bias=bias)
            attentions.append(weights)
        start, end = (part.squeeze(-1) for part in self.spans(x).split(1, -1))
        if starts is None:
            return start, end, ops.stack(attentions)
        return (ops.cross_entropy(start, starts) + ops.cross_entropy(end, ends)) / 2


def run():
    rng = np.random.RandomState(110)
    net = fill(Albert(Config()), rng)
    ids = Tensor(rng.randint(1, 17, (3, 6)) * np.tri(3, 6, 3, dtype=int))
    starts, ends = Tensor([1, 0, 3], ms.int32), Tensor([2, 3, 5], ms.int32)
    optimizer = optim.AdamW(net.trainable_params(), lr=0.02, eps=1e-3, weight_decay=0.01)
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, lambda n: min((n + 1) / 2, 1 - n / 8))

    def forward():
        return net(input_ids=ids, attention_mask=ids.ne(0), starts=starts, ends=ends)

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)
    losses, rates = [], []
    for _ in range(4):
        loss, grads = grad_fn()
        optimizer(grads)
        scheduler.step()
        losses.append(loss.item())
        rates.append(float(scheduler.get_last_lr()[0]))
    start, end, attentions = net(ids, ids.ne(0))
    spans = ops.triu(start.softmax(-1)[:, :, None] * end.softmax(-1)[:, None, :])
    return {
        "losses": np.array(losses),
        "rates": np.array(rates),
        "spans": spans.asnumpy(),
        "attentions": attentions[:, 0].asnumpy(),
        "parameters": np.array([name for name, _ in net.parameters_and_names()]),
    }
