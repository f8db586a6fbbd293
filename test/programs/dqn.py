"""Double deep Q-learning on a toy cart, with a replay buffer and a softly updated target."""

import copy
from collections import deque

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


class DuelingNet(nn.Cell):
    def __init__(self, states, actions):
        super().__init__()
        self.hidden = nn.Dense(states, 10)
        self.value = nn.Dense(10, 1)
        self.advantage = nn.Dense(10, actions, has_bias=False)

    def construct(self, state):
        x = ops.leaky_relu(self.hidden(state), 0.1)
        advantage = self.advantage(x)
        return self.value(x) + advantage - advantage.mean(axis=-1, keep_dims=True)


class Agent:
    def __init__(self, rng):
        self.rng, self.memory = rng, deque(maxlen=12)
        self.policy = fill(DuelingNet(2, 3), rng)
        self.target = copy.deepcopy(self.policy)
        self.target.set_train(False)
        self.optimizer = nn.RMSProp(self.policy.trainable_params(), 5e-3, epsilon=1e-4)
        self.huber = nn.HuberLoss(delta=0.5)
        self.grad_fn = ms.value_and_grad(self.loss, None, self.optimizer.parameters)

    def act(self, state):
        if self.rng.rand() < 0.4:
            return self.rng.randint(3)
        return self.policy(Tensor(state, ms.float32).unsqueeze(0)).argmax().item()

    def loss(self, state, action, reward, following, done):
        value = ops.gather_elements(self.policy(state), 1, action.view(-1, 1)).squeeze(1)
        _, choice = self.policy(following).max(axis=1, return_indices=True)
        future = ops.GatherD()(self.target(following), 1, choice[:, None]).squeeze(-1)
        goal = reward + 0.9 * future.masked_fill(done, 0.0)
        return self.huber(value, ops.stop_gradient(goal))

    def learn(self):
        picks = self.rng.choice(len(self.memory), 6, replace=False)
        columns = zip(*(self.memory[i] for i in picks), strict=True)
        dtypes = ms.float32, ms.int32, ms.float32, ms.float32, ms.bool_
        batch = [Tensor(np.array(c), dtype=d) for c, d in zip(columns, dtypes, strict=True)]
        loss, grads = self.grad_fn(*batch)
        self.optimizer(tuple(ops.clip_by_value(grad, -0.2, 0.2) for grad in grads))
        for old, new in zip(
            self.target.get_parameters(), self.policy.get_parameters(), strict=True
        ):
            old.set_data(0.8 * old.data + 0.2 * new.data)
        ops.assign(self.optimizer.learning_rate, self.optimizer.learning_rate * 0.9)
        return float(loss)


def run():
    agent = Agent(np.random.RandomState(17))
    state, actions, losses = np.array([0.5, 0.0]), [], []
    for step in range(16):
        actions.append(agent.act(state))
        speed = 0.8 * state[1] + 0.3 * (actions[-1] - 1)
        following = np.array([state[0] + speed, speed])
        done = abs(following[0]) > 1.5
        agent.memory.append((state, actions[-1], -abs(following[0]), following, done))
        state = agent.rng.uniform(-1, 1, 2) if done else following
        if step >= 12:
            losses.append(agent.learn())
    probe = Tensor([[0.3, -0.2], [-1.0, 0.4]])
    softened = agent.target(probe).asnumpy()
    ms.load_param_into_net(agent.target, agent.policy.parameters_dict())
    return {
        "actions": np.array(actions),
        "losses": np.array(losses),
        "softened": softened,
        "copied": agent.target(probe).asnumpy(),
    }
