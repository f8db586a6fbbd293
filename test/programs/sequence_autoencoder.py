"""An LSTM encodes padded sequences, and an LSTM cell replays them backwards."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Autoencoder(nn.Cell):
    def __init__(self):
        super().__init__()
        self.encoder = nn.LSTM(2, 6, batch_first=True)
        self.decoder, self.out = nn.LSTMCell(2, 6), nn.Dense(6, 2)

    def construct(self, x, lengths):
        zeros = ops.zeros((1, x.shape[0], 6), x.dtype)
        _, (h, c) = self.encoder(x, (zeros, zeros), lengths)
        state, frames = (h[0], c[0]), []
        for _ in range(x.shape[1]):
            frames.append(self.out(state[0]))
            state = self.decoder(frames[-1], state)
        return ops.reverse_sequence(ops.stack(frames, 1), lengths, 1, 0), h.squeeze(0)


def run():
    rng = np.random.RandomState(712)
    net = fill(Autoencoder(), rng).set_train()
    x, lengths = Tensor(randn(rng, 4, 5, 2)), Tensor([5, 3, 4, 2], ms.int32)
    mask = (ops.arange(5)[None] < lengths[:, None]).float()

    def forward(x):
        rebuilt, code = net(x, lengths)
        errors = (ops.mse_loss(rebuilt, x, "none").sum(-1) * mask).sum(1) / lengths
        return errors.mean(), errors, code

    optimizer = nn.Adagrad(net.trainable_params(), learning_rate=0.1)
    losses = []
    for _ in range(3):
        (loss, errors, code), grads = ms.value_and_grad(forward, None, optimizer.parameters, True)(
            x
        )
        optimizer(ops.clip_by_value(grads, -0.1, 0.1))
        losses.append(loss.asnumpy())
    return {"losses": np.array(losses), "errors": errors.asnumpy(), "code": code.asnumpy()}
