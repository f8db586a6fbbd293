"""Trains LeNet on Fashion-MNIST and prints its test accuracy.

ms-run examples/lenet_fashion_mnist.py
"""

import argparse
import gzip
import struct
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn
from tqdm import tqdm

BATCH = 64
TEST_BATCH = 500
HOW_TO_GET_DATA = """\
On Debian or Ubuntu, run: sudo apt-get install dataset-fashion-mnist
Elsewhere, put the four .gz files of github.com/zalandoresearch/fashion-mnist in a folder, and
name it with --data."""


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="same", has_bias=True, weight_init="HeUniform")
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", has_bias=True, weight_init="HeUniform")
        self.fc1 = nn.Dense(16 * 5 * 5, 120)
        self.fc2 = nn.Dense(120, 84)
        self.fc3 = nn.Dense(84, 10)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(2, 2)
        self.flatten = nn.Flatten()

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        x = self.relu(self.fc1(self.flatten(x)))
        return self.fc3(self.relu(self.fc2(x)))


def read_idx(path):
    """An IDX file of bytes: a type code, the rank, the big-endian sizes, and the elements."""
    contents = gzip.decompress(path.read_bytes())
    rank = contents[3]
    shape = struct.unpack_from(f">{rank}I", contents, 4)
    return np.frombuffer(contents, np.uint8, offset=4 + 4 * rank).reshape(shape)


def load(folder, split):
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz")
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    standardized = (images[:, None].astype(np.float32) / 255 - 0.286) / 0.353
    return standardized, labels.astype(np.int32)


def train(network, images, labels, epochs):
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Adam(network.trainable_params(), learning_rate=1e-3)
    step = nn.TrainOneStepCell(nn.WithLossCell(network, loss), optimizer)
    step.set_train()
    rng, steps = np.random.default_rng(0), len(images) // BATCH
    with tqdm(total=epochs * steps, unit="step") as bar:
        for epoch in range(1, epochs + 1):
            total = 0.0
            for batch in rng.permutation(len(images))[: steps * BATCH].reshape(steps, BATCH):
                total += float(step(ms.Tensor(images[batch]), ms.Tensor(labels[batch])).asnumpy())
                bar.update()
            bar.set_postfix(epoch=epoch, loss=f"{total / steps:.3f}")


def accuracy(network, images, labels):
    network.set_train(False)
    starts = range(0, len(images), TEST_BATCH)
    logits = [network(ms.Tensor(images[at : at + TEST_BATCH])).asnumpy() for at in starts]
    return (np.concatenate(logits).argmax(1) == labels).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the gzipped IDX files (default: %(default)s)",
    )
    parser.add_argument("--epochs", type=int, default=6, help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the initial weights")
    options = parser.parse_args()
    try:
        training, test = load(options.data, "train"), load(options.data, "t10k")
    except FileNotFoundError as error:
        sys.exit(f"Cannot find {error.filename}.\n{HOW_TO_GET_DATA}")

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(options.seed)
    network = LeNet()
    train(network, *training, options.epochs)
    print(f"test accuracy: {accuracy(network, *test):.2%}")


if __name__ == "__main__":
    main()
