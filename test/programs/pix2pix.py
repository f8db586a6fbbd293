"""Pix2Pix: a recursively built U-Net against a patch discriminator, with an L1 term."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import dataset, nn, ops, value_and_grad


class SkipBlock(nn.Cell):
    def __init__(self, outer, inner, submodule=None, outermost=False):
        super().__init__()
        self.outermost = outermost
        down = nn.Conv2d(outer, inner, 4, stride=2, pad_mode="pad", padding=1)
        width = inner if submodule is None else 2 * inner
        up = nn.Conv2dTranspose(width, outer, 4, 2, "pad", 1, has_bias=outermost)
        if outermost:
            layers = [down, submodule, nn.ReLU(), up, nn.Tanh()]
        elif submodule is None:
            layers = [nn.LeakyReLU(0.2), down, nn.ReLU(), up, nn.BatchNorm2d(outer)]
        else:
            layers = [nn.LeakyReLU(0.2), down, nn.BatchNorm2d(inner, affine=False), submodule]
            layers += [nn.ReLU(), up, nn.BatchNorm2d(outer), nn.Dropout(p=0.0)]
        self.model = nn.SequentialCell(layers)

    def construct(self, x):
        out = self.model(x)
        return out if self.outermost else ops.concat((out, x), axis=1)


class PatchDiscriminator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Conv2d(2, 4, 4, 2, pad_mode="pad", padding=1, has_bias=True),
            nn.LeakyReLU(alpha=0.2),
            nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1)), mode="REFLECT"),
            nn.Conv2d(4, 6, 4, 2, pad_mode="valid"),
            nn.BatchNorm2d(6),
            nn.LeakyReLU(alpha=0.2),
            nn.Conv2d(6, 1, 4, 1, pad_mode="pad", padding=1),
        )

    def construct(self, source, picture):
        return self.features(ops.concat((source, picture), axis=1))


class Pix2Pix(nn.Cell):
    def __init__(self, generator, discriminator):
        super().__init__(auto_prefix=True)
        self.generator, self.discriminator = generator, discriminator

    def construct(self, source):
        return self.generator(source)


def run():
    rng = np.random.RandomState(104)
    generator = SkipBlock(1, 3, SkipBlock(3, 4, SkipBlock(4, 4)), outermost=True)
    critic = PatchDiscriminator()
    net = fill(Pix2Pix(generator, critic), rng).set_train()
    bce, l1 = nn.BCEWithLogitsLoss(), nn.L1Loss()

    def critic_loss(source, real):
        on_fake, on_real = critic(source, generator(source)), critic(source, real)
        return 0.5 * (bce(on_fake, ops.zeros_like(on_fake)) + bce(on_real, ops.ones_like(on_real)))

    def generator_loss(source, real):
        fake = generator(source)
        verdict = critic(source, fake)
        return bce(verdict, ops.ones_like(verdict)) + 10 * l1(fake, real)

    settings = {"learning_rate": [2e-3, 2e-3, 1e-3, 5e-4], "beta1": 0.5, "eps": 1e-4}
    d_opt = nn.Adam(critic.trainable_params(), **settings)
    g_opt = nn.Adam(generator.trainable_params(), **settings)
    d_grad = value_and_grad(critic_loss, None, critic.trainable_params())
    g_grad = value_and_grad(generator_loss, None, generator.trainable_params())
    sources = randn(rng, 4, 1, 16, 16)
    columns = {"source": sources, "real": np.tanh(sources[..., ::-1])}
    pairs = dataset.NumpySlicesDataset(columns, shuffle=False).batch(2, drop_remainder=True)
    losses = []
    for batch in pairs.repeat(2).create_dict_iterator(output_numpy=True, num_epochs=1):
        source, real = ms.Tensor(batch["source"]), ms.Tensor(batch["real"])
        d_loss, d_grads = d_grad(source, real)
        g_loss, g_grads = g_grad(source, real)
        d_opt(d_grads)
        g_opt(g_grads)
        losses.append([d_loss.asnumpy(), g_loss.asnumpy()])
    net.set_train(False)
    fake = net(source)
    verdict = critic(source, fake)
    return {"losses": np.array(losses), "fake": fake.asnumpy(), "verdict": verdict.asnumpy()}
