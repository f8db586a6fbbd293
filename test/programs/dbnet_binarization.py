"""DBNet: probability and threshold maps joined by a differentiable step, returned in a dict."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops


def head():
    return nn.SequentialCell(
        nn.Conv2d(4, 3, 3),
        nn.BatchNorm2d(3),
        nn.ReLU(),
        nn.Conv2dTranspose(3, 1, 2, 2, has_bias=True),
        nn.Sigmoid(),
    )


class DbNet(nn.Cell):
    def __init__(self, k=10):
        super().__init__()
        self.k, self.c2, self.c3 = k, nn.Conv2d(3, 4, 3, 2), nn.Conv2d(4, 4, 3, 2)
        self.binarize, self.thresh = head(), head()

    def construct(self, x):
        c2 = ops.relu(self.c2(x))
        fused = c2 + ops.ResizeNearestNeighbor((c2.shape[2], c2.shape[3]))(self.c3(c2))
        maps = {"binary": self.binarize(fused)}
        if self.training:
            maps["thresh"] = self.thresh(fused)
            maps["step"] = ops.reciprocal(1 + ops.exp(-self.k * (maps["binary"] - maps["thresh"])))
        return maps


def run():
    rng = np.random.RandomState(708)
    net = fill(DbNet(), rng).set_train()
    text = ops.zeros((2, 1, 8, 8), ms.float32)
    text[0, :, 2:4, 1:7] = 1
    text[1, :, 4:7, 2:5] = 1
    border = nn.MaxPool2d(3, 1, "same")(text) - text
    x = Tensor(randn(rng, 2, 3, 8, 8)) + text
    bce = nn.BCELoss(reduction="none")

    def forward(x):
        maps = net(x)
        each = bce(maps["binary"], text)
        negatives, _ = ops.sort((each * (1 - text)).flatten(), descending=True)
        balanced = ((each * text).sum() + negatives[:63].sum()) / 84
        l1 = ((maps["thresh"] - 0.7).abs() * border).sum() / border.sum()
        dice = 1 - 2 * (maps["step"] * text).sum() / (maps["step"].sum() + text.sum())
        return balanced + 5 * l1 + dice, balanced, l1, dice

    optimizer = nn.Momentum(net.trainable_params(), 0.02, 0.9)
    grad_fn, losses = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True), []
    for _ in range(3):
        parts, grads = grad_fn(x)
        optimizer(grads)
        losses.append(ops.stack(parts).asnumpy())
    return {"losses": np.array(losses), "binary": net.set_train(False)(x)["binary"].asnumpy()}
