"""Advantage actor-critic in parallel corridors, with returns from a compiled backward loop."""

import mindspore as ms
import mindspore.nn.probability.distribution as msd
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops
from mindspore.experimental import optim

ROOMS, WALKERS = 5, 3


class ActorCritic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.common = nn.Dense(ROOMS, 8, weight_init="HeUniform", activation="tanh")
        self.actor, self.critic = nn.Dense(8, 3), nn.Dense(8, 1)
        self.softmax = ops.Softmax()

    def construct(self, room):
        x = self.common(ops.one_hot(room, ROOMS, 1.0, 0.0))
        return self.softmax(self.actor(x)), self.critic(x).squeeze(-1)


@ms.jit
def discount(rewards, dones, last):
    returns = ops.zeros_like(rewards)
    t = rewards.shape[0] - 1
    while t >= 0:
        last = rewards[t] + 0.9 * last * (1 - dones[t])
        returns[t] = last
        t -= 1
    return returns


def rollout(net, room, rng):
    rows = []
    for _ in range(6):
        probs, _ = net(room)
        draw = Tensor(rng.rand(WALKERS, 1), ms.float32)
        action = (probs.cumsum(1) < draw).sum(axis=1).astype(ms.int32)
        following = (room + action - 1).clamp(0, ROOMS - 1)
        done = (following == 0) | (following == ROOMS - 1)
        reward = ops.where(following == ROOMS - 1, 1.0, -0.1).astype(ms.float32)
        rows.append((room, action, reward, done.float()))
        room = ops.where(done, ops.full_like(room, 2), following)
    return [ops.stack(column) for column in zip(*rows, strict=True)], room


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(119)
    net = fill(ActorCritic(), rng)
    optimizer = optim.RMSprop(net.trainable_params(), lr=5e-3, alpha=0.9, eps=1e-4)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    policy = msd.Categorical(dtype=ms.int32)

    def forward_fn(rooms, actions, returns):
        probs, values = net(rooms)
        advantage = ops.stop_gradient(returns - values)
        advantage = (advantage - advantage.mean()) / (ops.std(advantage) + 1e-8)
        chosen = ops.gather_nd(
            probs, ops.stack([ops.arange(len(actions), dtype=ms.int32), actions], 1)
        )
        actor = -(chosen.log() * advantage).mean()
        critic = ops.smooth_l1_loss(values, returns, reduction="mean")
        entropy = policy.entropy(probs).mean()
        return actor + 0.5 * critic - 0.01 * entropy, (actor, critic, entropy)

    grad_fn = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True)
    room, history = Tensor([1, 2, 3], ms.int32), []
    for _ in range(4):
        (rooms, actions, rewards, dones), room = rollout(net, room, rng)
        returns = discount(rewards, dones, net(room)[1])
        (loss, parts), grads = grad_fn(rooms.view(-1), actions.view(-1), returns.view(-1))
        optimizer(grads)
        scheduler.step()
        history.append([float(value) for value in (loss, *parts)])
    probs, values = net(ops.arange(ROOMS))
    return {
        "history": np.array(history),
        "actions": actions.asnumpy(),
        "returns": returns.asnumpy(),
        "probs": probs.asnumpy(),
        "values": values.asnumpy(),
        "rate": np.array(float(scheduler.get_last_lr()[0])),
    }
