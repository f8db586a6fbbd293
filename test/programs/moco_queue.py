"""Momentum contrast: a slowly following key encoder fills a ring of negatives."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


def encoder():
    return nn.SequentialCell(nn.Conv2d(2, 4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Dense(36, 6))


class MoCo(nn.Cell):
    def __init__(self, rng):
        super().__init__()
        self.query, self.key = fill(encoder(), rng), encoder()
        for source, copy in zip(
            self.query.get_parameters(), self.key.get_parameters(), strict=True
        ):
            copy.set_data(source.value().copy())
            copy.requires_grad = False
        self.normalize = ops.L2Normalize(axis=1, epsilon=1e-12)
        self.queue = Parameter(
            self.normalize(Tensor(randn(rng, 12, 6))), name="queue", requires_grad=False
        )
        self.pointer = Parameter(Tensor(0, ms.int32), name="pointer", requires_grad=False)

    def construct(self, a, b):
        q, k = self.normalize(self.query(a)), ops.stop_gradient(self.normalize(self.key(b)))
        logits = (
            ops.cat([(q * k).sum(axis=1, keepdims=True), ops.matmul(q, self.queue.t())], 1) / 0.2
        )
        return ops.cross_entropy(logits, ops.zeros(len(a), ms.int32)), k

    def remember(self, keys):
        start = int(self.pointer)
        self.queue[start : start + len(keys)] = keys
        ops.assign(self.pointer, (self.pointer + len(keys)) % 12)
        for source, copy in zip(
            self.query.get_parameters(), self.key.get_parameters(), strict=True
        ):
            ops.assign(copy, 0.9 * copy + 0.1 * source)


def run():
    rng = np.random.RandomState(19)
    net = MoCo(rng)
    optimizer = nn.SGD(net.trainable_params(), 0.03, momentum=0.9, weight_decay=1e-4)
    grad_fn = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)
    losses = []
    for _ in range(4):
        images = randn(rng, 4, 2, 6, 6)
        (loss, keys), grads = grad_fn(
            *(Tensor(images + 0.3 * randn(rng, *images.shape)) for _ in range(2))
        )
        optimizer(grads)
        net.remember(keys)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "queue": net.queue.asnumpy(),
        "pointer": net.pointer.asnumpy(),
        "key": net.key[0].weight.asnumpy(),
    }
