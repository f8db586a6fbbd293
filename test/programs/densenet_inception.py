"""Dense and Inception blocks on transformed images, trained by Model.fit with several metrics."""

import mindspore as ms
import numpy as np
from _seeded import fill
from mindspore import nn, ops
from mindspore.dataset import GeneratorDataset, transforms, vision
from mindspore.dataset.vision import Inter
from mindspore.train import Callback, Loss, Model, Top1CategoricalAccuracy, TopKCategoricalAccuracy


class DenseBlock(nn.Cell):
    def __init__(self, num_layers: int, channels: int, growth: int) -> None:
        super().__init__()
        self.cell_list = nn.CellList()
        for i in range(num_layers):
            width = channels + i * growth
            layer = nn.SequentialCell(nn.BatchNorm2d(width), nn.ReLU())
            layer.append(nn.Conv2d(width, growth, kernel_size=3))
            self.cell_list.append(layer)

    def construct(self, features: ms.Tensor) -> ms.Tensor:
        for layer in self.cell_list:
            features = ops.concat((features, layer(features)), axis=1)
        return features


class Inception(nn.Cell):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.b1 = nn.Conv2dBnAct(channels, 2, 1, has_bn=True, activation="relu")
        self.b2 = nn.SequentialCell([nn.Conv2d(channels, 3, (1, 3)), nn.Conv2d(3, 3, (3, 1))])
        self.b3 = nn.SequentialCell(
            [nn.Pad(((0, 0), (0, 0), (1, 1), (1, 1))), nn.MaxPool2d(3), nn.Conv2d(channels, 3, 1)]
        )

    def construct(self, x: ms.Tensor) -> ms.Tensor:
        return ops.concat([self.b1(x), self.b2(x), self.b3(x)], axis=1)


class Recorder(Callback):
    def on_train_begin(self, run_context):
        self.losses, self.scores = [], []

    def on_train_step_end(self, run_context):
        params = run_context.original_args()
        self.losses.append(params.net_outputs.asnumpy())
        in_epoch = (params.cur_step_num - 1) % params.batch_num + 1
        print(f"epoch {params.cur_epoch_num}/{params.epoch_num} step {in_epoch}", self.losses[-1])

    def on_eval_end(self, run_context):
        metrics = run_context.original_args().metrics
        self.scores.append([metrics[name] for name in sorted(metrics)])


def create_dataset(images, labels):
    data = GeneratorDataset(
        list(zip(images, labels, strict=True)), ["image", "label"], shuffle=False
    )
    steps = [
        vision.Resize(12, interpolation=Inter.NEAREST),
        vision.CenterCrop(8),
        vision.RandomHorizontalFlip(prob=1.0),
        vision.Normalize(mean=[124.0, 116.0, 104.0], std=[58.0, 57.0, 57.5]),
        vision.HWC2CHW(),
    ]
    data = data.map(operations=steps, input_columns="image", num_parallel_workers=1)
    data = data.map([transforms.OneHot(4), transforms.TypeCast(ms.float32)], ["label"])
    return data.batch(4, drop_remainder=True)


def run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    ms.dataset.config.set_seed(3)
    ms.dataset.config.set_num_parallel_workers(1)
    ms.dataset.config.set_prefetch_size(4)
    rng = np.random.RandomState(24)
    images, labels = rng.randint(0, 256, (8, 6, 6, 3), np.uint8), rng.randint(0, 4, 8)
    layers = [nn.Conv2d(3, 4, 3), DenseBlock(2, 4, 2), nn.AvgPool2d(2, 2), Inception(8)]
    net = fill(nn.SequentialCell([*layers, nn.AvgPool2d(4), nn.Flatten(), nn.Dense(8, 4)]), rng)
    train, valid = create_dataset(images, labels), create_dataset(images[:4], labels[:4])
    rates = nn.piecewise_constant_lr([2, 4], [0.02, 0.01])
    optimizer = nn.RMSProp(net.trainable_params(), rates, decay=0.9, momentum=0.9, epsilon=1.0)
    metrics = {
        "top1": Top1CategoricalAccuracy(),
        "top2": TopKCategoricalAccuracy(2),
        "loss": Loss(),
    }
    model = Model(net, nn.SoftmaxCrossEntropyWithLogits(reduction="mean"), optimizer, metrics)
    recorder = Recorder()
    model.fit(2, train, valid, valid_frequency=1, callbacks=[recorder], dataset_sink_mode=False)
    image, _ = next(valid.create_tuple_iterator(num_epochs=1))
    print(net, train.output_shapes(), train.get_batch_size(), train.get_col_names())
    return {
        "losses": np.array(recorder.losses),
        "scores": np.array(recorder.scores, np.float64),
        "logits": model.predict(image).asnumpy(),
    }
