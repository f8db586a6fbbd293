"""Trains two networks on Fashion-MNIST for int8, and runs their exported files.

ms-run examples/quantize_fashion_mnist.py
"""

import argparse
import copy
import sys
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from lenet_fashion_mnist import BATCH, HOW_TO_GET_DATA, TEST_BATCH, LeNet, accuracy, load
from mindspore import nn
from mindspore.compression.quant import QuantizationAwareTraining
from tqdm import tqdm

import sporec_runtime


def conv_norm(inputs, outputs, size, stride=1, group=1):
    return [nn.Conv2d(inputs, outputs, size, stride, group=group), nn.BatchNorm2d(outputs)]


class InvertedResidual(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        wide = 3 * inputs
        self.body = nn.SequentialCell(
            *conv_norm(inputs, wide, 1),
            nn.ReLU6(),
            *conv_norm(wide, wide, 3, stride, group=wide),
            nn.ReLU6(),
            *conv_norm(wide, outputs, 1),
        )
        self.has_skip = inputs == outputs and stride == 1

    def construct(self, x):
        return x + self.body(x) if self.has_skip else self.body(x)


def small_mobilenet():
    return nn.SequentialCell(
        *conv_norm(1, 16, 3, stride=2),
        nn.ReLU6(),
        InvertedResidual(16, 32, 2),
        InvertedResidual(32, 32, 1),
        InvertedResidual(32, 48, 2),
        InvertedResidual(48, 48, 1),
        *conv_norm(48, 128, 1),
        nn.ReLU6(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dense(128, 10),
    )


NETWORKS = {"lenet": LeNet, "mobilenet": small_mobilenet}


def train(network, images, labels, epochs, rate, title):
    """The learning rate falls from `rate` to nothing."""
    steps = len(images) // BATCH
    rates = nn.cosine_decay_lr(0.0, rate, epochs * steps, 1, epochs * steps)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Adam(network.trainable_params(), rates)
    step = nn.TrainOneStepCell(nn.WithLossCell(network, loss), optimizer).set_train()
    rng = np.random.default_rng(0)
    batches = [rng.permutation(len(images))[: steps * BATCH] for _ in range(epochs)]
    for batch in tqdm(np.reshape(batches, (-1, BATCH)), title, unit="step", leave=False):
        step(ms.Tensor(images[batch]), ms.Tensor(labels[batch])).asnumpy()


def accuracy_in_int8(network, images, labels):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.spx"
        ms.export(network, ms.Tensor(images[:TEST_BATCH]), file_name=path, file_format="SPX")
        model = sporec_runtime.load(path)
        logits = [model(batch) for batch in np.split(images, len(images) // TEST_BATCH)]
    return (np.concatenate(logits).argmax(1) == labels).mean()


def compare(network, training, test, epochs):
    """The last epoch is trained twice, on the same batches: in float, and with quantization."""
    train(network, *training, epochs - 1, 3e-3, "float")
    quantizer = QuantizationAwareTraining(
        bn_fold=False,
        per_channel=(True, False),
        symmetric=(True, False),
        narrow_range=(True, False),
    )
    quantized = quantizer.quantize(copy.deepcopy(network))
    train(network, *training, 1, 5e-4, "float, last epoch")
    train(quantized, *training, 1, 5e-4, "quantized, last epoch")
    return accuracy(network, *test), accuracy(quantized, *test), accuracy_in_int8(quantized, *test)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the gzipped IDX files (default: %(default)s)",
    )
    parser.add_argument("--network", choices=NETWORKS, help="(default: both)")
    parser.add_argument("--epochs", type=int, default=6, help="in all (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the initial weights")
    options = parser.parse_args()
    if options.epochs < 2:
        parser.error("it takes at least 2 epochs: one in float, and one with quantization")
    try:
        training, test = load(options.data, "train"), load(options.data, "t10k")
    except FileNotFoundError as error:
        sys.exit(f"Cannot find {error.filename}.\n{HOW_TO_GET_DATA}")

    ms.set_context(mode=ms.GRAPH_MODE)
    for name in [options.network] if options.network else NETWORKS:
        ms.set_seed(options.seed)
        in_float, simulated, in_int8 = compare(NETWORKS[name](), training, test, options.epochs)
        print(f"{name}: float {in_float:.2%}, simulated {simulated:.2%}, int8 {in_int8:.2%}")


if __name__ == "__main__":
    main()
