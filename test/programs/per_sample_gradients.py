"""Gradients of single samples by vmap and by a loop, clipped and noised for private training."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = nn.Dense(5, 6), nn.Dense(6, 3)
        self.act = nn.Tanh()

    def construct(self, x):
        return self.fc2(self.act(self.fc1(x)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(118)
    net = fill(Classifier(), rng)
    x, labels = Tensor(randn(rng, 6, 5)), Tensor(rng.randint(0, 3, 6), ms.int32)
    targets = ops.eye(3)[labels]
    optimizer = nn.SGD(net.trainable_params(), learning_rate=0.3)
    weights = optimizer.parameters

    def sample_loss(sample, target):
        logits = net(ops.expand_dims(sample, 0))
        return -(ops.log_softmax(logits, -1) * target).sum()

    grad_fn = ms.value_and_grad(sample_loss, None, weights)
    batched = ms.vmap(grad_fn, in_axes=(0, 0))

    @ms.jit
    def private_step(samples, targets, noises):
        losses, grads = batched(samples, targets)
        flat = ops.concat([grad.reshape(grad.shape[0], -1) for grad in grads], axis=1)
        norms = flat.square().sum(1).sqrt()
        factor = ops.clip_by_value(2.0 / (norms + 1e-6), clip_value_max=1.0)
        noisy = ()
        for i in range(len(grads)):
            clipped = grads[i] * factor.reshape((-1,) + (1,) * (grads[i].ndim - 1))
            noisy += ((clipped.sum(0) + 0.1 * noises[i]) / samples.shape[0],)
        optimizer(noisy)
        return losses, norms, flat

    looped = ops.stack([grad_fn(x[i], targets[i])[1][0] for i in range(len(x))]).asnumpy()
    vectorised = batched(x, targets)[1][0].asnumpy()
    history = []
    for _ in range(3):
        noises = ms.mutable(tuple(Tensor(randn(rng, *weight.shape)) for weight in weights))
        losses, norms, flat = private_step(x, targets, noises)
        history.append(losses.asnumpy())
    return {
        "losses": np.array(history),
        "looped": looped,
        "vectorised": vectorised,
        "norms": norms.asnumpy(),
        "influence": ops.matmul(flat, flat.T).asnumpy(),
        "saliency": ms.vmap(ms.grad(sample_loss))(x, targets).asnumpy(),
    }
