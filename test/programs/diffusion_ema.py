"""A denoising diffusion UNet: noise prediction, averaged weights and a few sampling steps."""

import math
from functools import partial

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops

STEPS = 10
average = ops.MultitypeFuncGraph("average")


@average.register("Number", "Tensor", "Tensor")
def _average(decay, shadow, weight):
    return ops.assign(shadow, shadow * decay + weight * (1 - decay))


class TimeFeatures(nn.Cell):
    def __init__(self, dim):
        super().__init__()
        self.rates = Tensor(np.exp(-math.log(100) * np.arange(dim // 2) / dim), ms.float32)

    def construct(self, t):
        angles = t[:, None] * self.rates[None, :]
        return ops.concat((angles.sin(), angles.cos()), axis=-1)


class Block(nn.Cell):
    def __init__(self, cin, cout, *, time_dim):
        super().__init__()
        self.time = nn.SequentialCell(nn.SiLU(), nn.Dense(time_dim, cout * 2))
        self.conv = nn.Conv2d(cin, cout, 3, padding=1, pad_mode="pad")
        self.norm = nn.GroupNorm(2, cout)
        self.skip = nn.Conv2d(cin, cout, 1) if cin != cout else nn.Identity()

    def construct(self, x, time):
        scale, shift = self.time(time)[..., None, None].chunk(2, axis=1)
        return ops.silu(self.norm(self.conv(x)) * (scale + 1) + shift) + self.skip(x)


class Denoiser(nn.Cell):
    def __init__(self, dim=4):
        super().__init__()
        block = partial(Block, time_dim=8)
        self.time = nn.SequentialCell(TimeFeatures(dim), nn.Dense(dim, 8), nn.GELU(False))
        self.downs = nn.CellList([nn.CellList([block(1, dim), nn.Conv2d(dim, dim, 4, 2)])])
        self.qkv = nn.Conv2d(dim, dim * 3, 1)
        self.up = block(dim * 2, dim)
        self.out = nn.Conv2d(dim, 1, 1, has_bias=True)

    def construct(self, x, t):
        time, skips = self.time(t), []
        for block, shrink in self.downs:
            x = block(x, time)
            skips.append(x)
            x = shrink(x)
        b, c, h, w = x.shape
        q, k, v = [part.reshape((b, c, h * w)) for part in ops.chunk(self.qkv(x), 3, 1)]
        weights = ops.softmax(ops.bmm(ops.L2Normalize(1)(q).swapaxes(1, 2), k), axis=-1)
        x = x + ops.matmul(v, weights.swapaxes(-1, -2)).reshape(x.shape)
        x = ops.interpolate(x, size=(2 * h, 2 * w), mode="nearest")
        return self.out(self.up(ops.concat((x, skips[-1]), 1), time))


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(14)
    model = Denoiser()
    for name, param in model.parameters_and_names():
        param.name = name
    weights = ms.ParameterTuple(fill(model, rng).trainable_params())
    shadows = weights.clone(prefix="ema")
    betas = ops.linspace(Tensor(0.01, ms.float32), Tensor(0.2, ms.float32), STEPS)
    kept = ops.cumprod(1.0 - betas, 0)
    optimizer = nn.Adam(weights, 5e-3, eps=1e-4)

    def forward(clean, t, noise):
        share = kept.gather_elements(0, t).reshape(-1, *(1,) * (clean.ndim - 1))
        guess = model(ops.sqrt(share) * clean + ops.sqrt(1 - share) * noise, t)
        return ops.smooth_l1_loss(guess, noise, reduction="none").mean(axis=(1, 2, 3)).mean()

    @ms.jit
    def train_step(clean, t, noise):
        loss, grads = ms.value_and_grad(forward, None, weights)(clean, t, noise)
        loss = ops.depend(loss, optimizer(grads))
        return ops.depend(loss, ops.HyperMap()(ops.partial(average, 0.7), shadows, weights))

    losses = []
    for _ in range(3):
        clean, noise = Tensor(randn(rng, 2, 3, 1, 4, 4))
        losses.append(
            train_step(clean, Tensor(rng.randint(0, STEPS, 3), ms.int32), noise).asnumpy()
        )
    for weight, shadow in zip(weights, shadows, strict=True):
        weight.set_data(shadow.value())
    x = Tensor(randn(rng, 1, 1, 4, 4))
    for i in reversed(range(3)):
        guess = model(x, ms.numpy.full((1,), i, dtype=ms.int32))
        x = ((x - betas[i] * guess / (1 - kept[i]) ** 0.5) * ops.rsqrt(1 - betas[i])).clip(-2, 2)
    return {"losses": np.stack(losses), "sample": x.asnumpy(), "out": model.out.weight.asnumpy()}
