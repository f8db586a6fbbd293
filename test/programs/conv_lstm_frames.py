"""A convolutional LSTM with peepholes predicts the next frames, in graph mode."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class ConvLstmCell(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.gates = nn.Conv2d(1 + width, 4 * width, 3, has_bias=True)
        self.peep = ParameterTuple(
            [Parameter(ops.zeros((width, 1, 1)), name=f"peep_{gate}") for gate in "if"]
        )
        self.split, self.sigmoid, self.tanh = P.Split(1, 4), P.Sigmoid(), P.Tanh()

    def construct(self, x, state):
        h, c = state
        i, f, g, o = self.split(self.gates(P.Concat(1)((x, h))))
        c = self.sigmoid(f + self.peep[1] * c + 1.0) * c + self.sigmoid(
            i + self.peep[0] * c
        ) * self.tanh(g)
        return self.sigmoid(o) * self.tanh(c), c


class Forecaster(nn.Cell):
    def __init__(self, ahead):
        super().__init__()
        self.ahead = ahead
        self.cell, self.draw = ConvLstmCell(3), nn.Conv2d(3, 1, 1)

    def construct(self, clip):
        batch, seen, _, height, width = F.shape(clip)
        blank = P.Zeros()((batch, 3, height, width), ms.float32)
        state, frames = (blank, blank), ()
        for t in range(seen + self.ahead - 1):
            state = self.cell(clip[:, t] if t < seen else frames[-1], state)
            if t >= seen - 1:
                frames += (self.draw(state[0]),)
        return P.Stack(1)(frames)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(33)
    net = fill(Forecaster(2), rng)
    still = randn(rng, 2, 1, 5, 5)
    clip = Tensor(np.stack([np.roll(still, t, -1) for t in range(5)], 1))
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.HuberLoss(delta=0.5)),
        nn.Adam(net.trainable_params(), 0.02, eps=1e-4),
    )
    losses = [step(clip[:, :3], clip[:, 3:]).asnumpy() for _ in range(4)]
    return {
        "losses": np.array(losses),
        "frames": net(clip[:, :3]).asnumpy(),
        "peep": net.cell.peep[0].asnumpy(),
    }
