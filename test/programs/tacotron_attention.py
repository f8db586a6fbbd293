"""A Tacotron decoder with location-sensitive attention, teacher-forced and then free-running."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class LocationAttention(nn.Cell):
    def __init__(self, hidden, width):
        super().__init__()
        self.query = nn.Dense(hidden, 5, has_bias=False)
        self.memory = nn.Dense(width, 5, has_bias=False)
        self.conv = nn.Conv1d(2, 3, kernel_size=3, pad_mode="pad", padding=1)
        self.location = nn.Dense(3, 5)
        self.energy = nn.Dense(5, 1, has_bias=False)
        self.select, self.softmax = ops.Select(), ops.Softmax(axis=1)

    def construct(self, state, memory, history, mask):
        location = self.location(self.conv(history).transpose((0, 2, 1)))
        mixed = ops.tanh(self.query(state.expand_dims(1)) + location + self.memory(memory))
        energies = ops.squeeze(self.energy(mixed), -1)
        weights = self.softmax(self.select(mask, energies, ops.full_like(energies, -float("inf"))))
        return ops.bmm(weights[:, None, :], memory)[:, 0], weights


class Tacotron(nn.Cell):
    def __init__(self, mels=3, width=4, hidden=6):
        super().__init__()
        self.mels, self.hidden = mels, hidden
        self.embedding = nn.Embedding(9, width)
        self.prenet = nn.Dense(mels, 4, activation=nn.ReLU())
        self.cell = nn.LSTMCell(4 + width, hidden)
        self.attention = LocationAttention(hidden, width)
        self.frame, self.gate = nn.Dense(hidden + width, mels), nn.Dense(hidden + width, 1)
        self.postnet = nn.SequentialCell(nn.Conv1d(mels, 4, 3), nn.Tanh(), nn.Conv1d(4, mels, 3))

    def construct(self, text, steps, teacher=None):
        memory = self.embedding(text)
        batch, length, width = memory.shape
        h = c = ops.zeros((batch, self.hidden), ms.float32)
        weights = total = ops.Zeros()((batch, length), ms.float32)
        context, frame = ops.zeros((batch, width)), ops.zeros((batch, self.mels))
        frames, gates, alignments = [], [], []
        for t in range(steps):
            h, c = self.cell(ops.concat((self.prenet(frame), context), -1), (h, c))
            context, weights = self.attention(h, memory, ops.stack((weights, total), 1), text > 0)
            total = total + weights
            joined = ops.concat((h, context), 1)
            frames.append(self.frame(joined))
            gates.append(self.gate(joined))
            alignments.append(weights)
            frame = frames[-1] if teacher is None else teacher[:, :, t]
        mel = ops.stack(frames, 2)
        return mel, mel + self.postnet(mel), ops.concat(gates, 1), ops.stack(alignments, 1)


class TacotronLoss(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net, self.mse = net, nn.MSELoss()
        self.bce = nn.BCEWithLogitsLoss(pos_weight=Tensor([3.0]))

    def construct(self, text, target, stop):
        mel, refined, gates, alignments = self.net(text, target.shape[2], target)
        _, steps, length = alignments.shape
        gap = ops.linspace(0, 1, steps).reshape(-1, 1) - ops.linspace(0, 1, length)
        guide = (alignments * (1 - ops.exp(-ops.square(gap) / 0.08))).mean()
        return self.mse(mel, target) + self.mse(refined, target) + self.bce(gates, stop) + guide


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(111)
    net = fill(Tacotron(), rng)
    text = Tensor([[3, 1, 7, 4, 8], [2, 6, 5, 0, 0]], ms.int32)
    target, stop = Tensor(randn(rng, 2, 3, 3)), Tensor([[0, 0, 1], [0, 1, 1]], ms.float32)
    optimizer = nn.Adam(net.trainable_params(), 0.02, eps=1e-4, weight_decay=1e-4)
    step = nn.TrainOneStepCell(TacotronLoss(net), optimizer).set_train()
    losses = [step(text, target, stop).asnumpy() for _ in range(4)]
    _, mel, gates, alignments = net.set_train(False)(text, 4)
    return {
        "losses": np.array(losses),
        "mel": mel.asnumpy(),
        "stop": ops.sigmoid(gates).asnumpy(),
        "alignments": alignments.asnumpy(),
        "filters": net.attention.conv.weight.asnumpy(),
    }
