"""AlexNet, with its two groups of channels and its local response normalization."""

from mindspore import nn, ops
from mindspore.common.initializer import HeNormal


def conv(inputs, outputs, size, stride=1, groups=1):
    weights, padding = HeNormal(nonlinearity="relu"), size // 2 if stride == 1 else 0
    layer = nn.Conv2d(inputs, outputs, size, stride, "pad", padding, 1, groups, True, weights)
    return [layer, nn.ReLU()]


class ResponseNorm(nn.Cell):
    """Over five neighbouring channels. MindSpore has deprecated `nn.LRN`, which does the same."""

    def construct(self, x):
        squares, total = ops.pad(x * x, (0, 0, 0, 0, 2, 2)), 0
        for start in range(5):
            total = total + squares[:, start : start + x.shape[1]]
        return x * (2 + 1e-4 * total) ** -0.75


def alexnet(classes=1000, size=227, width=32, hidden=4096):
    side = (size - 35) // 32  # of what the last pooling leaves
    return nn.SequentialCell(
        *conv(3, 3 * width, 11, stride=4),
        ResponseNorm(),
        nn.MaxPool2d(3, 2),
        *conv(3 * width, 8 * width, 5, groups=2),
        ResponseNorm(),
        nn.MaxPool2d(3, 2),
        *conv(8 * width, 12 * width, 3),
        *conv(12 * width, 12 * width, 3, groups=2),
        *conv(12 * width, 8 * width, 3, groups=2),
        nn.MaxPool2d(3, 2),
        nn.Flatten(),
        nn.Dense(8 * width * side * side, hidden, activation="relu"),
        nn.Dropout(p=0.5),
        nn.Dense(hidden, hidden, activation="relu"),
        nn.Dropout(p=0.5),
        nn.Dense(hidden, classes),
    )
