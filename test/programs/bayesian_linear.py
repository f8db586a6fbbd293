"""A Bayesian linear layer trained by reparameterisation, with its predictive spread."""

import mindspore as ms
import mindspore.nn.probability.distribution as msd
import numpy as np
from _seeded import randn
from mindspore import Parameter, Tensor, nn, ops


class BayesianDense(nn.Cell):
    def __init__(self, cin, cout, rng):
        super().__init__()
        self.mu = Parameter(Tensor(0.3 * randn(rng, cout, cin)))
        self.rho = Parameter(ops.full((cout, cin), -2.0, dtype=ms.float32))
        self.bias = Parameter(ops.zeros(cout))
        self.softplus = ops.Softplus()

    def construct(self, x, noise):
        weight = self.mu + self.softplus(self.rho) * noise
        return ops.BiasAdd()(ops.MatMul(transpose_b=True)(x, weight), self.bias)

    def divergence(self):
        sigma = ops.log1p(ops.exp(self.rho))
        return ops.sum((sigma**2 + self.mu**2 - 1) / 2 - ops.log(sigma))


def run():
    rng = np.random.RandomState(18)
    layer = BayesianDense(4, 2, rng)
    x = randn(rng, 16, 4)
    x, y = Tensor(x), Tensor(x @ randn(rng, 4, 2) + 0.1 * randn(rng, 16, 2))
    residual = msd.Normal(0.0, 0.5, dtype=ms.float32)
    optimizer = nn.AdaMax(layer.trainable_params(), learning_rate=0.05)

    def negative_bound(noise):
        fit = residual.log_prob(layer(x, noise) - y).sum()
        return (layer.divergence() - fit) / x.shape[0]

    grad_fn = ms.value_and_grad(negative_bound, None, optimizer.parameters)
    losses = []
    for _ in range(6):
        loss, grads = grad_fn(Tensor(randn(rng, 2, 4)))
        optimizer(grads)
        losses.append(loss.asnumpy())
    draws = ops.stack([layer(x[:3], Tensor(randn(rng, 2, 4))) for _ in range(8)])
    return {
        "losses": np.array(losses),
        "rho": layer.rho.asnumpy(),
        "mean": draws.mean(0).asnumpy(),
        "variance": draws.var(0, ddof=1).asnumpy(),
    }
