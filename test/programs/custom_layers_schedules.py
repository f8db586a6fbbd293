"""A lesson on writing layers, initializers, backward rules and learning-rate schedules."""

from collections import OrderedDict

import mindspore as ms
import numpy as np
from _seeded import randn
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import Constant, Initializer, One, initializer
from mindspore.experimental import optim


class Waves(Initializer):
    def _initialize(self, arr):
        arr[...] = 0.5 * np.sin(np.arange(arr.size) ** 2 + 1).reshape(arr.shape)


class Affine(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.scale = Parameter(initializer(One(), [width], ms.float32))
        self.shift = Parameter(initializer(Constant(0.1), [width], ms.float32))

    def construct(self, x):
        return x * self.scale + self.shift


class HalfGradient(nn.Cell):
    def construct(self, x):
        return ops.tanh(x)

    def bprop(self, x, out, dout):
        return (0.5 * dout * (1 - out * out),)


class WarmThenRoot(nn.learning_rate_schedule.LearningRateSchedule):
    def construct(self, global_step):
        step = global_step.astype(ms.float32) + 1
        return 0.1 * ops.minimum(step / 2, ops.rsqrt(step))


def build():
    return nn.SequentialCell(
        OrderedDict(
            hidden=nn.Dense(3, 5, weight_init=Waves(), bias_init="zeros"),
            affine=Affine(5),
            squash=HalfGradient(),
            out=nn.Dense(5, 1, weight_init=Waves(), bias_init=0.2),
        )
    )


def train(net, optimizer, x, y, after=None):
    grad_fn = ms.value_and_grad(
        nn.WithLossCell(net, nn.SmoothL1Loss(reduction="mean")), None, net.trainable_params()
    )
    losses = []
    for _ in range(5):
        loss, grads = grad_fn(x, y)
        optimizer(grads)
        if after:
            after()
        losses.append(loss.asnumpy())
    return np.array(losses)


def run():
    rng = np.random.RandomState(20)
    x, y = Tensor(randn(rng, 8, 3)), Tensor(randn(rng, 8, 1))
    first, second = build(), build()
    results = {
        "custom": train(first, nn.Momentum(first.trainable_params(), WarmThenRoot(), 0.8), x, y)
    }
    optimizer = optim.SGD(second.trainable_params(), lr=0.2, momentum=0.5)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    results["stepped"] = train(second, optimizer, x, y, scheduler.step)
    results["last_rate"] = np.array([float(rate) for rate in scheduler.get_last_lr()])
    results["piecewise"] = np.array(nn.piecewise_constant_lr([2, 5], [0.1, 0.01]))
    for schedule in (
        nn.ExponentialDecayLR(0.1, 0.5, 2, is_stair=True),
        nn.InverseDecayLR(0.1, 0.5, 2),
        nn.WarmUpLR(0.1, 3),
    ):
        results[type(schedule).__name__] = np.array(
            [schedule(Tensor(i, ms.int32)).asnumpy() for i in range(5)]
        )
    return results | {p.name: p.asnumpy() for p in first.get_parameters()}
