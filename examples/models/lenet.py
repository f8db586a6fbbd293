"""LeNet-5, for grey images of 32 pixels."""

from mindspore import nn


def lenet(classes=10, channels=(6, 16), hidden=(120, 84)):
    first, second = channels
    return nn.SequentialCell(
        nn.Conv2d(1, first, 5, pad_mode="valid", has_bias=True),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Conv2d(first, second, 5, pad_mode="valid", has_bias=True),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(second * 5 * 5, hidden[0], activation="relu"),
        nn.Dense(*hidden, activation="relu"),
        nn.Dense(hidden[1], classes),
    )
