"""A T5 encoder and decoder with bucketed relative positions, gated feed-forward and tied output."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops

WIDTH, HEADS, BUCKETS = 8, 2, 8


def bucket(relative, bidirectional, max_distance=11):
    count, result = BUCKETS, 0
    if bidirectional:
        count //= 2
        result += (relative > 0).astype(ms.int64) * count
        relative = ops.abs(relative)
    else:
        relative = -ops.minimum(relative, ops.zeros_like(relative))
    exact = count // 2
    ratio = ops.log(relative.float().clamp(min=exact) / exact) / math.log(max_distance / exact)
    far = exact + (ratio * (count - exact)).long()
    far = ops.minimum(far, ops.full_like(far, count - 1))
    return result + ops.where(relative < exact, relative, far)


class RMSNorm(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gamma = Parameter(ops.ones(WIDTH, ms.float32))

    def construct(self, x):
        variance = x.to(ms.float32).pow(2).mean(-1, keep_dims=True)
        return self.gamma * x * ops.rsqrt(variance + 1e-6)


class Attention(nn.Cell):
    def __init__(self, relative=True, causal=False):
        super().__init__()
        self.causal, self.norm = causal, RMSNorm()
        for name in "qkvo":
            setattr(self, name, nn.Dense(WIDTH, WIDTH, has_bias=False))
        self.table = nn.Embedding(BUCKETS, HEADS) if relative else None

    @staticmethod
    def heads(x):
        return x.view(x.shape[0], -1, HEADS, WIDTH // HEADS).swapaxes(1, 2)

    def construct(self, x, memory=None, mask=None):
        normed = self.norm(x)
        source = normed if memory is None else memory
        scores = ops.matmul(self.heads(self.q(normed)), self.heads(self.k(source)).swapaxes(-1, -2))
        if self.table is not None:
            at = ops.arange(x.shape[1], dtype=ms.int64)
            bias = self.table(bucket(at[None, :] - at[:, None], not self.causal))
            scores += bias.permute(2, 0, 1).unsqueeze(0)
        if self.causal:
            mask = ops.tril(ops.ones(scores.shape[-2:]))
        scores = scores + (1.0 - mask) * float(np.finfo(ms.dtype_to_nptype(scores.dtype)).min)
        weights = ops.dropout(ops.softmax(scores, -1), p=0.0, training=self.training)
        return x + self.o((weights @ self.heads(self.v(source))).swapaxes(1, 2).reshape(x.shape))


class T5(nn.Cell):
    def __init__(self, vocab):
        super().__init__()
        self.shared, self.norm = nn.Embedding(vocab, WIDTH), RMSNorm()
        self.attention = nn.CellDict(
            {"encoder": Attention(), "decoder": Attention(causal=True), "cross": Attention(False)}
        )
        self.wi, self.wo = nn.Dense(WIDTH, 24, has_bias=False), nn.Dense(12, WIDTH, has_bias=False)
        self.lm_head = nn.Dense(WIDTH, vocab, has_bias=False)
        self.lm_head.weight = self.shared.embedding_table

    def construct(self, input_ids, labels):
        mask = (input_ids != 0).astype(ms.float32)[:, None, None, :]
        memory = self.attention["encoder"](self.shared(input_ids), mask=mask)
        gate, linear = self.wi(memory).chunk(2, -1)
        memory = memory + self.wo(ops.gelu(gate, approximate="tanh") * linear)
        shifted = labels.new_zeros(labels.shape)
        shifted[..., 1:] = labels[..., :-1]
        x = self.attention["decoder"](self.shared(shifted.masked_fill(shifted == -100, 0)))
        logits = self.lm_head(self.norm(self.attention["cross"](x, memory=memory, mask=mask)))
        return ops.cross_entropy(logits.view(-1, logits.shape[-1]), labels.view(-1)), logits


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(110)
    net = fill(T5(13), rng).set_train()
    inputs, labels = rng.randint(1, 13, (2, 9)), rng.randint(1, 13, (2, 7))
    inputs[1, 6:], labels[0, 5:] = 0, -100
    optimizer = nn.AdamWeightDecay(net.trainable_params(), nn.WarmUpLR(0.02, 2), eps=1e-4)
    grad_fn, losses = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True), []
    for _ in range(4):
        (loss, logits), grads = grad_fn(Tensor(inputs, ms.int32), Tensor(labels, ms.int32))
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "both_ways": bucket(ops.arange(-13, 14), True).asnumpy(),
        "one_way": bucket(ops.arange(-13, 14), False).asnumpy(),
        "table": net.attention["encoder"].table.embedding_table.asnumpy(),
    }
