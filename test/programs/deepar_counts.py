"""DeepAR: a stacked LSTM with a negative binomial likelihood, rolled forward on its means."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P


class DeepAr(nn.Cell):
    def __init__(self):
        super().__init__()
        self.item, self.lstm = nn.Embedding(3, 2), nn.LSTM(3, 5, num_layers=2)
        self.mean, self.dispersion, self.softplus = nn.Dense(5, 1), nn.Dense(5, 1), P.Softplus()

    def construct(self, past, items, scale, state=None):
        static = ops.tile(self.item(items)[None], (past.shape[0], 1, 1))
        hidden, state = self.lstm(ops.concat((past / scale, static), 2), state)
        return (
            scale * self.softplus(self.mean(hidden)),
            self.softplus(self.dispersion(hidden)) / scale.sqrt(),
            state,
        )


def run():
    rng = np.random.RandomState(814)
    net = fill(DeepAr(), rng).set_train()
    counts, items = (
        Tensor(rng.poisson([2, 5, 9], (8, 3))[..., None], ms.float32),
        Tensor([0, 1, 2], ms.int32),
    )
    scale = 1 + counts.mean(0)

    def forward(past, z):
        mu, alpha, _ = net(past, items, scale)
        r = 1 / alpha
        likelihood = (
            ops.lgamma(z + r)
            - ops.lgamma(r)
            - ops.lgamma(z + 1)
            + z * ops.log(alpha * mu)
            - (r + z) * ops.log1p(alpha * mu)
        )
        return -likelihood.mean()

    optimizer, losses = nn.Adam(net.trainable_params(), 0.01, eps=1e-4), []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(
            counts[:-1], counts[1:]
        )
        optimizer(grads)
        losses.append(loss.asnumpy())
    net.set_train(False)
    mu, state, forecast = counts, None, ops.zeros((3, 3))
    for t in range(3):
        mu, _, state = net(mu, items, scale, state)
        mu = mu[-1:]
        forecast[t] = mu[0, :, 0]
    return {"losses": np.array(losses), "forecast": forecast.asnumpy()}
