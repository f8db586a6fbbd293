"""An ECAPA speaker model: multi-scale delay layers, attentive statistics and a margin softmax."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


def delay(cin, cout, size, dilation=1):
    return nn.SequentialCell(
        nn.Conv1d(cin, cout, size, dilation=dilation), nn.ReLU(), nn.BatchNorm1d(cout)
    )


class Ecapa(nn.Cell):
    def __init__(self):
        super().__init__()
        self.enter = delay(4, 6, 5)
        self.scales = nn.CellList([delay(2, 2, 3, 2) for _ in range(2)])
        self.excite = nn.SequentialCell(
            nn.Conv1d(6, 3, 1), nn.ReLU(), nn.Conv1d(3, 6, 1), nn.Sigmoid()
        )
        self.attend = nn.SequentialCell(
            nn.Conv1d(12, 4, 1), nn.Tanh(), nn.Conv1d(4, 6, 1), nn.Softmax(axis=2)
        )
        self.embed = nn.Dense(12, 5)
        self.speakers = Parameter(ops.ones((3, 5)), name="speakers")

    def construct(self, frames):
        x = self.enter(frames.transpose(0, 2, 1))
        first, *rest = ops.split(x, 2, axis=1)
        parts = [first]
        for i, layer in enumerate(self.scales):
            parts.append(layer(rest[i] + parts[-1]))
        y = ops.concat(parts, 1)
        x = x + y * self.excite(y.mean(2, keep_dims=True))
        overall = ops.repeat_interleave(x.mean(2, keep_dims=True), x.shape[2], 2)
        weights = self.attend(ops.concat((x, overall), 1))
        mean = (weights * x).sum(2)
        spread = ((weights * (x - mean.unsqueeze(2)) ** 2).sum(2)).clip(1e-4, None).sqrt()
        return self.embed(ops.concat((mean, spread), 1))


def run():
    rng = np.random.RandomState(34)
    net = fill(Ecapa(), rng).set_train()
    frames, who = Tensor(randn(rng, 4, 12, 4)), Tensor([0, 1, 2, 1], ms.int32)
    unit, optimizer = ops.L2Normalize(1), nn.SGD(net.trainable_params(), 0.005, momentum=0.5)

    def forward(x):
        cosine = ops.MatMul(False, True)(unit(net(x)), unit(net.speakers))
        return ops.cross_entropy(8 * (cosine - 0.2 * ops.one_hot(who, 3)), who)

    losses = []
    for _ in range(3):
        loss, grads = ms.value_and_grad(forward, None, optimizer.parameters)(frames)
        optimizer(grads)
        losses.append(loss.asnumpy())
    return {"losses": np.array(losses), "voices": net.set_train(False)(frames[:, :9]).asnumpy()}
