"""A UNet trained on cross-entropy plus Dice loss, and evaluated with a metric of its own."""

import mindspore as ms
import mindspore.dataset as ds
import mindspore.ops.operations as P
import numpy as np
from _seeded import fill, randn
from mindspore import Model, context, nn, ops
from mindspore.nn.loss.loss import LossBase
from mindspore.train.callback import Callback
from mindspore.train.loss_scale_manager import FixedLossScaleManager


def double_conv(cin, cout):
    return nn.SequentialCell(
        [
            nn.Conv2d(cin, cout, 3, has_bias=False),
            nn.BatchNorm2d(cout),
            nn.ReLU(),
            nn.Conv2d(cout, cout, 3, has_bias=True, pad_mode="pad", padding=2, dilation=2),
            nn.ELU(),
        ]
    )


class UNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.down = nn.CellList([double_conv(1, 2), double_conv(2, 4)])
        self.bottom = double_conv(4, 8)
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.deconv = nn.Conv2dTranspose(8, 4, kernel_size=2, stride=2)
        self.up1, self.up2 = double_conv(8, 4), double_conv(6, 4)
        self.head = nn.Conv2d(4, 2, kernel_size=1, has_bias=True)
        self.concat = P.Concat(axis=1)

    def construct(self, x):
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = self.pool(skips[-1])
        x = self.up1(self.concat((skips[1], self.deconv(self.bottom(x)))))
        x = ops.interpolate(x, size=skips[0].shape[2:], mode="bilinear", align_corners=True)
        return self.head(self.up2(self.concat((skips[0], x))))


class EntropyAndDice(LossBase):
    def __init__(self):
        super().__init__()
        self.entropy = nn.SoftmaxCrossEntropyWithLogits(sparse=True)
        self.dice = nn.DiceLoss(smooth=1e-5)

    def construct(self, logits, mask):
        rows = P.Reshape()(P.Transpose()(logits, (0, 2, 3, 1)), (-1, 2))
        entropy = self.get_loss(self.entropy(rows, mask.view(-1)))
        return entropy + self.dice(P.Softmax(axis=1)(logits)[:, 1], mask.astype(ms.float32))


class SoftOverlap(ms.train.Metric):
    def clear(self):
        self.shared = self.total = 0.0

    def update(self, *inputs):
        logits, mask = self._convert_data(inputs[0]), self._convert_data(inputs[1])
        inside = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
        self.shared += 2 * float((inside * mask).sum())
        self.total += float(inside.sum() + mask.sum())

    def eval(self):
        return self.shared / self.total


class Log(Callback):
    def __init__(self):
        super().__init__()
        self.rows = []

    def step_end(self, run_context):
        state = run_context.original_args()
        self.rows.append([state.cur_epoch_num, state.batch_num, state.net_outputs.asnumpy()])


def run():
    context.set_context(mode=context.GRAPH_MODE, device_target="CPU")
    rng = np.random.RandomState(9)
    images = randn(rng, 4, 1, 8, 8)
    data = ds.GeneratorDataset(lambda: ((x,) for x in images), ["image"], shuffle=False)
    data = data.map(lambda x: (x, (x[0] > 0.3).astype(np.int32)), ["image"], ["image", "mask"])
    data = data.batch(2, drop_remainder=True)
    net, log = fill(UNet(), rng), Log()
    optimizer = nn.RMSProp(net.trainable_params(), 2e-3, epsilon=1e-4, loss_scale=128.0)
    manager = FixedLossScaleManager(128.0, drop_overflow_update=False)
    metrics = {"overlap": SoftOverlap()}
    model = Model(net, EntropyAndDice(), optimizer, metrics, loss_scale_manager=manager)
    model.train(2, data, callbacks=log, dataset_sink_mode=False)
    return {
        "log": np.array(log.rows, np.float64),
        "overlap": np.array(model.eval(data, dataset_sink_mode=False)["overlap"]),
        "logits": net(ms.Tensor(images[:1])).asnumpy(),
    }
