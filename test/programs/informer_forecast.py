"""An informer-style forecaster: only the most peaked queries attend, then a distilling layer."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Informer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Conv1d(2, 8, 3, pad_mode="valid")
        self.qkv, self.norm = nn.Dense(8, 24, has_bias=False), nn.LayerNorm((8,))
        self.distil = nn.SequentialCell(
            nn.Conv1d(8, 4, 3, has_bias=True), nn.ELU(), nn.MaxPool1d(2, 2)
        )
        self.out = nn.Dense(16, 3)

    def construct(self, x):
        x = x.swapaxes(1, 2)
        x = self.embed(ops.cat((x[..., -1:], x, x[..., :1]), -1)).swapaxes(1, 2)
        batch, length, _ = x.shape
        q, k, v = self.qkv(x).view(batch, length, 3, 2, 4).permute(2, 0, 3, 1, 4).unbind(0)
        sampled = ops.matmul(q, k[:, :, ::2].swapaxes(-1, -2))
        _, top = ops.topk(ops.stop_gradient(sampled.amax(-1) - sampled.mean(-1)), 3)
        index = top.unsqueeze(-1).broadcast_to((batch, 2, 3, 4))
        weights = ops.softmax(ops.gather_elements(q, 2, index) @ k.swapaxes(-1, -2) / 2, -1)
        lazy = v.mean(2, True).tile((1, 1, length, 1))
        mixed = ops.tensor_scatter_elements(lazy, index, weights @ v, axis=2)
        x = self.norm(x + mixed.swapaxes(1, 2).reshape(batch, length, -1))
        return self.out(self.distil(x.swapaxes(1, 2)).flatten(start_dim=1))


def run():
    rng = np.random.RandomState(716)
    net = fill(Informer(), rng).set_train()
    series = Tensor(0.3 * randn(rng, 4, 11, 2).cumsum(1))
    past, future = series[:, :8], series[:, 8:, 0]
    optimizer, criterion = nn.SGD(net.trainable_params(), 0.01, 0.8), nn.HuberLoss(delta=0.5)
    grad_fn = ms.value_and_grad(lambda x, y: criterion(net(x), y), None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(past, future)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {"losses": np.array(losses), "forecast": net(past).asnumpy()}
