"""A tour of built-in and custom losses, then Model on a dataset with two label columns."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.train import LossMonitor, Model


class TwoLabelLoss(nn.LossBase):
    def construct(self, output, first, second):
        return 0.7 * self.get_loss(ops.abs(output - first)) + self.get_loss(
            ops.square(output - second), 0.3
        )


class WithTwoLabels(nn.Cell):
    def __init__(self, backbone, loss):
        super().__init__(auto_prefix=False)
        self.backbone, self.loss = backbone, loss

    def construct(self, data, first, second):
        return self.loss(self.backbone(data), first, second)


def run():
    rng = np.random.RandomState(720)
    logits, tags = Tensor(randn(rng, 4, 3)), Tensor(rng.rand(4, 3) > 0.5, ms.float32)
    losses = {
        "l1": nn.L1Loss("sum"),
        "rmse": nn.RMSELoss(),
        "mae": nn.MAELoss("none"),
        "smooth": nn.SmoothL1Loss(0.5),
        "weighted": nn.BCEWithLogitsLoss(pos_weight=Tensor([1.0, 2.0, 3.0])),
        "margin": nn.MultiLabelSoftMarginLoss(),
    }
    results = {name: loss(logits, tags).asnumpy() for name, loss in losses.items()}
    results["margin_grad"] = ms.grad(losses["margin"])(logits, tags).asnumpy()
    results["custom"] = TwoLabelLoss("sum")(logits, tags, 1 - tags).asnumpy()
    rows = [(x, 2 * x[:1] + 1, x[1:] - 1) for x in randn(rng, 12, 2)]
    data = ds.GeneratorDataset(rows, ["data", "first", "second"], shuffle=False).batch(4)
    net = fill(nn.Dense(2, 1), rng)
    model = Model(
        WithTwoLabels(net, TwoLabelLoss()), optimizer=nn.Momentum(net.trainable_params(), 0.05, 0.9)
    )
    model.train(2, data, callbacks=[LossMonitor(3)])
    metric = nn.Recall("multilabel")
    metric.clear()
    metric.update((logits > 0).astype(ms.float32).T, tags.T)
    return results | {
        "weight": net.weight.asnumpy(),
        "bias": net.bias.asnumpy(),
        "recall": np.array(metric.eval(average=True)),
    }
