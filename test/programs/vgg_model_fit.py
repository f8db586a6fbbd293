"""A narrow VGG with batch normalisation, trained and scored through Model on an image pipeline."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill
from mindspore import nn
from mindspore.dataset import transforms, vision
from mindspore.train import Callback, LossMonitor, Model, TimeMonitor


def make_layers(config):
    layers, channels = [], 3
    for item in config:
        if item == "M":
            layers.append(nn.MaxPool2d(kernel_size=2, stride=2))
        else:
            conv = nn.Conv2d(
                channels, item, 3, padding=1, pad_mode="pad", weight_init="XavierUniform"
            )
            layers += [conv, nn.BatchNorm2d(item), nn.ReLU()]
            channels = item
    return nn.SequentialCell(layers)


class Vgg(nn.Cell):
    def __init__(self, config, classes):
        super().__init__()
        self.features = make_layers(config)
        self.flatten = nn.Flatten()
        self.classifier = nn.SequentialCell(
            [nn.Dense(6 * 2 * 2, 12), nn.ReLU(), nn.Dropout(p=0.0), nn.Dense(12, classes)]
        )

    def construct(self, x):
        return self.classifier(self.flatten(self.features(x)))


class History(Callback):
    def __init__(self):
        super().__init__()
        self.losses, self.epochs = [], []

    def on_train_step_end(self, run_context):
        self.losses.append(run_context.original_args().net_outputs.asnumpy())

    def on_train_epoch_end(self, run_context):
        params = run_context.original_args()
        self.epochs.append((params.cur_epoch_num, params.cur_step_num, params.batch_num))


def create_dataset(images, labels):
    data = ds.NumpySlicesDataset({"image": images, "label": labels}, shuffle=False)
    steps = [
        vision.CenterCrop(8),
        vision.Rescale(1.0 / 255.0, 0.0),
        vision.Normalize(mean=(0.49, 0.48, 0.45), std=(0.25, 0.24, 0.26)),
        vision.HWC2CHW(),
    ]
    data = data.map(operations=steps, input_columns="image")
    data = data.map(operations=transforms.TypeCast(ms.int32), input_columns="label")
    return data.batch(6, drop_remainder=True)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(101)
    data = create_dataset(rng.randint(0, 256, (13, 10, 10, 3), np.uint8), rng.randint(0, 6, 13))
    net = fill(Vgg([4, "M", 6, 6, "M"], 6), rng)
    decayed = [p for p in net.trainable_params() if p.name.endswith("weight")]
    others = [p for p in net.trainable_params() if not p.name.endswith("weight")]
    groups = [
        {"params": decayed, "weight_decay": 5e-3},
        {"params": others},
        {"order_params": net.trainable_params()},
    ]
    rates = nn.piecewise_constant_lr([2, 4], [0.03, 0.01])
    optimizer = nn.Momentum(groups, learning_rate=rates, momentum=0.9)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    metrics = {
        "top1": nn.Top1CategoricalAccuracy(),
        "top3": nn.TopKCategoricalAccuracy(3),
        "loss": nn.Loss(),
    }
    model, history = Model(net, loss_fn=loss, optimizer=optimizer, metrics=metrics), History()
    callbacks = [history, LossMonitor(), TimeMonitor(data_size=data.get_dataset_size())]
    model.train(2, data, callbacks=callbacks, dataset_sink_mode=False)
    scores = model.eval(data, dataset_sink_mode=False)
    batch = next(data.create_dict_iterator(num_epochs=1))
    return {
        "losses": np.array(history.losses),
        "epochs": np.array(history.epochs),
        "scores": np.array([scores[name] for name in metrics]),
        "logits": model.predict(batch["image"]).asnumpy(),
        "moving_variance": net.features[1].moving_variance.asnumpy(),
    }
