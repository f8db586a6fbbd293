"""A small GPT: a few training steps, then top-k decoding with a cache of keys and values."""

import math
from dataclasses import dataclass

import mindspore
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import Normal, initializer


@dataclass
class GPTConfig:
    vocab_size: int = 17
    n_positions: int = 12
    n_embd: int = 8
    n_head: int = 2


class Conv1D(nn.Cell):
    def __init__(self, nf, nx):
        super().__init__()
        self.nf = nf
        self.weight = Parameter(initializer(Normal(0.02), (nx, nf), mindspore.float32), "weight")
        self.bias = Parameter(ops.zeros(nf), name="bias")

    def construct(self, x):
        out = ops.addmm(self.bias, x.view(-1, x.shape[-1]), self.weight)
        return out.view((*x.shape[:-1], self.nf))


class Block(nn.Cell):
    def __init__(self, config):
        super().__init__()
        n, self.width, self.heads = config.n_positions, config.n_embd, config.n_head
        self.causal = ops.tril(ops.ones((n, n), mindspore.int32)).view(1, 1, n, n).bool()
        self.ln = nn.LayerNorm((self.width,), epsilon=1e-5)
        self.c_attn, self.c_fc = Conv1D(3 * self.width, self.width), Conv1D(self.width, self.width)

    def construct(self, hidden, layer_past=None):
        parts = self.c_attn(self.ln(hidden)).split(self.width, axis=2)
        query, key, value = (t.view(*t.shape[:2], self.heads, -1).swapaxes(1, 2) for t in parts)
        if layer_past is not None:
            key = ops.cat((layer_past[0], key), axis=-2)
            value = ops.cat((layer_past[1], value), axis=-2)
        weights = ops.matmul(query, key.swapaxes(-1, -2)) / math.sqrt(value.shape[-1])
        q_len, k_len = query.shape[-2], key.shape[-2]
        lowest = ops.full((), float(np.finfo(mindspore.dtype_to_nptype(weights.dtype)).min))
        weights = ops.where(self.causal[:, :, k_len - q_len : k_len, :k_len], weights, lowest)
        out = ops.softmax(weights, axis=-1).astype(value.dtype) @ value
        out = out.permute(0, 2, 1, 3).contiguous().view(hidden.shape)
        return hidden + ops.gelu(self.c_fc(out), approximate="tanh"), (key, value)


class GPT(nn.Cell):
    def __init__(self, config):
        super().__init__()
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.CellList([Block(config) for _ in range(2)])
        self.lm_head = nn.Dense(config.n_embd, config.vocab_size, has_bias=False)
        self.lm_head.weight = self.wte.embedding_table

    def construct(self, input_ids, past=None):
        start = past[0][0].shape[-2] if past else 0
        positions = ops.arange(start, start + input_ids.shape[-1], dtype=mindspore.int64)
        hidden, presents = self.wte(input_ids) + self.wpe(positions.unsqueeze(0)), ()
        for block, layer_past in zip(self.h, past or [None] * len(self.h), strict=True):
            hidden, present = block(hidden, layer_past=layer_past)
            presents += (present,)
        return {"logits": self.lm_head(hidden), "past": presents}


def run():
    rng = np.random.RandomState(26)
    model, tokens = fill(GPT(GPTConfig()), rng), Tensor(rng.randint(1, 17, (2, 7)))
    labels = tokens.masked_fill(tokens.eq(tokens[0, 3]), -100).to(mindspore.int32)
    optimizer = nn.Adam(model.trainable_params(), 0.01, eps=1e-3, use_amsgrad=True)

    def forward_fn():
        logits = model(tokens)["logits"][..., :-1, :]
        return ops.cross_entropy(logits.reshape(-1, 17), labels[..., 1:].reshape(-1))

    losses = []
    for _ in range(3):
        loss, grads = mindspore.value_and_grad(forward_fn, None, optimizer.parameters)()
        optimizer(ops.clip_by_norm(grads, max_norm=1.0))
        losses.append(loss.item())
    ids, fresh, past = tokens[:, :3], tokens[:, :3], None
    for _ in range(4):
        with mindspore._no_grad():
            outputs = model(fresh, past)
        scores, past = outputs["logits"][:, -1, :] / 0.8, outputs["past"]
        scores = ops.tensor_scatter_elements(
            scores, ids, ops.gather_elements(scores, 1, ids) - 1, 1
        )
        scores = scores.masked_fill(scores < ops.topk(scores, 4)[0][..., -1, None], -float("inf"))
        cdf = ops.softmax(scores).cumsum(axis=-1)
        fresh = (cdf < Tensor(rng.rand(2, 1), mindspore.float32)).sum(-1, keepdims=True).long()
        ids = ops.cat([ids, fresh], axis=-1)
    return {"losses": np.array(losses), "ids": ids.numpy(), "cdf": cdf.numpy()}
