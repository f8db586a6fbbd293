"""A pointer network learns to sort, never pointing at the same place twice."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Pointer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Dense(1, 6)
        self.encoder, self.decoder = nn.LSTM(6, 6, batch_first=True), nn.LSTMCell(6, 6)
        self.keys, self.query, self.score = (nn.Dense(6, n, has_bias=False) for n in (6, 6, 1))

    def construct(self, numbers, answer=None):
        batch, length = numbers.shape
        inputs = self.embed(numbers[..., None])
        memory, (h, c) = self.encoder(inputs)
        state, x = (h[0], c[0]), ops.zeros_like(inputs[:, 0])
        rows, used = ops.arange(batch), ops.zeros((batch, length), ms.bool_)
        steps, picks = [], []
        for t in range(length):
            state = self.decoder(x, state)
            logits = self.score(
                ops.tanh(self.keys(memory) + self.query(state[0])[:, None])
            ).squeeze(2)
            logits = ops.log_softmax((5 * logits).masked_fill(used, -1e4), 1)
            pick = logits.argmax(1) if answer is None else answer[:, t]
            used = ops.logical_or(used, ops.arange(length) == pick[:, None])
            x = inputs[rows, pick]
            steps.append(logits[rows, pick])
            picks.append(pick)
        return -ops.stack(steps, 1).sum(1).mean(), ops.stack(picks, 1)


def run():
    rng = np.random.RandomState(32)
    net = fill(Pointer(), rng).set_train()
    numbers = Tensor(randn(rng, 4, 4))
    answer = ops.argsort(numbers, axis=1).long()
    optimizer = nn.Adam(net.trainable_params(), 0.01, eps=1e-3)
    grad_fn = ms.value_and_grad(net, None, optimizer.parameters, has_aux=True)
    losses = []
    for _ in range(3):
        (loss, _), grads = grad_fn(numbers, answer)
        optimizer(grads)
        losses.append(loss.asnumpy())
    cost, order = net.set_train(False)(numbers)
    return {
        "losses": np.array(losses),
        "cost": cost.asnumpy(),
        "order": order.asnumpy(),
        "arranged": numbers.gather_elements(1, order).asnumpy(),
    }
