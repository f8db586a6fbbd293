"""Two mixtures of experts: one dispatches by capacity, the other gathers each expert's tokens."""

import mindspore as ms
import mindspore.mint.nn.functional as F
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, mint, nn, ops
from mindspore.experimental.optim import SGD
from mindspore.experimental.optim.lr_scheduler import MultiStepLR


class SwitchLayer(nn.Cell):
    def __init__(self, width, experts, capacity):
        super().__init__()
        self.experts, self.capacity = experts, capacity
        self.router = nn.Dense(width, experts, has_bias=False, dtype=ms.float32)
        self.weight = Parameter(mint.zeros((experts, width, width)), parallel_optimizer=False)
        self.bmm = ops.BatchMatMul().shard(((1, 1, 1), (1, 1, 1)))
        self.cumsum = ops.CumSum(exclusive=True)
        self.softmax = ops.Softmax(axis=-1).add_prim_attr("recompute", False)

    def construct(self, x):
        probs = self.softmax(self.router(x))
        gate, index = probs.max(axis=-1, return_indices=True)
        mask = ops.one_hot(index, self.experts).float()
        balance = (mask.mean(0) * probs.mean(0)).sum() * self.experts
        position = (self.cumsum(mask, 0) * mask).sum(-1).astype(ms.int32)
        slot = ops.equal(position[:, None], ops.arange(self.capacity, dtype=ms.int32))
        dispatch = (mask[:, :, None] * slot[:, None, :]).flatten(start_dim=1)
        inputs = ops.tensor_dot(dispatch, x, (0, 0)).view(self.experts, self.capacity, -1)
        outputs = ops.fast_gelu(self.bmm(inputs, self.weight)).view(-1, x.shape[-1])
        return x + ops.dot(dispatch * gate[:, None], outputs), balance


class TopKLayer(nn.Cell):
    def __init__(self, width, experts, k):
        super().__init__()
        self.k, self.gate = k, mint.nn.Linear(width, experts, bias=False)
        self.experts = nn.CellList([mint.nn.Linear(width, width) for _ in range(experts)])

    def construct(self, x):
        logits = self.gate(x)
        weights, selected = ops.topk(F.softmax(logits, dim=1), self.k, dim=-1)
        weights = weights / weights.sum(axis=-1, keepdims=True)
        masks = ops.one_hot(selected, len(self.experts)).permute(2, 1, 0)
        out = ops.zeros_like(x)
        for number, expert in enumerate(self.experts):
            if not masks[number].bool().any():
                continue
            rank, token = ops.nonzero(masks[number]).unbind(1)
            update = ops.silu(expert(x[token])) * weights[token, rank].unsqueeze(-1)
            out = ops.tensor_scatter_add(out, token.reshape(-1, 1), update)
        return out, ops.logsumexp(logits, -1).square().mean(), selected


class Regressor(nn.Cell):
    def __init__(self):
        super().__init__()
        self.switch, self.top = SwitchLayer(6, 3, capacity=3), TopKLayer(6, 4, k=2)

    def construct(self, x, target):
        x, balance = self.switch(x)
        x, z_loss, selected = self.top(x)
        loss = ops.smooth_l1_loss(x, target, reduction="mean")
        return loss + 0.1 * balance + 0.01 * z_loss, selected


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE, pynative_synchronize=True)
    rng = np.random.RandomState(38)
    net, x, target = fill(Regressor(), rng), Tensor(randn(rng, 10, 6)), Tensor(randn(rng, 10, 6))
    optimizer = SGD(net.trainable_params(), lr=0.3, momentum=0.9)
    scheduler = MultiStepLR(optimizer, milestones=[2], gamma=0.5)
    grad_fn, losses = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True), []
    for _ in range(4):
        (loss, selected), grads = grad_fn(x, target)
        optimizer(grads)
        scheduler.step()
        losses.append(loss.item())
    return {
        "losses": np.array(losses),
        "load": ops.bincount(selected.flatten(), minlength=4).asnumpy(),
        "rate": optimizer.param_groups[0]["lr"].asnumpy(),
        "router": net.switch.router.weight.asnumpy(),
    }
