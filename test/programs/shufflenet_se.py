"""ShuffleNet units with squeeze-and-excitation, built from a table and trained by Model.fit."""

from collections import OrderedDict

import mindspore as ms
import mindspore.common.initializer as init
import mindspore.dataset as ds
import numpy as np
from _seeded import randn
from mindspore import nn, ops
from mindspore.train import EarlyStopping, History, Model


def conv_bn(cin, cout, kernel, stride=1, group=1, act=None):
    conv = nn.Conv2d(cin, cout, kernel, stride, "pad", kernel // 2, group=group)
    layers = OrderedDict(conv=conv, bn=nn.BatchNorm2d(cout))
    if act:
        layers["act"] = nn.get_activation(act)
    return nn.SequentialCell(layers)


class Excite(nn.Cell):
    def __init__(self, channels):
        super().__init__()
        self.pool = ops.ReduceMean(keep_dims=True)
        self.reduce = nn.Conv2d(channels, channels // 2, 1, has_bias=True)
        self.expand = nn.Conv2d(channels // 2, channels, 1, has_bias=True)
        self.act, self.gate = nn.SiLU(), nn.HSigmoid()

    def construct(self, x):
        return x * self.gate(self.expand(self.act(self.reduce(self.pool(x, (2, 3))))))


class Unit(nn.Cell):
    def __init__(self, channels, stride):
        super().__init__()
        self.stride = stride
        half = channels // 2 if stride == 1 else channels
        self.main = nn.SequentialCell(
            conv_bn(half, half, 1, group=2, act="relu"),
            conv_bn(half, half, 3, stride, group=half, act="hswish"),
            Excite(half),
        )
        self.split = ops.Split(axis=1, output_num=2)
        if stride == 2:
            self.side = nn.AvgPool2d(kernel_size=3, stride=2, pad_mode="same")

    @staticmethod
    def shuffle(x):
        n, c, h, w = ops.shape(x)
        return x.reshape(n, 2, c // 2, h, w).permute(0, 2, 1, 3, 4).reshape((n, c, h, w))

    def construct(self, x):
        if self.stride == 1:
            left, x = self.split(x)
        else:
            left = self.side(x)
        return self.shuffle(ops.cat((left, self.main(x)), 1))


class ShuffleNet(nn.Cell):
    def __init__(self, table, rng):
        super().__init__()
        self.stem = conv_bn(3, 4, 3, act="relu")
        self.units = nn.SequentialCell([Unit(*row) for row in table])
        self.pool = nn.AdaptiveAvgPool2d((1, 1))
        self.classifier = nn.SequentialCell([nn.Dropout(p=0.0), nn.Dense(8, 4)])
        for name, cell in self.cells_and_names():
            if isinstance(cell, nn.Conv2d | nn.Dense):
                weight, gain = cell.weight, 0.2 if "stem" in name else 0.5
                values = ms.Tensor(gain * randn(rng, *weight.shape))
                weight.set_data(init.initializer(values, weight.shape, weight.dtype))
                if cell.bias is not None:
                    cell.bias.set_data(init.initializer(init.Constant(0.1), cell.bias.shape))

    def construct(self, x):
        return self.classifier(ops.flatten(self.pool(self.units(self.stem(x)))))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(1)
    rng = np.random.RandomState(12)
    net = ShuffleNet([(4, 2), (8, 1)], rng)
    images, labels = randn(rng, 8, 3, 8, 8), rng.randint(0, 4, 8).astype(np.int32)
    data = ds.NumpySlicesDataset({"image": images, "label": labels}, shuffle=False).batch(4)
    decayed, others = [], []
    for param in net.trainable_params():
        (decayed if param.name.endswith(".weight") else others).append(param)
    groups = [{"params": decayed, "weight_decay": 0.01}, {"params": others, "lr": 0.02}]
    optimizer = nn.Momentum(groups, nn.ExponentialDecayLR(0.05, 0.5, 2, is_stair=True), 0.9)
    model = Model(net, nn.CrossEntropyLoss(label_smoothing=0.1), optimizer, {"acc", "loss"})
    history = History()
    model.fit(2, data, data, callbacks=[history, EarlyStopping("loss", patience=3)])
    return {
        "history": np.array(history.history["net_output"], np.float64),
        "size": np.array(sum(param.size for param in net.get_parameters())),
        "loss": np.array(model.eval(data)["loss"], np.float64),
        "logits": model.predict(ms.Tensor(images)).asnumpy(),
        "mean": net.stem[1].moving_mean.asnumpy(),
    }
