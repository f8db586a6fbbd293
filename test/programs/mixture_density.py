"""A mixture density network for an inverse problem with several answers."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class MixtureNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Dense(1, 10, activation=nn.Tanh()), nn.Dense(10, 9)

    def construct(self, x):
        logits, mean, spread = ops.tensor_split(self.out(self.hidden(x)), 3, axis=1)
        return ops.log_softmax(logits, 1), mean, ops.elu(spread) + 1.05


def run():
    rng = np.random.RandomState(819)
    net, y = fill(MixtureNet(), rng), Tensor(rng.uniform(-1, 1, (24, 1)), ms.float32)
    x = y + 0.7 * ops.sin(5 * y)
    optimizer, constant = (
        nn.Adam(net.trainable_params(), 0.02, eps=1e-6),
        float(0.5 * np.log(2 * np.pi)),
    )

    def forward(x, y):
        log_pi, mean, sigma = net(x)
        return -ops.logsumexp(
            log_pi - 0.5 * ((y - mean) / sigma) ** 2 - sigma.log() - constant, 1
        ).mean()

    @ms.jit
    def train_step(x, y):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(x, y)
        optimizer(grads)
        return loss

    losses = [train_step(x, y).asnumpy() for _ in range(6)]
    log_pi, mean, sigma = net(x[:8])
    pi = log_pi.exp()
    chosen = (pi.cumsum(1) < Tensor(rng.rand(8, 1), ms.float32)).sum(1, keepdims=True)
    samples = ops.gather_elements(mean + sigma * Tensor(randn(rng, 8, 3)), 1, chosen)
    return {
        "losses": np.array(losses),
        "pi": pi.asnumpy(),
        "chosen": chosen.asnumpy(),
        "samples": samples.asnumpy(),
    }
