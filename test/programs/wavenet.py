"""WaveNet: gated causal convolutions over companded audio, conditioned on upsampled frames."""

import math

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops

LEVELS = 8


def mu_law(wave, mu=LEVELS - 1):
    squeezed = ops.sign(wave) * ops.log1p(mu * wave.abs()) / math.log1p(mu)
    return ops.floor((squeezed + 1) / 2 * mu + 0.5).int()


def inverse_mu_law(codes, mu=LEVELS - 1):
    y = 2 * codes.float() / mu - 1
    return y.sign() * ops.expm1(y.abs() * math.log1p(mu)) / mu


class WeightNormConv(nn.Cell):
    def __init__(self, cin, cout):
        super().__init__()
        self.weight_v = Parameter(ops.ones((cout, cin, 2)))
        self.gamma = Parameter(ops.ones(cout))

    def construct(self, x):
        norm = ops.LpNorm(axis=[1, 2], p=2, keep_dims=True)(self.weight_v)
        weight = self.gamma.view(-1, 1, 1) * self.weight_v / norm
        return ops.conv1d(ops.pad(x, (1, 0)), weight, pad_mode="valid")


class GatedBlock(nn.Cell):
    def __init__(self, width, dilation):
        super().__init__()
        self.conv = nn.Conv1d(
            width, 2 * width, 2, pad_mode="pad", padding=dilation, dilation=dilation, has_bias=True
        )
        self.condition, self.out = nn.Conv1d(2, 2 * width, 1), nn.Conv1d(width, 2 * width, 1)

    def construct(self, x, c):
        a, b = ops.chunk(self.conv(x)[:, :, : x.shape[-1]] + self.condition(c), 2, axis=1)
        residual, skip = ops.Split(1, 2)(self.out(ops.Tanh()(a) * ops.Sigmoid()(b)))
        return (x + residual) * math.sqrt(0.5), skip


class WaveNet(nn.Cell):
    def __init__(self, width=4, layers=3):
        super().__init__()
        self.first = WeightNormConv(LEVELS, width)
        self.upsample = nn.Conv1dTranspose(3, 2, kernel_size=4, stride=4, pad_mode="valid")
        self.blocks = nn.CellList([GatedBlock(width, 2**i) for i in range(layers)])
        self.last = nn.SequentialCell([nn.Conv1d(width, 8, 1), nn.GLU(1), nn.Conv1d(4, LEVELS, 1)])

    def construct(self, codes, frames):
        x = self.first(ops.eye(LEVELS)[codes].transpose(0, 2, 1))
        c, skips = self.upsample(frames)[:, :, : x.shape[2]], None
        for block in self.blocks:
            x, skip = block(x, c)
            skips = skip if skips is None else skips + skip
        return self.last(skips)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(37)
    codes, frames = mu_law(Tensor(np.sin(randn(rng, 2, 13)))), Tensor(randn(rng, 2, 3, 3))
    net, criterion = fill(WaveNet(), rng), nn.CrossEntropyLoss(reduction="none")
    mask = (ops.arange(12)[None, :] < Tensor([12, 9])[:, None]).astype(ms.float32)
    rates = nn.warmup_lr(0.02, 4, 1, 1)[1:]
    optimizer = nn.Adam(net.trainable_params(), rates, eps=1e-3, use_nesterov=True)

    def forward(codes, frames):
        return (criterion(net(codes[:, :-1], frames), codes[:, 1:]) * mask).sum() / mask.sum()

    grad_fn, losses = ms.value_and_grad(forward, None, optimizer.parameters), []
    for _ in range(3):
        loss, grads = grad_fn(codes, frames)
        optimizer(ops.clip_by_value(grads, -0.1, 0.1))
        losses.append(loss.asnumpy())
    generated = codes[:, :12].copy()
    for t in range(8, 11):
        generated[:, t + 1] = net(generated, frames)[:, :, t].argmax(1).astype(generated.dtype)
    wave = inverse_mu_law(generated)
    return {"codes": codes.asnumpy(), "losses": np.array(losses), "wave": wave.asnumpy()}
