"""PPO with a Gaussian policy and generalised advantage estimation, on a point mass."""

import copy

import mindspore as ms
import mindspore.nn.probability.distribution as msd
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops

HORIZON = 8


class ActorCritic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.Dense(2, 8, weight_init="orthogonal", activation=nn.Tanh())
        self.mu, self.value = nn.Dense(8, 1), nn.Dense(8, 1)
        self.raw_std = Parameter([0.0], name="raw_std")
        self.softplus = ops.Softplus()

    def construct(self, state):
        hidden = self.body(state)
        return 2 * self.mu(hidden).tanh(), self.softplus(self.raw_std), self.value(hidden)


class PPOLoss(nn.Cell):
    def __init__(self, policy, epsilon=0.2):
        super().__init__(auto_prefix=False)
        self.policy, self.epsilon, self.normal = policy, epsilon, msd.Normal(dtype=ms.float32)

    def construct(self, states, actions, old_log_probs, advantages, returns):
        mu, std, values = self.policy(states)
        ratio = ops.exp(self.normal.log_prob(actions, mu, std) - old_log_probs)
        clipped = ops.clamp(ratio, 1 - self.epsilon, 1 + self.epsilon)
        surrogate = ops.minimum(ratio * advantages, clipped * advantages).mean()
        entropy = self.normal.entropy(mu, std).mean()
        return 0.5 * ops.mse_loss(values, returns) - surrogate - 0.01 * entropy


@ms.jit
def estimate_advantages(rewards, values, done, gamma=0.99, lam=0.95):
    deltas = rewards + gamma * values[1:] * ops.logical_not(done) - values[:-1]
    advantages, running = ops.zeros_like(rewards), ops.zeros_like(rewards[0])
    t = Tensor(HORIZON - 1, ms.int32)
    while t >= 0:
        running = deltas[t] + gamma * lam * (1.0 - done[t].float()) * running
        advantages[t] = running
        t = t - 1
    return advantages


def collect(policy, rng):
    state, rows = Tensor(randn(rng, 3, 2)), []
    for _ in range(HORIZON):
        mu, std, value = policy(state)
        action = mu + std * Tensor(randn(rng, 3, 1))
        speed = 0.9 * state[:, 1:] + 0.2 * action.clip(-2, 2)
        place = state[:, :1] + 0.3 * speed
        done = (place > 1.2) | (place < -1.2)
        rows.append((state, action, msd.Normal(mu, std).log_prob(action), value, -(place**2), done))
        state = ops.where(done.tile((1, 2)), Tensor(randn(rng, 3, 2)), ops.cat([place, speed], 1))
    return [ops.stack(column) for column in zip(*rows, strict=True)], policy(state)[2]


def run():
    ms.set_seed(5)
    rng = np.random.RandomState(39)
    policy = fill(ActorCritic(), rng)
    old_policy = copy.deepcopy(policy)
    optimizer = nn.Adam(policy.trainable_params(), learning_rate=0.02, eps=1e-3)
    train, losses = nn.TrainOneStepCell(PPOLoss(policy), optimizer), []
    for _ in range(2):
        (states, actions, log_probs, values, rewards, done), last = collect(old_policy, rng)
        advantages = estimate_advantages(rewards, ops.vstack((values, last[None])), done)
        scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        columns = (states, actions, log_probs, scaled, advantages + values)
        for index in Tensor(rng.permutation(3 * HORIZON)).split(12):
            losses.append(train(*(c.reshape(3 * HORIZON, -1)[index] for c in columns)).asnumpy())
        before, after = old_policy(states)[:2], policy(states)[:2]
        for old, new in zip(old_policy.get_parameters(), policy.get_parameters(), strict=True):
            old.set_data(new.data.copy())
    divergence = msd.Normal(*before).kl_loss("Normal", *after).mean()
    return {
        "losses": np.array(losses),
        "advantages": advantages.asnumpy(),
        "divergence": divergence.asnumpy(),
    }
