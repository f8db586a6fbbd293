"""CycleGAN: two reflection-padded generators, two patch critics and a cycle loss."""

import itertools
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class ConvNormReLU(nn.Cell):
    def __init__(self, cin, cout, stride=1, pad_mode="REFLECT", use_relu=True):
        super().__init__()
        layers = [
            nn.Pad(paddings=((0, 0), (0, 0), (1, 1), (1, 1)), mode=pad_mode),
            nn.Conv2d(cin, cout, 3, stride, pad_mode="pad"),
            nn.GroupNorm(cout, cout, affine=False),
        ]
        if use_relu:
            layers.append(nn.LeakyReLU(0.2))
        self.features = nn.SequentialCell(layers)

    def construct(self, x):
        return self.features(x)


class Generator(nn.Cell):
    def __init__(self, width=4):
        super().__init__()
        self.down = ConvNormReLU(3, width, stride=2)
        self.residual = ConvNormReLU(width, width, use_relu=False)
        self.up = nn.Conv2dTranspose(width, width, 3, stride=2, pad_mode="same")
        self.norm = nn.BatchNorm2d(width, affine=False, use_batch_statistics=True)
        self.out = nn.SequentialCell(
            nn.ReflectionPad2d(1), nn.Conv2d(width, 3, 3, pad_mode="valid"), nn.Tanh()
        )

    def construct(self, x):
        x = self.down(x)
        return self.out(ops.leaky_relu(self.norm(self.up(x + self.residual(x))), alpha=0.2))


def discriminator():
    patches = nn.Conv2d(4, 1, 4, pad_mode="valid", has_bias=True)
    return nn.SequentialCell(ConvNormReLU(3, 4, 2, "CONSTANT"), nn.ZeroPad2d((1, 0, 1, 0)), patches)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(34)
    nets = {"g_a": Generator(), "g_b": Generator(), "d_a": discriminator(), "d_b": discriminator()}
    for name, net in nets.items():
        fill(net, rng).update_parameters_name(f"{name}.")
    g_a, g_b, d_a, d_b = nets.values()
    mse, l1 = nn.MSELoss(reduction="mean"), nn.L1Loss("mean")

    def gan_loss(predict, is_real):
        return mse(predict, ops.ones_like(predict) * ops.cast(Tensor(is_real), predict.dtype))

    def generator_forward(a, b):
        fake_b, fake_a = g_a(a), g_b(b)
        fooling = gan_loss(d_b(fake_b), True) + gan_loss(d_a(fake_a), True)
        cycle = l1(g_b(fake_b), a) + l1(g_a(fake_a), b)
        return fooling + 10.0 * cycle + 5.0 * ops.l1_loss(g_a(b), b), fake_a, fake_b

    def critic_forward(a, b, fake_a, fake_b):
        real = gan_loss(d_a(a), True) + gan_loss(d_b(b), True)
        return (real + gan_loss(d_a(fake_a), False) + gan_loss(d_b(fake_b), False)) * 0.5

    critics = list(itertools.chain(d_a.trainable_params(), d_b.trainable_params()))
    opt_g = nn.Adam(g_a.trainable_params() + g_b.trainable_params(), 2e-3, beta1=0.5, eps=1e-2)
    opt_d = nn.Adam(critics, [2e-3, 2e-3, 1e-3], beta1=0.5, eps=1e-2)
    grad_g = ms.value_and_grad(generator_forward, None, opt_g.parameters, has_aux=True)
    grad_d = ms.value_and_grad(critic_forward, None, opt_d.parameters)
    a, b, losses = Tensor(randn(rng, 1, 3, 8, 8)).tanh(), Tensor(randn(rng, 1, 3, 8, 8)).tanh(), []
    for _ in range(3):
        d_a.set_grad(False)
        (loss_g, *fakes), grads = grad_g(a, b)
        opt_g(grads)
        d_a.set_grad(True)
        loss_d, grads = grad_d(a, b, *(Tensor(fake.asnumpy()) for fake in fakes))
        opt_d(grads)
        losses.append([loss_g.asnumpy(), loss_d.asnumpy()])
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder, "g_a.ckpt"))
        ms.save_checkpoint(g_a, path, append_dict={"epoch": 3})
        saved = ms.load_checkpoint(path)
    epoch, restored = saved.pop("epoch"), Generator()
    ms.load_param_into_net(restored, {k.removeprefix("g_a."): v for k, v in saved.items()}, True)
    return {"losses": np.array(losses), "epoch": epoch.asnumpy(), "fake": restored(a).asnumpy()}
