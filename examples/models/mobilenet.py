"""MobileNetV2."""

from mindspore import nn, ops

from .resnet import conv_norm

# Each stage's expansion, channels, blocks and first stride.
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class InvertedResidual(nn.Cell):
    """Widens, filters each channel on its own, and narrows with no activation."""

    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        wide = inputs * expansion
        self.body = nn.SequentialCell(
            *([*conv_norm(inputs, wide, 1), nn.ReLU6()] if expansion > 1 else []),
            *conv_norm(wide, wide, 3, stride, groups=wide),
            nn.ReLU6(),
            *conv_norm(wide, outputs, 1),
        )
        self.is_alike = inputs == outputs and stride == 1

    def construct(self, x):
        return x + self.body(x) if self.is_alike else self.body(x)


class MobileNetV2(nn.Cell):
    def __init__(self, classes=1000, stages=STAGES, stem=32, last=1280):
        super().__init__()
        layers, inputs = [*conv_norm(3, stem, 3, 2), nn.ReLU6()], stem
        for expansion, outputs, blocks, stride in stages:
            for number in range(blocks):
                layers.append(InvertedResidual(inputs, outputs, 1 if number else stride, expansion))
                inputs = outputs
        self.features = nn.SequentialCell(*layers, *conv_norm(inputs, last, 1), nn.ReLU6())
        self.head = nn.SequentialCell(nn.Dropout(p=0.2), nn.Dense(last, classes))

    def construct(self, x):
        return self.head(ops.mean(self.features(x), (2, 3)))
