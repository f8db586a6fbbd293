"""Soft actor-critic with twin critics, a squashed Gaussian policy and a learned temperature."""

import copy
import math

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops


def mlp(cin, cout):
    return nn.SequentialCell(nn.Dense(cin, 10), nn.ReLU(), nn.Dense(10, cout))


class Actor(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = mlp(3, 4)

    def construct(self, state, noise):
        mean, log_std = self.body(state).chunk(2, -1)
        log_std = ops.clip_by_value(log_std, -2.0, 0.0)
        action = ops.tanh(mean + log_std.exp() * noise)
        density = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
        return action, (density - ops.log(1 - action.pow(2) + 1e-3)).sum(-1, keepdims=True)


class Critics(nn.Cell):
    def __init__(self):
        super().__init__()
        self.one, self.two = mlp(5, 1), mlp(5, 1)

    def construct(self, state, action):
        pair = ops.hstack((state, action))
        return self.one(pair), self.two(pair)


def run():
    rng = np.random.RandomState(37)
    actor, critics = fill(Actor(), rng), fill(Critics(), rng)
    targets = copy.deepcopy(critics)
    log_alpha = Parameter(Tensor([-1.0], ms.float32), name="log_alpha")
    opt_a, opt_c, opt_t = (
        nn.Adam(params, 0.01, eps=1e-4)
        for params in (actor.trainable_params(), critics.trainable_params(), [log_alpha])
    )

    def critic_loss(state, action, goal):
        return sum(ops.mse_loss(q, goal) for q in critics(state, action))

    def actor_loss(state, noise):
        action, log_prob = actor(state, noise)
        return (log_alpha.exp() * log_prob - ops.minimum(*critics(state, action))).mean(), log_prob

    def blend(old, new):
        return ops.assign(old, ops.lerp(old, new, 0.1))

    losses = []
    for _ in range(3):
        state, after, action, reward, noise = (Tensor(randn(rng, 8, n)) for n in (3, 3, 2, 1, 2))
        next_action, log_prob = actor(after, noise)
        value = ops.minimum(*targets(after, next_action)) - ops.exp(log_alpha) * log_prob
        goal = reward + 0.95 * (1 - Tensor(rng.rand(8, 1) < 0.2).float()) * value
        loss_c, grads = ms.value_and_grad(critic_loss, None, opt_c.parameters)(
            state, action.tanh(), goal
        )
        opt_c(grads)
        (loss_a, log_prob), grads = ms.value_and_grad(
            actor_loss, None, opt_a.parameters, has_aux=True
        )(state, noise)
        opt_a(grads)
        opt_t(ms.grad(lambda p: -(log_alpha * (p - 2)).mean(), None, opt_t.parameters)(log_prob))
        ops.HyperMap()(blend, ParameterTuple(targets.get_parameters()), opt_c.parameters)
        losses.append([loss_c.item(), loss_a.item()])
    return {
        "losses": np.array(losses),
        "log_alpha": log_alpha.asnumpy(),
        "target": targets.one[2].weight.asnumpy(),
        "actions": actor(state, ops.zeros_like(noise))[0].asnumpy(),
    }
