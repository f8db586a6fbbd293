"""A neural ODE fitted to a spiral by Runge-Kutta, with its adjoint and its Jacobian."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, jit, nn, ops


class Dynamics(nn.Cell):
    def __init__(self):
        super().__init__()
        self.net = nn.SequentialCell(nn.Dense(2, 8), nn.Tanh(), nn.Dense(8, 2))

    def construct(self, y):
        return self.net(y)


def runge_kutta(f, y, dt):
    k1 = f(y)
    k2 = f(y + dt / 2 * k1)
    k3 = f(y + dt / 2 * k2)
    k4 = f(y + dt * k3)
    return y + dt * (k1 + 2 * k2 + 2 * k3 + k4) / 6


def integrate(f, y, times):
    path = [y]
    for i in range(1, times.shape[0]):
        path.append(runge_kutta(f, path[-1], times[i] - times[i - 1]))
    return ops.stack(path)


def run():
    field = fill(Dynamics(), np.random.RandomState(116))
    matrix = Tensor([[-0.1, 2.0], [-2.0, -0.1]])
    start, times = Tensor([[1.0, 0.0], [0.3, -0.8], [-0.6, 0.5]]), Tensor([0.0, 0.2, 0.5, 0.7])
    truth = integrate(lambda y: ops.mm(y**3, matrix), start, times)
    optimizer = nn.RMSProp(field.trainable_params(), 0.01, momentum=0.5, epsilon=1e-4)

    def forward(start, truth):
        return ops.smooth_l1_loss(integrate(field, start, times), truth, 0.2, "mean")

    grad_fn = ms.value_and_grad(forward, grad_position=0, weights=optimizer.parameters)

    @jit
    def train_step(start, truth):
        loss, (start_grad, grads) = grad_fn(start, truth)
        optimizer(grads)
        return loss, start_grad

    @jit
    def solve(y, end):
        t, steps = Tensor(0.0, ms.float32), Tensor(0, ms.int32)
        while t < end - 1e-4:
            dt = ops.minimum(0.2 / (1 + field(y).abs().max()), end - t)
            y = runge_kutta(field, y, dt)
            t += dt
            steps += 1
        return y, steps

    def augmented(state):
        y, adjoint = state.unbind(0)
        slope, pull_back = ms.vjp(field, y)
        return ops.stack([slope, -pull_back(adjoint)[0]])

    results = [train_step(start, truth) for _ in range(5)]
    end, steps = solve(start, times[-1])
    backwards = integrate(augmented, ops.stack([end, 2 * end]), times[::-1])[-1]
    direct = ms.grad(lambda y: integrate(field, y, times)[-1].square().sum())(start)
    jacobian = ms.jacrev(field)(start[:1]).reshape(2, 2)
    return {
        "truth": truth.asnumpy(),
        "losses": np.array([loss.asnumpy() for loss, _ in results]),
        "start_grad": results[-1][1].asnumpy(),
        "steps": steps.asnumpy(),
        "backwards": backwards.asnumpy(),
        "direct": direct.asnumpy(),
        "divergence": ops.trace(jacobian).asnumpy(),
    }
