"""A convolutional denoising autoencoder, judged by its signal-to-noise ratio."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Denoiser(nn.Cell):
    def __init__(self):
        super().__init__()
        self.encode = nn.SequentialCell(
            nn.Conv2d(1, 4, 3, 2, has_bias=True),
            nn.ELU(),
            nn.Flatten(),
            nn.Dense(64, 10, activation="tanh"),
        )
        self.widen = nn.Dense(10, 64, activation=nn.ReLU())
        self.decode = nn.Conv2dTranspose(
            4, 1, 3, 2, pad_mode="pad", padding=1, output_padding=1, has_bias=True
        )

    def construct(self, x):
        code = self.encode(x)
        return self.decode(self.widen(code).view(-1, 4, 4, 4)).sigmoid(), code


def run():
    rng = np.random.RandomState(7)
    net = fill(Denoiser(), rng)
    clean = rng.rand(8, 1, 8, 8).astype(np.float32)
    noisy = np.clip(clean + 0.2 * randn(rng, *clean.shape), 0, 1)
    data = ds.NumpySlicesDataset((noisy, clean), ["noisy", "clean"], shuffle=False).batch(4)
    optimizer = nn.Adadelta(net.trainable_params(), learning_rate=1.0, rho=0.9, epsilon=1e-4)

    def forward(noisy, clean):
        out, code = net(noisy)
        return ops.binary_cross_entropy(out, clean) + 0.05 * code.abs().mean(), out

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    error, losses = ms.train.MAE(), []
    batches = data.create_dict_iterator(num_epochs=2)
    for _ in range(2):
        error.clear()
        for batch in batches:
            (loss, out), grads = grad_fn(batch["noisy"], batch["clean"])
            optimizer(grads)
            error.update(out, batch["clean"])
            losses.append(float(loss))
    out, code = net(Tensor.from_numpy(noisy))
    psnr = -10 * ops.log10((out - Tensor(clean)).square().mean(axis=(1, 2, 3)))
    return {
        "losses": np.array(losses),
        "psnr": psnr.asnumpy(),
        "code": code.asnumpy(),
        "error": np.array(error.eval(), np.float64),
    }
