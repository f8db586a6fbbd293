"""TD3: twin critics, a smoothed target policy, and delayed soft updates through HyperMap."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import ParameterTuple, Tensor, nn, ops
from mindspore.ops import composite as C
from mindspore.ops import functional as F

soft_update = C.MultitypeFuncGraph("soft_update")


@soft_update.register("Number", "Tensor", "Tensor")
def blend(tau, target, online):
    return F.assign(target, (1 - tau) * target + tau * online)


class Agent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.actor = nn.SequentialCell(nn.Dense(3, 8), nn.ReLU(), nn.Dense(8, 2), nn.Tanh())
        self.critics = nn.CellList(
            [nn.SequentialCell(nn.Dense(5, 8), nn.ReLU(), nn.Dense(8, 1)) for _ in range(2)]
        )

    def construct(self, state, action):
        pair = ops.concat([state, action], -1)
        return self.critics[0](pair), self.critics[1](pair)


def run():
    rng = np.random.RandomState(817)
    agent, target = fill(Agent(), rng), Agent()
    ms.load_param_into_net(target, {p.name: p.clone() for p in agent.get_parameters()})
    target.update_parameters_name("target.")
    actor_opt, critic_opt = (
        nn.Adam(part.trainable_params(), 0.01, eps=1e-5) for part in (agent.actor, agent.critics)
    )

    def critic_loss(state, action, goal):
        q1, q2 = agent(state, action)
        return ops.mse_loss(q1, goal) + ops.mse_loss(q2, goal)

    def actor_loss(state):
        return -agent(state, agent.actor(state))[0].mean()

    critic_grad = ms.value_and_grad(critic_loss, None, critic_opt.parameters)
    actor_grad, losses = ms.grad(actor_loss, None, actor_opt.parameters), []
    for step in range(4):
        state, action, reward, later, noise = (Tensor(randn(rng, 8, n)) for n in (3, 2, 1, 3, 2))
        smoothed = (target.actor(later) + (0.2 * noise).clip(-0.3, 0.3)).clip(-1, 1)
        loss, grads = critic_grad(
            state, action.tanh(), reward + 0.95 * ops.minimum(*target(later, smoothed))
        )
        critic_opt(grads)
        losses.append(loss.asnumpy())
        if step % 2:
            actor_opt(actor_grad(state))
            C.HyperMap()(
                F.partial(soft_update, 0.2),
                ParameterTuple(target.trainable_params()),
                ParameterTuple(agent.trainable_params()),
            )
    return {
        "losses": np.array(losses),
        "actions": agent.actor(state).asnumpy(),
        "target_actions": target.actor(state).asnumpy(),
    }
