"""FCN-8s segmentation with skip connections, ignored pixels and a custom overlap metric."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, train
from mindspore.ops import operations as P

CLASSES = 3


def stage(inputs, outputs):
    conv = nn.Conv2d(inputs, outputs, kernel_size=3, weight_init="xavier_uniform")
    return nn.SequentialCell(conv, nn.ReLU(), nn.MaxPool2d(2, 2))


class FCN8s(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stage1, self.stage2, self.stage3 = stage(3, 4), stage(4, 6), stage(6, 8)
        self.score1, self.score2 = nn.Conv2d(4, CLASSES, 1), nn.Conv2d(6, CLASSES, 1)
        self.score3 = nn.Conv2d(8, CLASSES, 1, has_bias=True)
        self.up3 = nn.Conv2dTranspose(CLASSES, CLASSES, kernel_size=4, stride=2)
        self.up2 = nn.Conv2dTranspose(CLASSES, CLASSES, 4, 2, pad_mode="pad", padding=1)
        self.up1 = nn.Conv2dTranspose(CLASSES, CLASSES, 4, 2, pad_mode="valid")

    def construct(self, x):
        p1 = self.stage1(x)
        p2 = self.stage2(p1)
        fused = self.up3(self.score3(self.stage3(p2))) + self.score2(p2)
        fused = self.up2(fused) + self.score1(p1)
        return self.up1(fused)[:, :, 1:-1, 1:-1]


class PixelLoss(nn.LossBase):
    def __init__(self, ignore_label=255):
        super().__init__()
        self.ignore_label = ignore_label
        self.on, self.off = Tensor(1.0, ms.float32), Tensor(0.0, ms.float32)
        self.cast, self.reshape, self.transpose = P.Cast(), P.Reshape(), P.Transpose()
        self.one_hot, self.not_equal = P.OneHot(axis=-1), P.NotEqual()
        self.ce = nn.SoftmaxCrossEntropyWithLogits()
        self.sum, self.div = P.ReduceSum(False), P.RealDiv()

    def construct(self, logits, labels):
        labels = self.reshape(self.cast(labels, ms.int32), (-1,))
        logits = self.reshape(self.transpose(logits, (0, 2, 3, 1)), (-1, CLASSES))
        weights = self.cast(self.not_equal(labels, self.ignore_label), ms.float32)
        loss = self.ce(logits, self.one_hot(labels, CLASSES, self.on, self.off))
        return self.div(self.sum(weights * loss), self.sum(weights))


class SoftOverlap(train.Metric):
    def __init__(self):
        super().__init__()
        self.clear()

    def clear(self):
        self.matrix = np.zeros((CLASSES, CLASSES))

    def update(self, *inputs):
        scores, labels = np.exp(self._convert_data(inputs[0])), self._convert_data(inputs[1])
        scores = (scores / scores.sum(1, keepdims=True)).transpose(0, 2, 3, 1)
        np.add.at(self.matrix, labels[labels != 255], scores[labels != 255])

    def eval(self):
        hits = np.diag(self.matrix)
        return hits / (self.matrix.sum(0) + self.matrix.sum(1) - hits)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(103)
    images = randn(rng, 4, 3, 16, 16)
    masks = images.argmax(1).astype(np.uint8)
    masks[rng.rand(*masks.shape) < 0.1] = 255
    data = ds.GeneratorDataset(
        list(zip(images, masks, strict=True)), ["data", "label"], shuffle=False
    )
    data = data.batch(2)
    net = fill(FCN8s(), rng)
    rate = nn.ExponentialDecayLR(0.1, 0.5, 2, is_stair=True)
    optimizer = nn.Momentum(net.trainable_params(), rate, 0.9, weight_decay=1e-4, loss_scale=128.0)
    model = train.Model(
        net,
        PixelLoss(),
        optimizer,
        metrics={"overlap": SoftOverlap()},
        loss_scale_manager=ms.amp.FixedLossScaleManager(128.0, drop_overflow_update=False),
    )
    losses = []
    record = train.LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs))
    )
    model.train(2, data, callbacks=[record])
    return {
        "losses": np.array(losses),
        "overlap": model.eval(data)["overlap"],
        "logits": net(Tensor(images[:1])).asnumpy(),
        "up1": net.up1.weight.asnumpy(),
    }
