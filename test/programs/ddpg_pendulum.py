"""DDPG on a pendulum, with a replay buffer held in parameters and soft target updates."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

soft_update = ops.MultitypeFuncGraph("soft_update")


@soft_update.register("Tensor", "Tensor", "Tensor")
def _soft_update(tau, target, source):
    return ops.assign(target, (1.0 - tau) * target + tau * source)


class Actor(nn.Cell):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Dense(3, 8, activation="relu")
        self.out = nn.Dense(8, 1, activation="tanh")

    def construct(self, state):
        return 2.0 * self.out(self.hidden(state))


class Critic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Dense(4, 8), nn.Dense(8, 1)
        self.concat, self.elu = ops.Concat(axis=-1), ops.Elu()

    def construct(self, state, action):
        return self.out(self.elu(self.hidden(self.concat((state, action)))))


class Replay(nn.Cell):
    def __init__(self, capacity, width):
        super().__init__()
        self.capacity = capacity
        self.rows = Parameter(ops.zeros((capacity, width)), name="rows", requires_grad=False)
        self.count = Parameter(Tensor(0, ms.int32), name="count", requires_grad=False)

    def construct(self, row):
        ops.scatter_update(self.rows, (self.count % self.capacity).reshape(1), row)
        ops.assign_add(self.count, Tensor(1, ms.int32))
        return self.count


class Learner(nn.Cell):
    def __init__(self, rng):
        super().__init__()
        self.actor, self.critic = fill(Actor(), rng), fill(Critic(), rng)
        self.target_actor, self.target_critic = Actor(), Critic()
        self.online = ParameterTuple(self.actor.trainable_params() + self.critic.trainable_params())
        self.targets = ParameterTuple(
            self.target_actor.trainable_params() + self.target_critic.trainable_params()
        )
        for target, source in zip(self.targets, self.online, strict=True):
            target.set_data(source.value().copy())
            target.requires_grad = False
        self.actor_optimizer = nn.Adam(self.actor.trainable_params(), 0.01, eps=1e-4)
        self.critic_optimizer = nn.Adam(self.critic.trainable_params(), 0.02, eps=1e-4)
        self.actor_grad = ms.value_and_grad(self.actor_loss, None, self.actor_optimizer.parameters)
        self.critic_grad = ms.value_and_grad(self.td_loss, None, self.critic_optimizer.parameters)
        self.tau, self.hyper_map = Tensor(0.1, ms.float32), ops.HyperMap()

    def actor_loss(self, state):
        return -self.critic(state, self.actor(state)).mean()

    def td_loss(self, state, action, goal):
        return ops.reduce_mean(ops.pow(self.critic(state, action) - goal, 2))

    def construct(self, batch):
        state, action, reward, following = ops.split(batch, [3, 1, 1, 3], axis=1)
        goal = reward + 0.95 * self.target_critic(following, self.target_actor(following))
        critic_loss, grads = self.critic_grad(state, action, goal)
        self.critic_optimizer(grads)
        actor_loss, grads = self.actor_grad(state)
        self.actor_optimizer(grads)
        self.hyper_map(ops.partial(soft_update, self.tau), self.targets, self.online)
        return critic_loss, actor_loss


def observe(angle, speed):
    return Tensor([[np.cos(angle), np.sin(angle), speed]], ms.float32)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(117)
    learner, replay = Learner(rng), Replay(8, 8)
    angle, speed, noise, losses = 0.8, -0.5, ops.zeros((1, 1)), []
    for _ in range(12):
        state = observe(angle, speed)
        noise += -0.15 * noise + 0.4 * Tensor(randn(rng, 1, 1))
        action = ops.clip_by_value(learner.actor(state) + noise, -2.0, 2.0)
        reward = -(angle**2 + 0.1 * speed**2 + 0.001 * action**2)
        speed += 0.05 * (5 * float(np.sin(angle)) + 3 * action.item())
        angle += 0.05 * speed
        if replay(ops.hstack([state, action, reward, observe(angle, speed)])) >= 8:
            batch = replay.rows[Tensor(rng.permutation(8)[:5])]
            losses.append([float(loss) for loss in learner(batch)])
    return {
        "losses": np.array(losses),
        "rows": replay.rows.asnumpy(),
        "actor": learner.actor.hidden.weight.asnumpy(),
        "target_actor": learner.target_actor.hidden.weight.asnumpy(),
        "target_critic": learner.target_critic.out.weight.asnumpy(),
    }
