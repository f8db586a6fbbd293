"""Gradients summed over small batches by a jit class, then clipped in three ways."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


@ms.jit_class
class Accumulator:
    def __init__(self, optimizer, every):
        self.optimizer, self.every = optimizer, every
        self.sums = optimizer.parameters.clone(prefix="sum", init="zeros")
        self.zeros = optimizer.parameters.clone(prefix="zero", init="zeros")
        self.seen = Parameter(Tensor(0, ms.int32), "seen")
        self.map = ops.HyperMap()

    def __call__(self, grads):
        self.map(ops.partial(ops.assign_add), self.sums, grads)
        ops.assign_add(self.seen, Tensor(1, ms.int32))
        if self.seen % self.every == 0:
            self.optimizer(ops.clip_by_global_norm(self.sums, 0.5))
            self.map(ops.partial(ops.assign), self.sums, self.zeros)
        return True


def run():
    rng = np.random.RandomState(820)
    net = fill(nn.SequentialCell(nn.Dense(4, 6), nn.Tanh(), nn.Dense(6, 2)), rng)
    data = ds.NumpySlicesDataset(
        (randn(rng, 15, 4), 2 * randn(rng, 15, 2)), ["x", "y"], shuffle=False
    ).batch(3)
    optimizer, criterion = nn.SGD(net.trainable_params(), 0.2), nn.MSELoss()
    accumulator = Accumulator(optimizer, 2)

    def forward(x, y):
        return criterion(net(x), y) / 2

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)

    @ms.jit
    def train_step(x, y):
        loss, grads = grad_fn(x, y)
        accumulator(grads)
        return loss

    losses = [train_step(x, y).asnumpy() for x, y in data.create_tuple_iterator(num_epochs=1)]
    _, grads = grad_fn(*next(iter(data)))
    return {
        "losses": np.array(losses),
        "weight": net[0].weight.asnumpy(),
        "pending": accumulator.sums[0].asnumpy(),
        "seen": accumulator.seen.asnumpy(),
        "by_value": ops.clip_by_value(grads, Tensor(-0.1), Tensor(0.1))[0].asnumpy(),
        "by_norm": ops.clip_by_norm(list(grads), 0.3)[0].asnumpy(),
    }
