"""LSGAN with a loss cell and a one-step trainer for each player."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import functional as F
from mindspore.ops import operations as P


class Generator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.project = nn.Dense(4, 16)
        self.decode = nn.SequentialCell(
            nn.Conv2dTranspose(4, 3, 3, 2),
            nn.BatchNorm2d(3),
            nn.ReLU(),
            nn.Conv2dTranspose(3, 1, 3, 2),
            nn.Tanh(),
        )

    def construct(self, z):
        return self.decode(self.project(z).view(-1, 4, 2, 2))


class CriticLoss(nn.Cell):
    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic, self.mse = generator, critic, nn.MSELoss()

    def construct(self, real, z):
        on_real, on_fake = self.critic(real), self.critic(F.stop_gradient(self.generator(z)))
        return 0.5 * (
            self.mse(on_real, P.OnesLike()(on_real)) + self.mse(on_fake, P.ZerosLike()(on_fake))
        )


class GeneratorLoss(CriticLoss):
    def construct(self, z):
        return 0.5 * P.ReduceMean()(P.SquaredDifference()(self.critic(self.generator(z)), 1.0))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(711)
    generator = fill(Generator(), rng)
    critic = fill(
        nn.SequentialCell(nn.Conv2d(1, 3, 5, 2), nn.LeakyReLU(), nn.Flatten(), nn.Dense(48, 1)), rng
    )
    generator.update_parameters_name("generator.")
    critic.update_parameters_name("critic.")
    d_step = nn.TrainOneStepCell(
        CriticLoss(generator, critic), nn.RMSProp(critic.trainable_params(), 0.01)
    ).set_train()
    g_step = nn.TrainOneStepCell(
        GeneratorLoss(generator, critic), nn.RMSProp(generator.trainable_params(), 0.01)
    ).set_train()
    losses = []
    for _ in range(3):
        real, z = Tensor(np.tanh(randn(rng, 4, 1, 8, 8))), Tensor(randn(rng, 4, 4))
        losses.append([d_step(real, z).asnumpy(), g_step(z).asnumpy()])
    return {"losses": np.array(losses), "fake": generator.set_train(False)(z).asnumpy()}
