"""A normalizing flow of affine couplings and linear mixing, fitted by likelihood and inverted."""

import mindspore as ms
import mindspore.nn.probability.distribution as msd
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops

DIM = 4


class Coupling(nn.Cell):
    def __init__(self):
        super().__init__()
        self.net = nn.SequentialCell(nn.Dense(DIM // 2, 8), nn.Mish(), nn.Dense(8, DIM))

    def affine(self, kept):
        log_scale, shift = ops.chunk(self.net(kept), 2, axis=1)
        return ops.tanh(log_scale), shift

    def construct(self, x):
        kept, moved = x.split(DIM // 2, axis=1)
        log_scale, shift = self.affine(kept)
        return ops.cat([moved * log_scale.exp() + shift, kept], 1), log_scale.sum(1)

    def inverse(self, y):
        moved, kept = ops.tensor_split(y, 2, axis=1)
        log_scale, shift = self.affine(kept)
        return ops.hstack([kept, (moved - shift) * ops.exp(-log_scale)])


class Mixing(nn.Cell):
    def __init__(self):
        super().__init__()
        self.factors = Parameter(Tensor(np.zeros((DIM, DIM), np.float32)))
        self.log_diagonal = Parameter(Tensor(np.zeros(DIM, np.float32)))

    def matrix(self):
        identity = ops.eye(DIM, DIM, ms.float32)
        upper = 0.5 * ops.triu(self.factors, 1) + identity * self.log_diagonal.exp()
        return ops.mm(0.5 * self.factors.tril(-1) + identity, upper)

    def construct(self, x):
        return x @ self.matrix(), self.log_diagonal.sum()

    def inverse(self, y):
        return y @ ops.inverse(self.matrix())


class Flow(nn.Cell):
    def __init__(self):
        super().__init__()
        self.steps = nn.CellList([Coupling(), Mixing(), Coupling()])
        self.prior = msd.Normal(0.0, 1.0, dtype=ms.float32)

    def construct(self, x):
        log_det = ops.zeros(x.shape[0], x.dtype)
        for step in self.steps:
            x, change = step(x)
            log_det += change
        return self.prior.log_prob(x).sum(axis=-1) + log_det, x

    def generate(self, z):
        for step in reversed(list(self.steps)):
            z = step.inverse(z)
        return z


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(115)
    flow = fill(Flow(), rng)
    noise = Tensor(randn(rng, 10, DIM))
    data = noise + 0.5 * ops.sin(2 * noise[:, ::-1])
    optimizer = nn.AdaMax(flow.trainable_params(), learning_rate=0.02, eps=1e-5)
    grad_fn = ms.value_and_grad(lambda x: -flow(x)[0].mean() / DIM, None, optimizer.parameters)
    losses = []
    for _ in range(5):
        loss, grads = grad_fn(data)
        optimizer(grads)
        losses.append(loss.asnumpy())
    log_density, latent = flow(data)
    sign, log_det = ops.slogdet(flow.steps[1].matrix())
    return {
        "losses": np.array(losses),
        "log_density": log_density.asnumpy(),
        "round_trip": flow.generate(latent).asnumpy(),
        "samples": flow.generate(0.7 * noise[:3]).asnumpy(),
        "score": ms.grad(lambda x: flow(x)[0].sum())(data).asnumpy(),
        "determinant": (sign * log_det.exp()).asnumpy(),
    }
