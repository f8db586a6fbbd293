"""A Conformer encoder on padded speech features, trained with a smoothed divergence loss."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops

WIDTH, UNITS = 8, 5


def feed_forward():
    return nn.SequentialCell(
        nn.LayerNorm([WIDTH]),
        nn.Dense(WIDTH, 12),
        nn.SiLU(),
        nn.Dropout(p=0.0),
        nn.Dense(12, WIDTH),
    )


class ConvolutionModule(nn.Cell):
    def __init__(self, kernel=5):
        super().__init__()
        self.norm = nn.LayerNorm([WIDTH])
        self.expand = nn.Conv1d(WIDTH, 2 * WIDTH, 1, has_bias=True, pad_mode="valid")
        self.glu = nn.GLU(axis=1)
        self.depthwise = nn.Conv1d(
            WIDTH, WIDTH, kernel, pad_mode="pad", padding=kernel // 2, group=WIDTH
        )
        self.batch_norm = nn.BatchNorm1d(WIDTH)
        self.project = nn.Conv1d(WIDTH, WIDTH, 1, has_bias=True)

    def construct(self, x, padding):
        x = self.norm(x).transpose(0, 2, 1)
        x = ops.masked_fill(self.glu(self.expand(x)), padding.expand_dims(1), 0.0)
        return self.project(ops.silu(self.batch_norm(self.depthwise(x)))).transpose(0, 2, 1)


class Conformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.subsample = nn.Conv2d(1, 2, (3, 3), stride=2, pad_mode="valid", has_bias=True)
        self.embed = nn.Dense(2 * 4, WIDTH)
        angles = np.arange(20)[:, None] * np.exp(np.arange(0, WIDTH, 2) * -math.log(1e4) / WIDTH)
        self.positions = Tensor(np.hstack([np.sin(angles), np.cos(angles)])[None], ms.float32)
        self.first, self.last = feed_forward(), feed_forward()
        self.attention = nn.MultiheadAttention(WIDTH, 2, has_bias=False, batch_first=True)
        self.convolution = ConvolutionModule()
        self.norms = nn.CellList([nn.LayerNorm([WIDTH], epsilon=1e-5) for _ in range(2)])
        self.output = nn.Dense(WIDTH, UNITS)

    def construct(self, features, lengths):
        x = ops.relu(self.subsample(features.expand_dims(1)))
        b, c, t, f = x.shape
        x = self.embed(x.transpose(0, 2, 1, 3).reshape(b, t, c * f)) + self.positions[:, :t]
        padding = (ops.arange(features.shape[1]) >= lengths[:, None])[:, :-2:2]
        x = x + 0.5 * self.first(x)
        y = self.norms[0](x)
        x = x + self.attention(y, y, y, key_padding_mask=padding)[0]
        x = x + self.convolution(x, padding)
        return self.output(self.norms[1](x + 0.5 * self.last(x))), padding


class SmoothedLoss(nn.Cell):
    def __init__(self, encoder):
        super().__init__()
        self.encoder, self.divergence = encoder, nn.KLDivLoss(reduction="none")
        self.one_hot = ops.OneHot()
        self.on, self.off = Tensor(0.9, ms.float32), Tensor(0.1 / (UNITS - 1), ms.float32)

    def construct(self, features, lengths, labels):
        logits, padding = self.encoder(features, lengths)
        target = self.one_hot(labels, UNITS, self.on, self.off)
        keep = ops.logical_not(padding).astype(ms.float32)
        return (self.divergence(ops.log_softmax(logits), target).sum(-1) * keep).sum() / keep.sum()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(112)
    net = fill(Conformer(), rng)
    features, lengths = Tensor(randn(rng, 3, 13, 9)), Tensor([13, 9, 6], ms.int32)
    features[0, 3:5] = 0.0
    features[:, :, 7] *= 0.5
    labels = Tensor(rng.randint(0, UNITS, (3, 6)), ms.int32)
    rates = Tensor([0.1 * min(i**-0.5, i * 2**-1.5) for i in range(1, 5)], ms.float32)
    optimizer = nn.Momentum(net.trainable_params(), rates, 0.9, loss_scale=64.0)
    step = nn.TrainOneStepCell(SmoothedLoss(net), optimizer, sens=64.0).set_train()
    losses = [step(features, lengths, labels).asnumpy() for _ in range(3)]
    logits, padding = net.set_train(False)(features, lengths)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "padding": padding.asnumpy(),
        "moving_mean": net.convolution.batch_norm.moving_mean.asnumpy(),
    }
