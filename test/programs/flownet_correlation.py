"""Optical flow from a correlation volume, with end-point and warping errors."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P


class FlowNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(nn.Conv2d(2, 4, 3, 2, has_bias=True), nn.LeakyReLU(0.1))
        self.predict = nn.Conv2d(13, 2, 3, has_bias=True)
        self.upsample = nn.Conv2dTranspose(2, 2, 4, 2, pad_mode="pad", padding=1)
        self.pad = P.Pad(((0, 0), (0, 0), (1, 1), (1, 1)))

    def construct(self, first, second):
        a, b = self.features(first), self.pad(self.features(second))
        _, _, h, w = a.shape
        volume = []
        for dy in range(3):
            for dx in range(3):
                volume.append((a * b[:, :, dy : dy + h, dx : dx + w]).mean(1))
        coarse = self.predict(ops.concat((ops.leaky_relu(ops.stack(volume, 1), 0.1), a), 1))
        return coarse, self.upsample(coarse)


def warp(image, flow):
    line = ops.linspace(-1.0, 1.0, 8)
    ys, xs = ops.meshgrid(line, line, indexing="ij")
    return ops.grid_sample(
        image,
        ops.stack((xs, ys), -1) + flow.permute(0, 2, 3, 1) / 3.5,
        padding_mode="border",
        align_corners=True,
    )


def run():
    rng = np.random.RandomState(27)
    net = fill(FlowNet(), rng)
    first = Tensor(randn(rng, 2, 2, 8, 8))
    second = Tensor(np.roll(first.asnumpy(), 1, 3))
    truth = ops.zeros((2, 2, 8, 8))
    truth[:, 0] = 1.0
    optimizer = nn.Adam(net.trainable_params(), 5e-3, eps=1e-4)

    def forward(a, b):
        coarse, fine = net(a, b)
        error = ops.sqrt(((fine - truth) ** 2).sum(1)).mean()
        error += 0.3 * ops.smooth_l1_loss(coarse, ops.avg_pool2d(truth, 2, 2), reduction="mean")
        return error + 0.1 * ops.mse_loss(warp(b, fine), a)

    grad_fn = ms.value_and_grad(forward, None, optimizer.parameters)
    losses = []
    for _ in range(3):
        loss, grads = grad_fn(first, second)
        optimizer(grads)
        losses.append(loss.asnumpy())
    flow = net(first, second)[1]
    return {
        "losses": np.array(losses),
        "flow": flow[0].asnumpy(),
        "warped": warp(second, flow)[0].asnumpy(),
    }
