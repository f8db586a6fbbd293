"""Double DQN with duelling heads and prioritised replay kept in a parameter."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


class Duelling(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.Dense(4, 12, activation="relu")
        self.worth, self.advantage = nn.Dense(12, 1), nn.Dense(12, 3)

    def construct(self, state):
        hidden = self.body(state)
        advantage = self.advantage(hidden)
        return self.worth(hidden) + advantage - advantage.mean(axis=1, keep_dims=True)


def run():
    rng = np.random.RandomState(719)
    online, target = fill(Duelling(), rng), fill(Duelling(), rng)
    states, nexts, rewards = (Tensor(randn(rng, *shape)) for shape in ((16, 4), (16, 4), (16,)))
    actions, done = Tensor(rng.randint(0, 3, 16)), Tensor(rng.rand(16) < 0.25)
    priority = Parameter(ops.ones(16), name="priority", requires_grad=False)
    optimizer = nn.RMSProp(online.trainable_params(), 0.02, decay=0.95, epsilon=0.01, centered=True)

    def forward(rows, goal, weights):
        q = online(states[rows]).gather_elements(1, actions[rows].unsqueeze(1)).squeeze(1)
        return (weights * ops.smooth_l1_loss(q, goal)).mean(), (q - goal).abs()

    grad_fn, losses = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True), []
    for step in range(5):
        rows = Tensor(rng.permutation(16)[:8])
        best = online(nexts[rows]).argmax(axis=1)
        later = target(nexts[rows])[ops.arange(8), best]
        goal = ops.where(done[rows], rewards[rows], rewards[rows] + 0.9 * later)
        weights = (16 * priority[rows] / priority.sum()) ** -0.4
        (loss, errors), grads = grad_fn(rows, goal, weights / weights.max())
        optimizer(grads)
        ops.scatter_update(priority, rows, (errors + 0.1).pow(0.6))
        if step % 2:
            for kept, new in zip(target.get_parameters(), online.get_parameters(), strict=True):
                ops.assign(kept, new)
        losses.append(loss.asnumpy())
    return {
        "losses": np.array(losses),
        "priority": priority.asnumpy(),
        "q": target(states).asnumpy(),
    }
