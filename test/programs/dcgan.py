"""A convolutional GAN: two optimizers take turns in one jitted step."""

import mindspore as ms
import numpy as np
from _seeded import randn
from mindspore import nn, ops


class Generator(nn.Cell):
    def __init__(self, noise, width):
        super().__init__()
        self.body = nn.SequentialCell(
            nn.Conv2dTranspose(noise, width * 2, 4, 1, "valid"),
            nn.BatchNorm2d(width * 2),
            nn.ReLU(),
            nn.Conv2dTranspose(width * 2, width, 4, 2, "pad", 1),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2dTranspose(width, 1, 4, 2, "same"),
            nn.Tanh(),
        )

    def construct(self, z):
        return self.body(z)


class Discriminator(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.body = nn.SequentialCell()
        self.body.append(nn.Conv2d(1, width, 4, 2, "pad", 1))
        self.body.append(nn.LeakyReLU(0.2))
        self.body.append(nn.Conv2d(width, width * 2, 4, 2, "pad", 1))
        self.body.append(nn.BatchNorm2d(width * 2))
        self.body.append(nn.LeakyReLU(alpha=0.2))
        self.body.append(nn.Conv2d(width * 2, 1, 4, 1, "valid"))
        self.sigmoid = nn.Sigmoid()

    def construct(self, x):
        out = self.body(x)
        return self.sigmoid(out.reshape(out.shape[0], -1))


def init_weights(net, rng):
    for _, cell in net.cells_and_names():
        if isinstance(cell, (nn.Conv2d, nn.Conv2dTranspose)):
            cell.weight.set_data(ms.Tensor(0.15 * randn(rng, *cell.weight.shape)))
        elif isinstance(cell, nn.BatchNorm2d):
            cell.gamma.set_data(ms.Tensor(1 + 0.05 * randn(rng, cell.num_features)))
            cell.beta.set_data(ms.common.initializer.initializer("zeros", cell.beta.shape))


def run():
    rng = np.random.RandomState(4)
    generator, discriminator = Generator(5, 3), Discriminator(3)
    init_weights(generator, rng)
    init_weights(discriminator, rng)
    criterion = nn.BCELoss(reduction="mean")
    opt_g = nn.Adam(generator.trainable_params(), learning_rate=2e-3, beta1=0.5, eps=1e-4)
    opt_d = nn.Adam(discriminator.trainable_params(), learning_rate=2e-3, beta1=0.5, eps=1e-4)
    opt_g.update_parameters_name("opt_g.")
    opt_d.update_parameters_name("opt_d.")

    def generator_loss(z, real_label):
        fakes = generator(z)
        return criterion(discriminator(fakes), real_label), fakes

    def discriminator_loss(reals, fakes, real_label):
        on_reals = criterion(discriminator(reals), real_label)
        return (on_reals + criterion(discriminator(fakes), ops.zeros_like(real_label))) / 2

    grad_g = ms.value_and_grad(generator_loss, None, opt_g.parameters, has_aux=True)
    grad_d = ms.value_and_grad(discriminator_loss, None, opt_d.parameters)

    @ms.jit
    def train_step(reals, z):
        real_label = ops.ones((reals.shape[0], 1), ms.float32)
        (loss_g, fakes), grads = grad_g(z, real_label)
        opt_g(grads)
        loss_d, grads = grad_d(reals, fakes, real_label)
        opt_d(grads)
        return loss_g, loss_d

    generator.set_train()
    discriminator.set_train()
    losses = []
    for _ in range(3):
        reals = ms.Tensor(np.tanh(randn(rng, 4, 1, 16, 16)))
        losses.append([x.asnumpy() for x in train_step(reals, ms.Tensor(randn(rng, 4, 5, 1, 1)))])
    generator.set_train(False)
    picture = generator(ms.Tensor(randn(rng, 1, 5, 1, 1))).transpose(0, 2, 3, 1)
    return {"losses": np.array(losses), "picture": picture.asnumpy()}
