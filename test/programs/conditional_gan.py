"""A GAN conditioned on class labels, with one loss cell and one training cell per player."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Player(nn.Cell):
    def __init__(self, cin, cout, last):
        super().__init__()
        self.embed = nn.Embedding(4, 3)
        self.body = nn.SequentialCell(
            nn.Dense(cin + 3, 12, has_bias=False),
            nn.BatchNorm1d(12),
            nn.LeakyReLU(0.2),
            nn.Dense(12, cout),
            last,
        )

    def construct(self, x, label):
        return self.body(ops.concat((x, self.embed(label)), -1))


class GeneratorLoss(nn.Cell):
    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic = generator, critic
        self.bce = nn.BCEWithLogitsLoss()

    def construct(self, z, label):
        out = self.critic(self.generator(z, label), label)
        return self.bce(out, ops.OnesLike()(out))


class CriticLoss(GeneratorLoss):
    def construct(self, real, z, label):
        fake = self.critic(ops.stop_gradient(self.generator(z, label)), label)
        real = self.critic(real, label)
        return self.bce(real, ops.full_like(real, 0.9)) + self.bce(fake, ops.ZerosLike()(fake))


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(8)
    generator, critic = fill(Player(5, 9, nn.Tanh()), rng), fill(Player(9, 1, nn.Identity()), rng)
    loss_g, loss_d = GeneratorLoss(generator, critic), CriticLoss(generator, critic)
    train_g = nn.TrainOneStepCell(
        loss_g, nn.Adam(generator.trainable_params(), 5e-3, 0.5, eps=1e-4)
    ).set_train()
    train_d = nn.TrainOneStepCell(
        loss_d, nn.Adam(critic.trainable_params(), 5e-3, 0.5, eps=1e-4)
    ).set_train()
    losses = []
    for _ in range(3):
        real, z = Tensor(np.tanh(randn(rng, 8, 9))), Tensor(randn(rng, 8, 5))
        label = Tensor(rng.randint(0, 4, 8), ms.int32)
        losses.append([train_d(real, z, label).asnumpy(), train_g(z, label).asnumpy()])
    generator.set_train(False)
    samples = generator(ops.tile(Tensor(randn(rng, 1, 5)), (4, 1)), ops.arange(4))
    return {"losses": np.array(losses), "samples": samples.reshape(4, 3, 3).asnumpy()}
