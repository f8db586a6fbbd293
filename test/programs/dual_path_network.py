"""A dual path network: a residual and a dense path passed between blocks as a tuple."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P
from mindspore.train import Model


def bn_act_conv(cin, cout, kernel, group=1):
    return nn.SequentialCell(
        nn.BatchNorm2d(cin, eps=1e-3), nn.ReLU(), nn.Conv2d(cin, cout, kernel, group=group)
    )


class DualBlock(nn.Cell):
    def __init__(self, cin):
        super().__init__()
        self.a, self.b = bn_act_conv(cin, 4, 1), bn_act_conv(4, 6, 3, 2)

    def construct(self, x):
        if isinstance(x, tuple):
            residual, dense = x
        else:
            residual, dense = x[:, :4], x[:, 4:]
        out = self.b(self.a(P.Concat(1)((residual, dense))))
        return residual + out[:, :4, :, :], P.Concat(1)((dense, out[:, 4:, :, :]))


class Dpn(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem, self.pool = nn.Conv2d(3, 6, 3), nn.MaxPool2d(3, 2, pad_mode="same")
        self.blocks = nn.SequentialCell([DualBlock(6), DualBlock(8)])
        self.classifier = nn.Conv2d(10, 3, 1, has_bias=True)

    def construct(self, x):
        x = ops.concat(self.blocks(self.pool(self.stem(x))), 1)
        if self.training:
            return self.classifier(x.mean((2, 3), keep_dims=True)).view(-1, 3)
        x = self.classifier(x)
        return 0.5 * (P.ReduceMean()(x, (2, 3)) + P.ReduceMax()(x, (2, 3)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(704)
    net = fill(Dpn(), rng)
    x = randn(rng, 8, 3, 8, 8)
    data = ds.NumpySlicesDataset(
        {"x": x, "y": np.eye(3, dtype=np.float32)[rng.randint(0, 3, 8)]}, shuffle=False
    ).batch(4)
    optimizer = nn.SGD(net.trainable_params(), 0.02, momentum=0.9, loss_scale=128.0)
    manager = ms.FixedLossScaleManager(128.0, drop_overflow_update=False)
    model = Model(
        net,
        nn.SoftmaxCrossEntropyWithLogits(reduction="mean"),
        optimizer,
        loss_scale_manager=manager,
    )
    model.train(2, data, dataset_sink_mode=False)
    return {
        "logits": model.predict(Tensor(x)).asnumpy(),
        "classifier": net.classifier.weight.asnumpy(),
    }
