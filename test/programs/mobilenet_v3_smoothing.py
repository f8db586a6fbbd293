"""MobileNetV3 units with a label-smoothing loss, through Model.train and Model.eval."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn
from mindspore.ops import functional as F
from mindspore.ops import operations as P
from mindspore.train import Callback, Model


class Unit(nn.Cell):
    def __init__(self, cin, mid, cout, size, stride, act):
        super().__init__()
        self.shortcut = stride == 1 and cin == cout
        self.expand = nn.Conv2dBnAct(cin, mid, 1, has_bn=True, activation=act)
        self.depthwise = nn.SequentialCell(
            nn.Conv2d(mid, mid, size, stride, group=mid),
            nn.BatchNorm2d(mid),
            nn.get_activation(act),
        )
        self.gate = nn.SequentialCell(
            nn.Conv2d(mid, 2, 1, has_bias=True),
            nn.ReLU(),
            nn.Conv2d(2, mid, 1, has_bias=True),
            nn.HSigmoid(),
        )
        self.project = nn.Conv2dBnAct(mid, cout, 1, has_bn=True)

    def construct(self, x):
        out = self.depthwise(self.expand(x))
        out = self.project(out * self.gate(out.mean((2, 3), keep_dims=True)))
        return x + out if self.shortcut else out


class SmoothedLoss(nn.LossBase):
    def __init__(self, classes, factor):
        super().__init__()
        self.on = Tensor(1 - factor, ms.float32)
        self.off = Tensor(factor / (classes - 1), ms.float32)
        self.onehot = P.OneHot()
        self.entropy = nn.SoftmaxCrossEntropyWithLogits()

    def construct(self, logits, label):
        return self.get_loss(
            self.entropy(logits, self.onehot(label, F.shape(logits)[1], self.on, self.off))
        )


class Losses(Callback):
    def __init__(self):
        self.values = []

    def on_train_step_end(self, run_context):
        self.values.append(run_context.original_args().net_outputs.asnumpy())


def run():
    rng = np.random.RandomState(2)
    net = nn.SequentialCell(
        nn.Conv2d(3, 4, 3, 2),
        nn.HSwish(),
        Unit(4, 8, 4, 3, 1, "relu"),
        Unit(4, 8, 6, 5, 2, "hswish"),
        nn.AvgPool2d(3),
        nn.Flatten(),
        nn.Dense(6, 6),
    )
    fill(net, rng)
    columns = {"image": randn(rng, 12, 3, 12, 12), "label": rng.randint(0, 6, 12).astype(np.int32)}
    data = ds.NumpySlicesDataset(columns, shuffle=False).batch(6)
    optimizer = nn.RMSProp(net.trainable_params(), 0.01, decay=0.9, momentum=0.9, epsilon=0.01)
    model = Model(
        net, SmoothedLoss(6, 0.1), optimizer, metrics={"loss", "top_1_accuracy", "top_5_accuracy"}
    )
    log = Losses()
    model.train(2, data, callbacks=[log], dataset_sink_mode=False)
    scores = model.eval(data, dataset_sink_mode=False)
    return {
        "losses": np.array(log.values),
        "scores": np.array([scores[k] for k in sorted(scores)], np.float64),
        "logits": model.predict(Tensor(columns["image"][:2])).asnumpy(),
    }
