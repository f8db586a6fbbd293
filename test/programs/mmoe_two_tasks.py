"""MMoE: shared experts, a gate and a tower for each task, and learnt task weights."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops


class Mmoe(nn.Cell):
    def __init__(self):
        super().__init__()
        self.experts = Parameter(ops.zeros((6, 4, 3)), name="experts")
        self.gates = ParameterTuple(
            Parameter(ops.zeros((6, 3)), name=f"gate_{i}") for i in range(2)
        )
        self.towers = nn.CellDict({"click": nn.Dense(4, 1), "spend": nn.Dense(4, 1)})
        self.log_vars = Parameter(ops.zeros(2), name="log_vars")

    def construct(self, x):
        experts, outs = ops.relu(ops.tensor_dot(x, self.experts, 1)), []
        for i, tower in enumerate(self.towers.values()):
            gate = ops.softmax(ops.dot(x, self.gates[i]))
            outs.append(
                tower((experts * ops.repeat_elements(gate.expand_dims(1), 4, 1)).sum(2)).ravel()
            )
        return outs


def run():
    rng = np.random.RandomState(816)
    net, x = fill(Mmoe(), rng), Tensor(randn(rng, 12, 6))
    clicks, spend = (x[:, 0] > x[:, 1]).to(ms.float32), x[:, 2:].sum(1) / 2

    def forward(x):
        click, amount = net(x)
        parts = ops.stack(
            [ops.binary_cross_entropy(click.sigmoid(), clicks), ops.huber_loss(amount, spend)]
        )
        return (parts * ops.exp(-net.log_vars) + net.log_vars).sum(), parts

    optimizer, losses = nn.Adam(net.trainable_params(), 0.02, eps=1e-5), []
    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    for _ in range(4):
        (_, parts), grads = grad_fn(x)
        optimizer(grads)
        losses.append(parts.asnumpy())
    return {
        "losses": np.array(losses),
        "outputs": ops.stack(net(x)).asnumpy(),
        "log_vars": net.log_vars.asnumpy(),
    }
