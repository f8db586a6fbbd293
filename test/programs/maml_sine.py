"""Meta-learning on sine waves: second-order MAML through two inner steps, then a Reptile update."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops

INNER_RATE = 0.05


def predict(weights, x):
    for i in range(0, len(weights) - 2, 2):
        x = ops.tanh(ops.dense(x, weights[i], weights[i + 1]))
    return ops.dense(x, weights[-2], weights[-1])


def task_loss(weights, x, y):
    return ops.square(predict(weights, x) - y).mean()


def adapt(weights, x, y):
    for _ in range(2):
        grads = ms.grad(lambda *fast: task_loss(fast, x, y), tuple(range(len(weights))))(*weights)
        weights = ops.HyperMap()(lambda weight, grad: weight - INNER_RATE * grad, weights, grads)
    return weights


def sample_tasks(rng, tasks):
    x = rng.uniform(-3, 3, (tasks, 10, 1))
    y = rng.uniform(0.5, 2, (tasks, 1, 1)) * np.sin(x + rng.uniform(0, np.pi, (tasks, 1, 1)))
    return Tensor(x, ms.float32), Tensor(y, ms.float32)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(117)
    net = nn.SequentialCell(nn.Dense(1, 6), nn.Tanh(), nn.Dense(6, 6), nn.Tanh(), nn.Dense(6, 1))
    params = ms.ParameterTuple(fill(net, rng).trainable_params())
    optimizer = nn.SGD(params, learning_rate=0.05)

    def meta_loss(xs, ys):
        losses = []
        for x, y in zip(xs, ys, strict=True):
            fast = adapt(tuple(params), x[:5], y[:5])
            losses.append(task_loss(fast, x[5:], y[5:]))
        return sum(losses) / len(losses)

    grad_fn, losses = ms.value_and_grad(meta_loss, None, params), []
    for _ in range(3):
        loss, grads = grad_fn(*sample_tasks(rng, 2))
        optimizer(grads)
        losses.append(loss.asnumpy())

    x, y = (t.squeeze(0) for t in sample_tasks(rng, 1))
    start = params.clone(prefix="start")
    for saved, param in zip(start, params, strict=True):
        saved.set_data(param.value().copy())
    tune = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(params, INNER_RATE))
    tuning = [tune(x, y).asnumpy() for _ in range(3)]
    for saved, param in zip(start, params, strict=True):
        ops.assign(param, saved + 0.3 * (param - saved))
    return {
        "losses": np.array(losses),
        "meta_gradient": grads[2].asnumpy(),
        "tuning": np.array(tuning),
        "curve": net(ops.linspace(-3, 3, 7).reshape(-1, 1)).asnumpy(),
    }
