"""A conditional variational autoencoder in the `mint` style, with a stepped learning rate."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import mint, nn, ops
from mindspore.experimental import optim


class VAE(nn.Cell):
    def __init__(self, pixels=16, hidden=12, latent=3, classes=4):
        super().__init__()
        self.classes = classes
        self.encoder = nn.SequentialCell(nn.Dense(pixels + classes, hidden), nn.Mish())
        self.heads = nn.CellDict(
            {"mean": nn.Dense(hidden, latent), "log_var": nn.Dense(hidden, latent)}
        )
        self.hidden = mint.nn.Linear(latent + classes, hidden)
        self.out = mint.nn.Linear(hidden, pixels)

    def condition(self, x, label):
        return mint.cat([x, ops.one_hot(label, self.classes).astype(x.dtype)], dim=1)

    def encode(self, x, label):
        hidden = self.encoder(self.condition(x.flatten(start_dim=1), label))
        return self.heads["mean"](hidden), self.heads["log_var"](hidden)

    def decode(self, z, label):
        return mint.sigmoid(
            self.out(mint.nn.functional.relu(self.hidden(self.condition(z, label))))
        )

    def construct(self, x, label, noise):
        mean, log_var = self.encode(x, label)
        return self.decode(mean + noise * mint.exp(0.5 * log_var), label), mean, log_var


def run():
    ms.set_device("CPU")
    rng = np.random.RandomState(13)
    model = fill(VAE(), rng)
    optimizer = optim.AdamW(model.trainable_params(), lr=0.01, eps=1e-4, weight_decay=0.1)
    scheduler = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)

    def forward(x, label, noise):
        rebuilt, mean, log_var = model(x, label, noise)
        error = ops.binary_cross_entropy(rebuilt, x.view(-1, 16), reduction="sum")
        divergence = -0.5 * mint.sum(1 + log_var - mean.pow(2) - log_var.exp())
        return (error + divergence) / len(x), error, divergence

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    losses, rates = [], []
    for _ in range(4):
        x = (ms.tensor(rng.rand(6, 1, 4, 4), dtype=ms.float32) > 0.5).float()
        label = ms.tensor(rng.randint(0, 4, 6))
        parts, grads = grad_fn(x, label, ms.tensor(randn(rng, 6, 3)))
        optimizer(grads)
        scheduler.step()
        losses.append([part.item() for part in parts])
        rates.append(float(scheduler.get_last_lr()[0]))

    with ms._no_grad():
        mean, _ = model.encode(x, label)
        mix = ops.linspace(0, 1, 5).unsqueeze(-1)
        path = model.decode((1 - mix) * mean[0] + mix * mean[1], label[:1].tile((5,)))
    return {
        "losses": np.array(losses),
        "rates": np.array(rates),
        "path": mint.reshape(path, (5, 4, 4)).numpy(),
        "spread": mint.mean(mint.square(mean - mean.mean(0)), dim=0).sqrt().numpy(),
    }
