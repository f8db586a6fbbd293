"""A factorised 3D CNN on short clips, with recomputation and a rate cut by a callback."""

import mindspore as ms
import numpy as np
from _seeded import fill, randn
from mindspore import nn, ops
from mindspore.dataset import GeneratorDataset, SequentialSampler
from mindspore.train import LearningRateScheduler, Model


class Clips:
    def __init__(self, rng):
        self.frames, self.labels = randn(rng, 6, 8, 6, 6, 2), rng.randint(0, 3, 6)

    def __getitem__(self, index):
        return self.frames[index], np.int32(self.labels[index])

    def __len__(self):
        return len(self.frames)


class Conv2Plus1D(nn.SequentialCell):
    def __init__(self, cin, cout):
        super().__init__(
            nn.Conv3d(cin, 5, (1, 3, 3), pad_mode="pad", padding=(0, 0, 1, 1, 1, 1)),
            nn.BatchNorm3d(5),
            nn.ReLU(),
            nn.Conv3d(5, cout, (3, 1, 1), pad_mode="same", has_bias=True),
        )


class VideoNet(nn.Cell):
    def __init__(self, num_classes):
        super().__init__()
        self.stem, self.block = Conv2Plus1D(2, 4), Conv2Plus1D(4, 4)
        self.block[3].recompute()
        self.pool1 = ops.MaxPool3D(kernel_size=(1, 2, 2), strides=(1, 2, 2), pad_mode="same")
        self.pad = ops.Pad(((0, 0), (0, 0), (0, 0), (1, 0), (1, 0)))
        self.pool2 = nn.AvgPool3d(kernel_size=2, stride=2)
        self.pool3 = nn.AdaptiveAvgPool3d((2, 1, 1))
        self.fc = nn.Dense(8, num_classes, weight_init=ms.common.initializer.XavierUniform())

    def construct(self, x):
        x = self.pool1(self.stem(x))
        x = self.pool2(self.pad(ops.relu(x + self.block(x))))
        return self.fc(self.pool3(x).view(x.shape[0], -1))


class Losses(ms.Callback):
    def __init__(self, limit):
        super().__init__()
        self.limit, self.rows = limit, []

    def step_end(self, run_context):
        params = run_context.original_args()
        rate = params.optimizer.learning_rate
        self.rows.append([np.mean(params.net_outputs.asnumpy()), float(rate)])
        if params.get("cur_step_num") >= self.limit:
            run_context.request_stop()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(32)
    data = GeneratorDataset(Clips(rng), ["video", "label"], sampler=SequentialSampler())
    data = data.map(lambda video: video[::2].transpose(3, 0, 1, 2), input_columns=["video"])
    data = data.batch(2)
    net = fill(VideoNet(3), rng)
    optimizer = nn.SGD(net.trainable_params(), 0.05, momentum=0.9, nesterov=True)
    model = Model(net, nn.CrossEntropyLoss(), optimizer, metrics={"top_1_accuracy"})
    losses = Losses(limit=4)
    halve = LearningRateScheduler(lambda rate, step: rate / 2 if step % 2 == 0 else rate)
    model.train(3, data, callbacks=[losses, halve], dataset_sink_mode=False)
    video, _ = next(iter(data.take(1)))
    return {
        "log": np.array(losses.rows),
        "accuracy": np.array(model.eval(data)["top_1_accuracy"]),
        "logits": model.predict(video).asnumpy(),
    }
