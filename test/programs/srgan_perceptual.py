"""SRGAN: a sub-pixel generator with perceptual, adversarial and smoothness losses."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import Tensor, mint, nn, ops


class Upscaler(nn.Cell):
    def __init__(self):
        super().__init__()
        self.head = nn.SequentialCell(nn.Conv2d(3, 4, 3, has_bias=True), nn.PReLU(4))
        self.body = nn.SequentialCell(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4))
        self.tail = nn.SequentialCell(
            nn.Conv2d(4, 8, 3), nn.PixelShuffle(2), nn.PReLU(), nn.Conv2d(2, 3, 3)
        )

    def construct(self, x):
        x = self.head(x)
        return (mint.tanh(self.tail(x + self.body(x))) + 1) / 2


def run():
    rng = np.random.RandomState(28)
    generator = fill(Upscaler(), rng).set_train()
    critic = fill(
        nn.SequentialCell(
            nn.Conv2d(3, 4, 3, 2),
            nn.LeakyReLU(),
            nn.Flatten(),
            nn.Dense(64, 1, activation="sigmoid"),
        ),
        rng,
    )
    features = fill(nn.SequentialCell(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2, 2)), rng)
    for param in features.get_parameters():
        param.requires_grad = False
    opt_g, opt_d = (
        nn.Adam(generator.trainable_params(), 3e-3, eps=1e-4),
        nn.Adam(critic.trainable_params(), 3e-3, eps=1e-4),
    )
    bce, mse = nn.BCELoss(reduction="mean"), nn.MSELoss()
    sharp = Tensor(rng.rand(3, 3, 8, 8), ms.float32)
    small = ops.interpolate(sharp, size=(4, 4), mode="bicubic")
    ones = mint.ones((3, 1))

    def generator_loss(low, high):
        fake = generator(low)
        rough = mint.mean(mint.square(fake[..., 1:] - fake[..., :-1]))
        return mse(fake, high) + 0.5 * mse(features(fake), features(high)) + 0.01 * bce(
            critic(fake), ones
        ) + 0.1 * rough, fake

    def critic_loss(fake, high):
        return bce(critic(high), ones) + bce(critic(fake), 1 - ones)

    losses = []
    for _ in range(3):
        (loss_g, fake), grads = ops.value_and_grad(
            generator_loss, None, opt_g.parameters, has_aux=True
        )(small, sharp)
        opt_g(grads)
        loss_d, grads = ops.value_and_grad(critic_loss, None, opt_d.parameters)(fake, sharp)
        opt_d(grads)
        losses.append((loss_g.asnumpy(), loss_d.asnumpy()))
    return {
        "losses": np.array(losses),
        "small": small.asnumpy(),
        "picture": generator.set_train(False)(small[:1]).asnumpy(),
    }
