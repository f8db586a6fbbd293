"""A pretrained ResNet gets a new head; its early layers are frozen while Model.train tunes it."""

import tempfile
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn, train
from mindspore.common.initializer import Normal
from mindspore.dataset import vision
from mindspore.train import CheckpointConfig, LossMonitor, ModelCheckpoint, TimeMonitor


class Block(nn.Cell):
    def __init__(self, cin, cout, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(cin, cout, 3, stride, weight_init=Normal(mean=0, sigma=0.02))
        self.norm1 = nn.BatchNorm2d(cout, gamma_init=Normal(mean=1, sigma=0.02))
        self.conv2 = nn.Conv2d(cout, cout, 3, pad_mode="pad", padding=1)
        self.norm2 = nn.BatchNorm2d(cout, eps=1e-4, momentum=0.8)
        self.relu = nn.ReLU()
        self.shortcut = None
        if stride != 1 or cin != cout:
            self.shortcut = nn.SequentialCell(
                [nn.Conv2d(cin, cout, 1, stride), nn.BatchNorm2d(cout)]
            )

    def construct(self, x):
        out = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
        if self.shortcut is not None:
            x = self.shortcut(x)
        out += x
        return self.relu(out)


class ResNet(nn.Cell):
    def __init__(self, classes):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, kernel_size=7, stride=2)
        self.max_pool = nn.MaxPool2d(kernel_size=3, stride=2, pad_mode="same")
        self.layer1 = nn.SequentialCell([Block(4, 4, 1)])
        self.layer2 = nn.SequentialCell([Block(4, 8, 2)])
        self.avg_pool = nn.AvgPool2d()
        self.flatten = nn.Flatten()
        self.fc = nn.Dense(in_channels=8, out_channels=classes)

    def construct(self, x):
        x = self.layer2(self.layer1(self.max_pool(self.stem(x))))
        return self.fc(self.flatten(self.avg_pool(x)))


def run():
    ms.set_context(mode=ms.GRAPH_MODE, device_target="CPU")
    rng = np.random.RandomState(2)
    images = rng.randint(0, 256, (8, 20, 20, 3)).astype(np.uint8)
    labels = rng.randint(0, 3, 8).astype(np.int32)
    steps = [vision.CenterCrop(16), vision.Normalize([120, 115, 105], [58, 57, 57])]
    data = ds.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False)
    data = data.map(operations=[*steps, vision.HWC2CHW()], input_columns="image").batch(4)
    with tempfile.TemporaryDirectory() as folder:
        ms.save_checkpoint(fill(ResNet(10), rng), f"{folder}/pretrained.ckpt")
        net = ResNet(10)
        ms.load_param_into_net(net, ms.load_checkpoint(f"{folder}/pretrained.ckpt"))
        net.fc = fill(nn.Dense(net.fc.in_channels, 3), rng)
        net.avg_pool = nn.AvgPool2d(kernel_size=2)
        for param in net.get_parameters():
            if not param.name.startswith(("fc.", "layer2.")):
                param.requires_grad = False
        rates = nn.cosine_decay_lr(0.001, 0.05, total_step=4, step_per_epoch=2, decay_epoch=2)
        optimizer = nn.Momentum(params=net.trainable_params(), learning_rate=rates, momentum=0.9)
        loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
        metrics = {"Accuracy": train.Accuracy(), "Loss": train.Loss()}
        model = train.Model(net, loss, optimizer, metrics=metrics)
        config = CheckpointConfig(save_checkpoint_steps=2, keep_checkpoint_max=5)
        saver = ModelCheckpoint(prefix="tuned", directory=folder, config=config)
        model.train(2, data, callbacks=[saver, LossMonitor(1), TimeMonitor()])
        files = sorted(path.name for path in Path(folder).glob("tuned*.ckpt"))
        saved = ms.load_checkpoint(f"{folder}/{files[-1]}")
    scores = model.eval(data)
    kept = ["fc.weight", "layer1.0.norm1.gamma", "layer2.0.norm2.moving_variance"]
    return {
        "files": np.array(files),
        "trained": np.array([param.name for param in net.trainable_params()]),
        "scores": np.array([scores["Accuracy"], scores["Loss"]], np.float64),
        **{name: saved[name].asnumpy() for name in kept},
    }
