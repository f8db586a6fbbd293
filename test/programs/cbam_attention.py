"""Channel and spatial attention gates, with a forward hook that keeps the spatial map."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


class Cbam(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.shared = nn.SequentialCell(nn.Conv2d(width, 3, 1), nn.ReLU(), nn.Conv2d(3, width, 1))
        self.spatial = nn.SequentialCell(
            nn.Conv2d(2, 1, 7, pad_mode="pad", padding=3), nn.Sigmoid()
        )
        self.average, self.largest = nn.AdaptiveAvgPool2d(1), ops.ReduceMax(keep_dims=True)

    def construct(self, x):
        x = x * ops.sigmoid(self.shared(self.average(x)) + self.shared(self.largest(x, (2, 3))))
        peak, _ = ops.max(x, axis=1, keepdims=True)
        return x * self.spatial(ops.cat([ops.mean(x, 1, True), peak], 1)).expand_as(x)


def run():
    rng = np.random.RandomState(24)
    net = fill(
        nn.SequentialCell(nn.Conv2d(3, 6, 3), nn.SiLU(), Cbam(6), nn.Flatten(), nn.Dense(150, 3)),
        rng,
    )
    x, y = Tensor(randn(rng, 4, 3, 5, 5)), Tensor([0, 1, 2, 0], ms.int32)
    optimizer = nn.SGD(net.trainable_params(), 0.2)
    grad_fn = ms.value_and_grad(
        lambda image: ops.nll_loss(ops.log_softmax(net(image)), y), 0, optimizer.parameters
    )
    losses = []
    for _ in range(3):
        loss, (saliency, grads) = grad_fn(x)
        optimizer(grads)
        losses.append(loss.asnumpy())
    maps = []
    handle = net[2].spatial.register_forward_hook(
        lambda cell, inputs, output: maps.append(output.asnumpy())
    )
    logits = net(x)
    handle.remove()
    net(x)
    return {
        "losses": np.array(losses),
        "logits": logits.asnumpy(),
        "maps": np.array(maps),
        "saliency": saliency.abs().amax(1).asnumpy(),
    }
