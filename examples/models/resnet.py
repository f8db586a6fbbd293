"""ResNet and ResNeXt."""

from mindspore import nn, ops
from mindspore.common.initializer import HeNormal


def conv_norm(inputs, outputs, size, stride=1, groups=1, scale="ones"):
    weights = HeNormal(mode="fan_out", nonlinearity="relu")
    return [
        nn.Conv2d(inputs, outputs, size, stride, "pad", size // 2, 1, groups, False, weights),
        nn.BatchNorm2d(outputs, gamma_init=scale),
    ]


class Residual(nn.Cell):
    def __init__(self, body, inputs, outputs, stride):
        super().__init__()
        self.body = nn.SequentialCell(body)
        is_alike = inputs == outputs and stride == 1
        self.skip = nn.SequentialCell([] if is_alike else conv_norm(inputs, outputs, 1, stride))

    def construct(self, x):
        return ops.relu(self.body(x) + self.skip(x))


# A block's last scale starts at zero, so that a deep network starts as a shallow one.
def basic(inputs, outputs, stride):
    first = conv_norm(inputs, outputs, 3, stride)
    return [*first, nn.ReLU(), *conv_norm(outputs, outputs, 3, scale="zeros")]


def bottleneck(inputs, outputs, stride, groups=1):
    width = outputs // (4 if groups == 1 else 2)
    return [
        *conv_norm(inputs, width, 1),
        nn.ReLU(),
        *conv_norm(width, width, 3, stride, groups),
        nn.ReLU(),
        *conv_norm(width, outputs, 1, scale="zeros"),
    ]


class ResNet(nn.Cell):
    """Each stage has twice the channels of the last. A small image is not shrunk at the start."""

    def __init__(self, classes, block, depths, stem, first, is_small=False):
        super().__init__()
        if is_small:
            layers = [*conv_norm(3, stem, 3), nn.ReLU()]
        else:
            layers = [*conv_norm(3, stem, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, "same")]
        inputs = stem
        for stage, depth in enumerate(depths):
            for number in range(depth):
                outputs, stride = first << stage, 2 if stage and not number else 1
                layers.append(Residual(block(inputs, outputs, stride), inputs, outputs, stride))
                inputs = outputs
        self.features = nn.SequentialCell(layers)
        self.head = nn.Dense(inputs, classes)

    def construct(self, x):
        return self.head(ops.mean(self.features(x), (2, 3)))


def resnet50(classes=1000, depths=(3, 4, 6, 3), width=64):
    return ResNet(classes, bottleneck, depths, width, 4 * width)


def resnext50(classes=1000, depths=(3, 4, 6, 3), width=64, groups=32):
    return ResNet(classes, lambda *sizes: bottleneck(*sizes, groups), depths, width, 4 * width)


def resnet8(classes=10, width=16):
    """For images of about 32 pixels, and a machine of two cores."""
    return ResNet(classes, basic, (1, 1, 1), width, width, is_small=True)
