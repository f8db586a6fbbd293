"""A RegNetY whose stage widths follow a quantised line, trained through Model."""

import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.train import Callback, LossMonitor, Model


class YBlock(nn.Cell):
    def __init__(self, cin, width, stride):
        super().__init__()
        self.body = nn.SequentialCell(
            nn.Conv2dBnAct(cin, width, 1, has_bn=True, activation="relu"),
            nn.Conv2d(width, width, 3, stride, "pad", 1, group=width // 2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        )
        self.gate = nn.SequentialCell(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(width, 2, 1, has_bias=True),
            nn.SiLU(),
            nn.Conv2d(2, width, 1),
            nn.Sigmoid(),
        )
        self.shortcut = nn.Conv2d(cin, width, 1, stride) if stride > 1 else nn.Identity()

    def construct(self, x):
        out = self.body(x)
        return ops.relu(out * self.gate(out) + self.shortcut(x))


class History(Callback):
    def __init__(self):
        super().__init__()
        self.losses = []

    def on_train_step_end(self, run_context):
        self.losses.append(float(run_context.original_args().net_outputs))


def run():
    rng = np.random.RandomState(702)
    widths = (4 * 2 ** np.round(np.log2(1 + 0.6 * np.arange(3)))).astype(int).tolist()
    net, cin = nn.SequentialCell(), 3
    for width in widths:
        net.append(YBlock(cin, width, 1 if width == cin else 2))
        cin = width
    for layer in (nn.AvgPool2d(2, 2), nn.Flatten(), nn.Dense(cin, 3)):
        net.append(layer)
    fill(net, rng)
    images = randn(rng, 12, 3, 8, 8)
    data = ds.NumpySlicesDataset(
        (images, np.arange(12, dtype=np.int32) % 3), ["image", "label"], shuffle=False
    ).batch(6)
    optimizer = nn.SGD(
        net.trainable_params(),
        nn.cosine_decay_lr(0.001, 0.02, 4, 2, 2),
        momentum=0.9,
        weight_decay=1e-4,
    )
    model, history = (
        Model(net, nn.CrossEntropyLoss(label_smoothing=0.1), optimizer, {"accuracy", "loss"}),
        History(),
    )
    model.train(2, data, callbacks=[history, LossMonitor(2)])
    scores = model.eval(data)
    return {
        "losses": np.array(history.losses),
        "scores": np.array([scores["accuracy"], scores["loss"]]),
        "logits": model.predict(Tensor(images)).asnumpy(),
    }
