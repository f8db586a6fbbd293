"""A vector-quantised autoencoder with a straight-through gradient and a moving-average codebook."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Parameter, Tensor, mint, nn, ops

CODES, DIM = 6, 3


class Quantizer(nn.Cell):
    def __init__(self, codebook, decay=0.8):
        super().__init__()
        self.decay = decay
        self.codebook = Parameter(Tensor(codebook), requires_grad=False)
        self.sums = Parameter(Tensor(codebook.copy()), requires_grad=False)
        self.sizes = Parameter(ops.ones(CODES), requires_grad=False)

    def construct(self, z):
        z = z.movedim(1, -1)
        flat = ops.stop_gradient(z).reshape(-1, DIM)
        distance = mint.sum(flat**2, dim=1, keepdim=True) + mint.sum(self.codebook**2, dim=1)
        distance = distance - 2 * mint.matmul(flat, self.codebook.t())
        codes = ops.argmin(distance, axis=1)
        onehot = ops.one_hot(codes, CODES).astype(z.dtype)
        quantized = ops.stop_gradient(ops.matmul(onehot, self.codebook).view(z.shape))
        if self.training:
            self.sizes = self.decay * self.sizes + (1 - self.decay) * onehot.sum(0)
            ops.assign_add(self.sums, (1 - self.decay) * (ops.matmul(onehot.T, flat) - self.sums))
            ops.assign(self.codebook, self.sums / (self.sizes.unsqueeze(1) + 1e-5))
        commitment = ops.mean((z - quantized) ** 2)
        usage = onehot.mean(0)
        perplexity = ops.exp(-ops.sum(usage * ops.log(usage + 1e-10)))
        quantized = z + ops.stop_gradient(quantized - z)
        return quantized.movedim(-1, 1), commitment, perplexity, codes.view(z.shape[:-1])


class VQVAE(nn.Cell):
    def __init__(self, codebook):
        super().__init__()
        self.encoder = nn.SequentialCell(
            nn.Conv2d(1, 4, 4, stride=2, pad_mode="pad", padding=1, has_bias=True),
            nn.GroupNorm(2, 4),
            nn.ReLU(),
            nn.Conv2d(4, DIM, 1),
        )
        self.quantizer = Quantizer(codebook)
        self.decoder = nn.SequentialCell(
            nn.Conv2dTranspose(DIM, 4, 4, stride=2, pad_mode="pad", padding=1, has_bias=True),
            nn.Tanh(),
            nn.Conv2d(4, 1, 3, has_bias=True),
            nn.Sigmoid(),
        )

    def construct(self, x):
        quantized, commitment, perplexity, codes = self.quantizer(self.encoder(x))
        return self.decoder(quantized), commitment, perplexity, codes


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.RandomState(116)
    net = fill(VQVAE(0.7 * randn(rng, CODES, DIM)), rng).set_train()
    images = Tensor(rng.rand(2, 1, 8, 8).astype(np.float32))
    optimizer = nn.Adam(net.trainable_params(), 5e-3, eps=1e-5, use_amsgrad=True)
    criterion = nn.BCELoss(reduction="mean")

    def forward_fn(x):
        rebuilt, commitment, perplexity, _ = net(x)
        return criterion(rebuilt, x) + 0.25 * commitment, perplexity

    grad_fn, history = ms.value_and_grad(forward_fn, None, optimizer.parameters, has_aux=True), []
    for _ in range(4):
        (loss, perplexity), grads = grad_fn(images)
        optimizer(grads)
        history.append((loss.asnumpy(), perplexity.asnumpy()))
    rebuilt, _, _, codes = net.set_train(False)(images)
    return {
        "history": np.array(history),
        "rebuilt": rebuilt.asnumpy(),
        "codes": codes.asnumpy(),
        "used": ops.unique(codes.flatten())[0].asnumpy(),
        "codebook": net.quantizer.codebook.asnumpy(),
        "sizes": net.quantizer.sizes.asnumpy(),
    }
