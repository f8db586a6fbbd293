"""A physics-informed network for Burgers' equation: the loss holds second derivatives."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, jit, nn, ops
from mindspore import numpy as mnp


class Field(nn.Cell):
    def __init__(self, sizes):
        super().__init__()
        self.layers = nn.CellList()
        for i in range(len(sizes) - 1):
            self.layers.append(nn.Dense(sizes[i], sizes[i + 1], weight_init="xavier_uniform"))
        self.slope = ms.Parameter(Tensor([1.0], ms.float32), name="slope")

    def construct(self, x, t):
        out = ops.concat([x, t], axis=1)
        for i, layer in enumerate(self.layers):
            out = layer(out)
            if i == 0:
                out = ops.sin(out * (1 + self.slope))
            elif i < len(self.layers) - 1:
                out = ops.tanh(out)
        return out


class Derivative(nn.Cell):
    def __init__(self, network, which):
        super().__init__()
        self.network, self.which = network, which
        self.grad = ops.GradOperation(get_all=True)

    def construct(self, x, t):
        return self.grad(self.network)(x, t)[self.which]


class Burgers(nn.Cell):
    def __init__(self, field, viscosity):
        super().__init__()
        self.field, self.viscosity = field, viscosity
        self.u_xx = Derivative(Derivative(field, 0), 0)
        self.mse = nn.MSELoss()

    def construct(self, x, t):
        u_x, u_t = ms.grad(self.field, grad_position=(0, 1))(x, t)
        residual = u_t + self.field(x, t) * u_x - self.viscosity * self.u_xx(x, t)
        start = self.mse(self.field(x, ops.zeros_like(t)), -mnp.sin(mnp.pi * x))
        edge = self.field(ops.sign(x), t).square().mean()
        return ops.reduce_mean(ops.square(residual)) + start + 0.5 * edge


def run():
    ms.set_context(mode=ms.GRAPH_MODE, max_call_depth=2000)
    rng = np.random.RandomState(16)
    field = fill(Field([2, 6, 6, 1]), rng)
    problem = Burgers(field, 0.3 / np.pi)
    rates = nn.exponential_decay_lr(0.01, 0.5, total_step=4, step_per_epoch=2, decay_epoch=1)
    optimizer = nn.Adam(field.trainable_params(), Tensor(rates, ms.float32), eps=1e-4)
    grad_fn = ops.value_and_grad(problem, None, optimizer.parameters, has_aux=False)

    @jit
    def train_step(x, t):
        loss, grads = grad_fn(x, t)
        return ops.depend(loss, optimizer(grads))

    x, t = Tensor(rng.uniform(-1, 1, (10, 1)), ms.float32), Tensor(rng.rand(10, 1), ms.float32)
    losses = np.stack([train_step(x, t).asnumpy() for _ in range(4)])
    xs, ts = mnp.meshgrid(mnp.linspace(-1, 1, 5), mnp.linspace(0, 1, 3))
    u = field(xs.reshape(-1, 1), ts.reshape(-1, 1))
    return {
        "losses": losses,
        "u": u.reshape(xs.shape).asnumpy(),
        "size": ops.norm(u).asnumpy(),
        "curvature": problem.u_xx(x, t).asnumpy(),
    }
