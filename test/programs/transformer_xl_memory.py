"""Transformer-XL: relative attention over a memory that a Parameter carries between segments."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


class MemoryModel(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(12, 8)
        self.q, self.kv, self.r = (nn.Dense(8, n, has_bias=False) for n in (8, 16, 8))
        self.u = Parameter(ops.zeros((2, 1, 4)), name="u")
        self.v = Parameter(ops.zeros((2, 1, 4)), name="v")
        self.memory = Parameter(ops.zeros((2, 5, 8)), name="memory", requires_grad=False)
        self.norm = nn.LayerNorm([8], epsilon=1e-5)
        angles = ops.outer(
            ops.arange(7, -1, -1).astype(ms.float32), 1 / 100 ** (ops.arange(0, 8, 2) / 8)
        )
        self.table = ops.concat([angles.sin(), angles.cos()], -1).expand_dims(0)
        self.future = Tensor(np.triu(np.ones((3, 8)), 6).astype(bool))

    def heads(self, x):
        return x.reshape(x.shape[0], -1, 2, 4).transpose(0, 2, 1, 3)

    def shift(self, x):
        b, h, rows, columns = x.shape
        padded = ops.concat((ops.zeros((b, h, rows, 1), x.dtype), x), 3)
        return padded.reshape(b, h, columns + 1, rows)[:, :, 1:].reshape(x.shape)

    def construct(self, tokens):
        x = self.embed(tokens) * 8**0.5
        context = ops.concat((self.memory, x), 1)
        k, v = ops.chunk(self.kv(context), 2, -1)
        q = self.heads(self.q(x))
        content = ops.matmul(q + self.u, self.heads(k).swapaxes(-1, -2))
        place = ops.matmul(q + self.v, self.heads(self.r(self.table)).swapaxes(-1, -2))
        weights = ops.softmax(((content + self.shift(place)) / 2).masked_fill(self.future, -1e9))
        out = self.norm(
            x + ops.matmul(weights, self.heads(v)).transpose(0, 2, 1, 3).reshape(x.shape)
        )
        return ops.dense(out, self.embed.embedding_table), ops.stop_gradient(context[:, -5:])


def run():
    rng = np.random.RandomState(13)
    net = fill(MemoryModel(), rng)
    optimizer = nn.Adam(net.trainable_params(), nn.CosineDecayLR(0.001, 0.02, 5), eps=1e-4)

    def forward(x, y):
        logits, memory = net(x)
        return ops.cross_entropy(logits.view(-1, 12), y.view(-1)), memory

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)

    @ms.jit
    def step(x, y):
        (loss, memory), grads = grad_fn(x, y)
        optimizer(grads)
        ops.assign(net.memory, memory)
        return loss

    text = rng.randint(0, 12, (2, 13)).astype(np.int32)
    losses = [
        step(Tensor(text[:, i : i + 3]), Tensor(text[:, i + 1 : i + 4])).asnumpy()
        for i in range(0, 12, 3)
    ]
    return {"losses": np.array(losses), "memory": net.memory.asnumpy(), "v": net.v.asnumpy()}
