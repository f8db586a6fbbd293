"""DnCNN predicts the noise in patches from a generator dataset, and is scored by PSNR."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import nn, ops
from mindspore.train import LossMonitor, Model


class DnCnn(nn.Cell):
    def __init__(self, depth=4, width=4):
        super().__init__()
        layers = [nn.Conv2d(1, width, 3, has_bias=True), nn.ReLU()]
        for rate in range(1, depth - 1):
            layers.extend(
                [
                    nn.Conv2d(width, width, 3, pad_mode="pad", padding=rate, dilation=rate),
                    nn.BatchNorm2d(width, eps=1e-4, momentum=0.5),
                    nn.ReLU(),
                ]
            )
        self.layers = nn.SequentialCell([*layers, nn.Conv2d(width, 1, 3)])

    def construct(self, noisy):
        return noisy - 0.2 * self.layers(noisy)


class Patches:
    def __init__(self, rng):
        self.clean, self.noise = (
            rng.rand(8, 1, 8, 8).astype(np.float32),
            0.1 * randn(rng, 8, 1, 8, 8),
        )

    def __getitem__(self, index):
        clean = np.rot90(self.clean[index], index % 4, (1, 2)).copy()
        return clean + self.noise[index], clean

    def __len__(self):
        return len(self.clean)


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(709)
    net = fill(DnCnn(), rng)
    data = ds.GeneratorDataset(Patches(rng), ["noisy", "clean"], shuffle=False).batch(4)
    optimizer = nn.AdamWeightDecay(
        net.trainable_params(),
        nn.ExponentialDecayLR(5e-3, 0.5, 2, is_stair=True),
        eps=1e-4,
        weight_decay=1e-2,
    )
    model = Model(
        net, nn.MSELoss(reduction="sum"), optimizer, metrics={"mae": nn.MAE(), "mse": nn.MSE()}
    )
    model.train(2, data, callbacks=LossMonitor(), dataset_sink_mode=False)
    scores = model.eval(data, dataset_sink_mode=False)
    noisy, clean = next(data.create_tuple_iterator(num_epochs=1))
    restored = ops.clip_by_value(model.predict(noisy), 0.0, 1.0)
    psnr = -10 * ops.log10(ops.square(restored - clean).mean(axis=(1, 2, 3)))
    return {
        "scores": np.array([scores["mae"], scores["mse"]]),
        "restored": restored.asnumpy(),
        "psnr": psnr.asnumpy(),
    }
