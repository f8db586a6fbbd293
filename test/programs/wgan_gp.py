"""A conditional Wasserstein GAN whose critic is held by a gradient penalty."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Generator(nn.Cell):
    def __init__(self, latent, classes):
        super().__init__(auto_prefix=True)
        self.classes = classes
        self.fc = nn.Dense(latent + classes, 16)
        self.model = nn.SequentialCell()
        self.model.append(nn.Conv2dTranspose(4, 4, 4, 2, "pad", 1))
        self.model.append(nn.GroupNorm(2, 4))
        self.model.append(nn.ReLU())
        self.model.append(nn.Conv2d(4, 1, 3, has_bias=True))

    def construct(self, z, labels):
        code = ops.one_hot(labels, self.classes).astype(z.dtype)
        return ops.tanh(self.model(self.fc(ops.hstack((z, code))).reshape(-1, 4, 2, 2)))


class Critic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, 2, "pad", 1), nn.LeakyReLU(alpha=0.2), nn.Flatten()
        )
        self.head = nn.SequentialCell(nn.Dense(16, 8), nn.Tanh(), nn.Dense(8, 1, has_bias=False))

    def construct(self, x):
        return self.head(self.features(x))


class CriticLoss(nn.Cell):
    LAMBDA = 10

    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic = generator, critic
        self.gradient_op = ops.GradOperation()

    def construct(self, real, z, labels, alpha):
        fake = ops.stop_gradient(self.generator(z, labels))
        mixed = ops.lerp(real, fake, alpha.expand_as(real))
        slopes = self.gradient_op(self.critic)(mixed).view(real.shape[0], -1)
        penalty = ops.ReduceMean()((ops.Sqrt()(ops.Square()(slopes).sum(1) + 1e-12) - 1) ** 2)
        return self.critic(fake).mean() - self.critic(real).mean() + self.LAMBDA * penalty


class GeneratorLoss(nn.Cell):
    def __init__(self, generator, critic):
        super().__init__()
        self.generator, self.critic = generator, critic

    def construct(self, z, labels):
        return ops.neg(self.critic(self.generator(z, labels))).mean()


def run():
    ms.set_context(mode=ms.GRAPH_MODE, enable_graph_kernel=False)
    rng = np.random.RandomState(33)
    generator, critic = fill(Generator(5, 3), rng), fill(Critic(), rng)
    generator.update_parameters_name("generator.")
    critic.update_parameters_name("critic.")
    settings = {"learning_rate": 5e-3, "beta1": 0.5, "beta2": 0.9, "eps": 1e-3}
    train_d = nn.TrainOneStepCell(
        CriticLoss(generator, critic), nn.Adam(critic.trainable_params(), **settings)
    )
    train_g = nn.TrainOneStepCell(
        GeneratorLoss(generator, critic), nn.Adam(generator.trainable_params(), **settings)
    )
    labels, losses = Tensor([0, 1, 2, 1], ms.int32), []
    for i in range(4):
        real, z = Tensor(np.tanh(randn(rng, 4, 1, 4, 4))), Tensor(randn(rng, 4, 5))
        losses.append(train_d(real, z, labels, Tensor(rng.rand(4, 1, 1, 1), dtype=ms.float32)))
        if i % 2 == 1:
            losses.append(train_g(z, labels))
    samples = generator(z, labels).mul(0.5).add(0.5).clamp(0, 1)
    return {"losses": ops.stack(losses).asnumpy(), "samples": samples.asnumpy()}
