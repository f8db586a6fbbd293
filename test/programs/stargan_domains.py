"""StarGAN's adversarial, domain and reconstruction losses with one generator for all domains."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Generator(nn.Cell):
    def __init__(self):
        super().__init__()
        self.main = nn.SequentialCell(
            nn.Conv2d(6, 4, 4, 2, "pad", 1),
            nn.GroupNorm(4, 4),
            nn.ReLU(),
            nn.Conv2dTranspose(4, 3, 4, 2, "pad", 1),
            nn.Tanh(),
        )

    def construct(self, x, domain):
        planes = ops.broadcast_to(domain[:, :, None, None], (-1, -1, x.shape[2], x.shape[3]))
        return self.main(ops.cat([x, planes], axis=1))


class Critic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.main = nn.SequentialCell(
            nn.Conv2d(3, 4, 4, 2, "pad", 1, has_bias=True), nn.LeakyReLU(0.01)
        )
        self.source = nn.Conv2d(4, 1, 3)
        self.domain = nn.Conv2d(4, 3, 4, pad_mode="valid")

    def construct(self, x):
        h = self.main(x)
        return self.source(h), self.domain(h).squeeze((2, 3))


def run():
    rng = np.random.RandomState(9)
    gen, critic = fill(Generator(), rng), fill(Critic(), rng)
    opt_g, opt_d = nn.SGD(gen.trainable_params(), 0.02), nn.SGD(critic.trainable_params(), 0.02)

    def critic_loss(x, own, other):
        real, guess = critic(x)
        fake, _ = critic(gen(x, other))
        hinge = ops.relu(1 - real).mean() + ops.relu(1 + fake).mean()
        return hinge + ops.binary_cross_entropy_with_logits(guess, own, reduction="sum") / len(x)

    def generator_loss(x, own, other):
        moved = gen(x, other)
        fake, guess = critic(moved)
        domain = ops.binary_cross_entropy_with_logits(guess, other)
        back = ops.l1_loss(gen(moved, own), x)
        return -fake.mean() + domain + 10 * back, domain, back

    grad_d = ms.value_and_grad(critic_loss, None, opt_d.parameters)
    grad_g = ms.value_and_grad(generator_loss, None, opt_g.parameters, has_aux=True)
    x = Tensor(np.tanh(randn(rng, 3, 3, 8, 8)))
    own = ops.one_hot(Tensor([0, 1, 2]), 3).astype(ms.float32)
    other = own[Tensor([2, 0, 1])]
    losses = []
    for _ in range(3):
        loss, grads = grad_d(x, own, other)
        opt_d(grads)
        terms, grads = grad_g(x, own, other)
        opt_g(grads)
        losses.append([term.item() for term in (loss, *terms)])
    return {"losses": np.array(losses), "moved": ((gen(x, other)[0] + 1) / 2).clamp(0, 1).asnumpy()}
