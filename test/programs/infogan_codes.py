"""InfoGAN: a third optimizer makes a discrete and a continuous code recoverable."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class InfoGan(nn.Cell):
    def __init__(self):
        super().__init__()
        self.generator = nn.SequentialCell(
            nn.Dense(8, 12, has_bias=False),
            nn.BatchNorm1d(12),
            nn.ReLU(),
            nn.Dense(12, 6, activation="tanh"),
        )
        self.trunk = nn.Dense(6, 10, activation=nn.LeakyReLU(0.1))
        self.judge, self.recognise = nn.Dense(10, 1, activation="sigmoid"), nn.Dense(10, 5)

    def construct(self, noise, kind, style):
        return self.generator(
            ops.cat((noise, ops.one_hot(kind, 3).astype(ms.float32), style), axis=1)
        )


def run():
    rng = np.random.RandomState(710)
    net, bce = fill(InfoGan(), rng).set_train(), nn.BCELoss()
    real, ones = Tensor(np.tanh(randn(rng, 8, 6))), ops.ones((8, 1))

    def d_loss(*codes):
        return bce(net.judge(net.trunk(real)), ones) + bce(
            net.judge(net.trunk(ops.stop_gradient(net(*codes)))), 1 - ones
        )

    def g_loss(*codes):
        return bce(net.judge(net.trunk(net(*codes))), ones)

    def info_loss(noise, kind, style):
        logits, mean, log_var = ops.split(
            net.recognise(net.trunk(net(noise, kind, style))), [3, 1, 1], axis=1
        )
        return ops.nll_loss(ops.log_softmax(logits), kind) + 0.1 * ops.gaussian_nll_loss(
            mean, style, log_var.exp()
        )

    owners = [(net.trunk, net.judge), (net.generator,), (net.generator, net.recognise)]
    optimizers = [
        nn.Adam([p for cell in cells for p in cell.trainable_params()], 5e-3, beta1=0.5, eps=1e-5)
        for cells in owners
    ]
    losses = []
    for _ in range(3):
        codes = (
            Tensor(randn(rng, 8, 4)),
            Tensor(rng.randint(0, 3, 8), ms.int32),
            Tensor(randn(rng, 8, 1)),
        )
        for forward, optimizer in zip((d_loss, g_loss, info_loss), optimizers, strict=True):
            loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(*codes)
            optimizer(grads)
            losses.append(loss.item())
    net.set_train(False)
    sweep = net(
        ops.zeros((6, 4)), ops.arange(3).repeat_interleave(2), ops.linspace(-1, 1, 6).unsqueeze(1)
    )
    return {"losses": np.array(losses), "sweep": sweep.asnumpy()}
