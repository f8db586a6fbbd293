"""GoogLeNet with two auxiliary heads, trained through Model and evaluated on the main head."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import nn
from mindspore.ops import operations as P
from mindspore.train import LambdaCallback, Model


def conv_block(inputs, outputs, kernel=1):
    conv = nn.Conv2d(inputs, outputs, kernel, pad_mode="same", weight_init="he_uniform")
    return nn.SequentialCell([conv, nn.BatchNorm2d(outputs, eps=1e-3), nn.ReLU()])


class Inception(nn.Cell):
    def __init__(self, inputs, width):
        super().__init__()
        self.b1 = conv_block(inputs, width)
        self.b2 = nn.SequentialCell(conv_block(inputs, 3), conv_block(3, width, 3))
        self.b3 = conv_block(inputs, width)
        self.maxpool = nn.MaxPool2d(kernel_size=3, stride=1, pad_mode="same")
        self.concat = P.Concat(axis=1)

    def construct(self, x):
        return self.concat((self.b1(x), self.b2(x), self.b3(self.maxpool(x))))


class AuxiliaryHead(nn.Cell):
    def __init__(self, inputs, classes):
        super().__init__()
        self.pool = nn.AvgPool2d(kernel_size=3, stride=2)
        self.conv = nn.Conv2d(inputs, 3, 1, has_bias=True)
        self.flatten = nn.Flatten()
        self.fc = nn.Dense(12, classes)

    def construct(self, x):
        return self.fc(self.flatten(P.ReLU()(self.conv(self.pool(x)))))


class GoogLeNet(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.stem = conv_block(3, 4, 3)
        self.pool = nn.MaxPool2d(3, 2, pad_mode="same")
        self.block1, self.block2 = Inception(4, 2), Inception(6, 3)
        self.aux1, self.aux2 = AuxiliaryHead(6, classes), AuxiliaryHead(9, classes)
        self.mean = P.ReduceMean(keep_dims=True)
        self.dropout = nn.Dropout(p=0.0)
        self.classifier = nn.Dense(9, classes)

    def construct(self, x):
        early = self.block1(self.pool(self.stem(x)))
        late = self.block2(early)
        logits = self.classifier(self.dropout(P.Flatten()(self.mean(late, (2, 3)))))
        if self.training:
            return logits, self.aux1(early), self.aux2(late)
        return logits


class AuxiliaryLoss(nn.LossBase):
    def __init__(self, classes, smooth=0.1):
        super().__init__()
        self.classes = classes
        self.on_value = ms.Tensor(1.0 - smooth, ms.float32)
        self.off_value = ms.Tensor(smooth / (classes - 1), ms.float32)
        self.onehot = P.OneHot()
        self.ce = nn.SoftmaxCrossEntropyWithLogits(reduction="mean")

    def construct(self, outputs, label):
        logits, first, second = outputs
        target = self.onehot(label, self.classes, self.on_value, self.off_value)
        return self.ce(logits, target) + 0.3 * (self.ce(first, target) + self.ce(second, target))


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(101)
    net = fill(GoogLeNet(4), rng)
    images, labels = randn(rng, 8, 3, 10, 10), rng.randint(0, 4, 8).astype(np.int32)
    data = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(4)
    rates = nn.piecewise_constant_lr([2, 4], [0.03, 0.01])
    optimizer = nn.Momentum(net.trainable_params(), rates, 0.9, weight_decay=5e-4)
    losses = []
    record = LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs))
    )
    model = Model(net, loss_fn=AuxiliaryLoss(4), optimizer=optimizer)
    model.train(2, data, callbacks=[record], dataset_sink_mode=False)
    return {
        "losses": np.array(losses),
        "logits": model.predict(ms.Tensor(images)).asnumpy(),
        "auxiliary": net.aux2.fc.weight.asnumpy(),
        "moving_variance": net.stem[1].moving_variance.asnumpy(),
    }
