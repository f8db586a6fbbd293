"""A masked autoencoder that encodes the visible patches and redraws the hidden ones."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, nn, ops


def patchify(images, size):
    n, c, h, w = images.shape
    x = images.reshape(n, c, h // size, size, w // size, size)
    return x.permute(0, 2, 4, 3, 5, 1).reshape(n, -1, size * size * c)


def sine_table(length, width):
    speeds = 1.0 / 100 ** (ops.arange(width // 2, dtype=ms.float32) / (width / 2))
    angles = ops.outer(ops.arange(length).astype(ms.float32), speeds)
    return ops.cat([angles.sin(), angles.cos()], axis=1).expand_dims(0)


class Block(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm((width,)), nn.LayerNorm((width,))
        self.attention = nn.MultiheadAttention(width, 2, has_bias=False, batch_first=True)
        self.mlp = nn.SequentialCell(
            nn.Dense(width, 12), nn.GELU(approximate=False), nn.Dense(12, width)
        )

    def construct(self, x):
        y = self.norm1(x)
        x = x + self.attention(y, y, y, need_weights=False)[0]
        return x + self.mlp(self.norm2(x))


class MaskedAutoencoder(nn.Cell):
    def __init__(self, patches=9, pixels=8, width=8, ratio=0.6):
        super().__init__()
        self.keep = int(patches * (1 - ratio))
        self.embed, self.predict = nn.Dense(pixels, width), nn.Dense(width, pixels)
        self.class_token = Parameter(ops.zeros((1, 1, width)), name="class_token")
        self.mask_token = Parameter(ops.zeros((1, 1, width), ms.float32), name="mask_token")
        self.positions = Parameter(sine_table(patches + 1, width), requires_grad=False)
        self.encoder, self.decoder = Block(width), Block(width)

    def construct(self, images, noise):
        target = patchify(images, 2)
        x = self.embed(target) + self.positions[:, 1:, :]
        n, length, width = x.shape
        shuffle = ops.argsort(noise, axis=1)
        restore = ops.sort(shuffle.astype(ms.float32), axis=1)[1]
        visible = shuffle[:, : self.keep].unsqueeze(-1).tile((1, 1, width))
        first = (self.class_token + self.positions[:, :1]).broadcast_to((n, -1, -1))
        x = self.encoder(ops.cat((first, ops.gather_elements(x, 1, visible)), 1))
        hidden = ops.tile(self.mask_token, (n, length - self.keep, 1))
        body = ops.gather(ops.cat([x[:, 1:], hidden], 1), restore, 1, batch_dims=1)
        x = self.decoder(ops.cat([x[:, :1], body], 1) + self.positions)
        prediction = self.predict(x)[:, 1:]
        mask = ops.ones((n, length))
        mask[:, : self.keep] = 0
        mask = mask.gather_elements(1, restore)
        spread = target.var(axis=-1, ddof=1, keepdims=True)
        target = (target - target.mean(-1, keep_dims=True)) / (spread + 1e-6) ** 0.5
        loss = ((prediction - target) ** 2).mean(axis=-1)
        return (loss * mask).sum() / mask.sum(), prediction, mask


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(106)
    net = fill(MaskedAutoencoder(), rng)
    schedule = nn.ExponentialDecayLR(0.01, 0.5, 2)
    optimizer = nn.AdamWeightDecay(net.trainable_params(), schedule, 0.9, 0.95, 1e-4, 0.05)
    grad_fn = ops.value_and_grad(net, None, weights=optimizer.parameters, has_aux=True)
    images, losses = Tensor.from_numpy(randn(rng, 3, 2, 6, 6)), []
    for _ in range(4):
        (loss, prediction, mask), grads = grad_fn(images, Tensor(randn(rng, 3, 9)))
        optimizer(grads)
        losses.append(loss.numpy())
    return {
        "losses": np.array(losses),
        "prediction": prediction.asnumpy(),
        "mask": mask.asnumpy(),
        "mask_token": net.mask_token.value().asnumpy(),
    }
