"""Gradient accumulation with clipping and a dynamic loss scale, which skips one bad batch."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, amp, nn, ops


@ms.jit_class
class Accumulator:
    def __init__(self, optimizer, every, limit):
        self.optimizer, self.every, self.limit = optimizer, every, limit
        self.sums = optimizer.parameters.clone(prefix="sum", init="zeros")
        self.zeros = optimizer.parameters.clone(prefix="zero", init="zeros")
        self.count = Parameter(Tensor(1, ms.int32), "count")
        self.map = ops.HyperMap()

    def __call__(self, grads):
        self.map(ops.partial(ops.assign_add), self.sums, grads)
        if self.count % self.every == 0:
            self.optimizer(ops.clip_by_global_norm(self.sums, self.limit))
            self.map(ops.partial(ops.assign), self.sums, self.zeros)
        ops.assign_add(self.count, Tensor(1, ms.int32))
        return True


def regressor(rng):
    return fill(
        nn.SequentialCell(nn.Dense(5, 8), nn.LayerNorm([8]), nn.Tanh(), nn.Dense(8, 2)), rng
    )


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(19)
    xs, ys = randn(rng, 5, 4, 5), randn(rng, 5, 4, 2)
    ys[2, 0, 0] = np.inf
    batches = [(Tensor(x), Tensor(y)) for x, y in zip(xs, ys, strict=True)]
    net, loss_fn = amp.auto_mixed_precision(regressor(rng), "O0"), nn.MSELoss()
    optimizer = nn.SGD(net.trainable_params(), 0.2, momentum=0.5)
    accumulator = Accumulator(optimizer, every=2, limit=0.5)
    scaler = amp.DynamicLossScaler(scale_value=2**10, scale_factor=2, scale_window=2)

    def forward(x, y):
        return scaler.scale(loss_fn(net(x), y) / 2)

    grad_fn = ms.value_and_grad(forward, None, net.trainable_params())

    @ms.jit
    def train_step(x, y):
        loss, grads = grad_fn(x, y)
        loss, finite = scaler.unscale(loss), amp.all_finite(grads)
        if finite:
            loss = ops.depend(loss, accumulator(scaler.unscale(grads)))
        scaler.adjust(finite)
        return loss, finite

    log = []
    for batch in batches:
        loss, finite = train_step(*batch)
        log.append([float(loss), bool(finite)])
    out = {"log": np.array(log), "scale": scaler.scale_value.asnumpy()}
    out["accumulated"] = net(batches[0][0]).asnumpy()

    # A fixed scale through the ready-made cell, with the first layer in half precision.
    net = regressor(rng)
    net[0].to_float(ms.float16)
    net[1].to_float(ms.float32)
    manager = amp.FixedLossScaleManager(256.0, drop_overflow_update=False)
    optimizer = nn.Momentum(net.trainable_params(), 0.05, 0.9, loss_scale=manager.get_loss_scale())
    step = amp.build_train_network(net, optimizer, loss_fn, "O0", loss_scale_manager=manager)
    losses = [step.set_train()(*batches[0]) for _ in range(3)]
    out["half_losses"] = ops.stack(losses).astype(ms.float16).asnumpy()
    return out
