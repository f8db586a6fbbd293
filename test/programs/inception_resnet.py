"""Inception-ResNet: factorised branches added back at a small scale, then a reduction."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P
from mindspore.train import Model


class Unit(nn.Cell):
    def __init__(self, cin, cout, kernel, **options):
        super().__init__()
        self.conv, self.bn = (
            nn.Conv2d(cin, cout, kernel, **options),
            nn.BatchNorm2d(cout, eps=1e-3, momentum=0.9997),
        )

    def construct(self, x):
        return P.ReLU()(self.bn(self.conv(x)))


class InceptionResNet(nn.Cell):
    def __init__(self, scale=0.17):
        super().__init__()
        self.scale, self.stem, self.narrow = scale, Unit(3, 4, 3, pad_mode="valid"), Unit(4, 2, 1)
        self.wide = nn.SequentialCell(
            [Unit(4, 2, (1, 5), pad_mode="pad", padding=(0, 0, 2, 2)), Unit(2, 3, (5, 1))]
        )
        self.merge, self.reduce = (
            nn.Conv2d(5, 4, 1, has_bias=True),
            Unit(4, 3, 3, stride=2, pad_mode="valid"),
        )
        self.pool, self.average, self.fc = nn.MaxPool2d(3, 2), nn.AvgPool2d(3), nn.Dense(7, 4)

    def construct(self, x):
        x = self.stem(x)
        x = ops.relu(x + self.scale * self.merge(ops.concat([self.narrow(x), self.wide(x)], 1)))
        return self.fc(ops.flatten(self.average(ops.concat([self.reduce(x), self.pool(x)], 1))))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(801)
    net, x = fill(InceptionResNet(), rng), randn(rng, 8, 3, 9, 9)
    data = ds.NumpySlicesDataset((x, np.arange(8, dtype=np.int32) % 4), shuffle=False).batch(4)
    optimizer = nn.RMSProp(
        net.trainable_params(),
        nn.exponential_decay_lr(0.03, 0.9, 4, 2, 1),
        momentum=0.9,
        epsilon=1.0,
        weight_decay=4e-5,
    )
    model = Model(net, nn.SoftmaxCrossEntropyWithLogits(True, "mean"), optimizer, metrics={"loss"})
    model.train(2, data, dataset_sink_mode=False)
    return {
        "loss": np.array(model.eval(data)["loss"]),
        "logits": model.predict(Tensor(x)).asnumpy(),
    }
