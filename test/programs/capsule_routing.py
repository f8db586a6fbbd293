"""Capsules with routing by agreement, a margin loss, and a masked reconstruction."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Parameter, Tensor, nn, ops


def squash(x):
    squared = ops.square(x).sum(-1, keepdims=True)
    return squared / (1 + squared) * x * ops.rsqrt(squared + 1e-8)


class CapsNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.primary = nn.Conv2d(1, 8, 3, 2, "valid", has_bias=True)
        self.weight = Parameter(ops.zeros((8, 3, 5, 4)), name="weight")
        self.decoder = nn.Dense(15, 25, activation="sigmoid")

    def construct(self, x, onehot):
        capsules = squash(self.primary(x).view(-1, 2, 4, 4).swapaxes(2, 3).reshape(-1, 8, 4))
        votes = 8 * ops.matmul(self.weight, capsules[:, :, None, :, None]).squeeze(-1)
        logits, fixed = ops.zeros_like(votes[..., :1]), ops.stop_gradient(votes)
        for _ in range(2):
            logits += (fixed * squash((ops.softmax(logits, 2) * fixed).sum(1, keepdims=True))).sum(
                -1, keepdims=True
            )
        out = squash((ops.softmax(logits, 2) * votes).sum(1))
        lengths = ops.norm(out, dim=-1)
        margin = (
            onehot * ops.relu(0.9 - lengths) ** 2
            + 0.5 * (1 - onehot) * ops.relu(lengths - 0.1) ** 2
        )
        rebuilt = self.decoder((out * onehot.unsqueeze(-1)).view(-1, 15))
        return margin.sum(1).mean() + ops.mse_loss(rebuilt, x.view(-1, 25)), lengths


def run():
    rng = np.random.RandomState(809)
    net = fill(CapsNet(), rng)
    x, onehot = Tensor(rng.rand(4, 1, 5, 5), ms.float32), ops.eye(3)[[0, 1, 2, 1]]
    optimizer, losses = nn.Adam(net.trainable_params(), 5e-3, eps=1e-5), []
    grad_fn = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)
    for _ in range(3):
        (loss, lengths), grads = grad_fn(x, onehot)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {"losses": np.array(losses), "lengths": lengths.asnumpy()}
