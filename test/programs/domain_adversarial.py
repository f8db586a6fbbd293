"""Domain adaptation through a gradient reversal cell, on two zipped datasets."""

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from _seeded import fill, randn
from mindspore import Tensor, nn, ops
from mindspore.ops import operations as P


class Reverse(nn.Cell):
    def construct(self, x, strength):
        return x * 1.0

    def bprop(self, x, strength, out, dout):
        return -strength * dout, ops.zeros_like(strength)


class Dann(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Dense(4, 8, has_bias=False), nn.BatchNorm1d(8), nn.ReLU()
        )
        self.classify, self.reverse = nn.Dense(8, 2), Reverse()
        self.domain = nn.SequentialCell(nn.Dense(8, 5), nn.Tanh(), nn.Dense(5, 1))
        self.entropy, self.binary = nn.CrossEntropyLoss(), P.SigmoidCrossEntropyWithLogits()

    def construct(self, source, label, target, strength):
        known, unknown = self.features(source), self.features(target)
        verdict = self.domain(self.reverse(ops.vstack((known, unknown)), strength))
        sides = ops.concat((ops.zeros((len(source), 1)), ops.ones((len(target), 1))))
        return self.entropy(self.classify(known), label) + self.binary(verdict, sides).mean()


def run():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng = np.random.RandomState(810)
    net, x = fill(Dann(), rng), randn(rng, 24, 4)
    source = ds.NumpySlicesDataset(
        {"source": x, "label": (x[:, 0] > 0).astype(np.int32)}, shuffle=False
    )
    target = ds.NumpySlicesDataset({"target": 1.5 * randn(rng, 24, 4) + 1}, shuffle=False)
    groups = [
        {"params": net.features.trainable_params(), "lr": 0.05},
        {"params": net.classify.trainable_params() + net.domain.trainable_params()},
    ]
    step, losses = nn.TrainOneStepCell(net, nn.Momentum(groups, 0.1, 0.9)).set_train(), []
    for i, batch in enumerate(ds.zip((source, target)).batch(6).create_dict_iterator(num_epochs=1)):
        losses.append(
            step(
                batch["source"],
                batch["label"],
                batch["target"],
                Tensor(np.tanh(i + 0.5), ms.float32),
            ).asnumpy()
        )
    return {
        "losses": np.array(losses),
        "weight": net.features[0].weight.asnumpy(),
        "variance": net.features[1].moving_variance.asnumpy(),
    }
