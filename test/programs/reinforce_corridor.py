"""REINFORCE in a corridor, with normalised returns and an entropy bonus."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, nn, ops


def play(policy, rng):
    place, states, actions, rewards = 2, [], [], []
    while 0 < place < 6 and len(actions) < 10:
        state = np.array([place / 3 - 1, len(actions) / 10, 1], np.float32)
        chances = policy(Tensor(state).unsqueeze(0))[0].asnumpy()
        action = int(rng.rand() > chances[0])
        place += 2 * action - 1
        states.append(state)
        actions.append(action)
        rewards.append(1.0 if place == 6 else -0.1)
    returns = [sum(r * 0.9**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    return Tensor(np.stack(states)), Tensor(actions, ms.int64), Tensor(returns, ms.float32)


def run():
    rng = np.random.RandomState(17)
    policy = fill(
        nn.SequentialCell(nn.Dense(3, 8), nn.Tanh(), nn.Dense(8, 2), nn.Softmax(axis=-1)), rng
    )
    optimizer = nn.Adam(policy.trainable_params(), 0.02, eps=1e-4)

    def objective(states, actions, returns):
        chances = policy(states)
        chosen = ops.gather_elements(chances, 1, actions.view(-1, 1)).squeeze(1).log()
        advantage = (returns - returns.mean()) / (returns.std() + 1e-6)
        entropy = -ops.xlogy(chances, chances).sum(-1).mean()
        return -(chosen * advantage).sum() - 0.01 * entropy

    grad_fn = ms.value_and_grad(objective, grad_position=None, weights=policy.trainable_params())
    losses, lengths = [], []
    for _ in range(5):
        episode = play(policy, rng)
        loss, grads = grad_fn(*episode)
        optimizer(ops.clip_by_value(grads, -1.0, 1.0))
        losses.append(loss.item())
        lengths.append(episode[0].shape[0])
    return {
        "losses": np.array(losses),
        "lengths": np.array(lengths),
        "weight": policy[2].weight.asnumpy(),
    }
