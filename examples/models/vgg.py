"""VGG16."""

from mindspore import nn
from mindspore.common.initializer import HeNormal


def vgg16(classes=1000, size=224, depths=(2, 2, 3, 3, 3), width=64, hidden=4096):
    """Each stage halves the image, and doubles the channels up to eight times `width`."""
    layers, inputs, weights = [], 3, HeNormal(nonlinearity="relu")
    for stage, depth in enumerate(depths):
        outputs = width << min(stage, 3)
        for _ in range(depth):
            layers += [nn.Conv2d(inputs, outputs, 3, has_bias=True, weight_init=weights), nn.ReLU()]
            inputs = outputs
        layers.append(nn.MaxPool2d(2, 2))
    return nn.SequentialCell(
        *layers,
        nn.Flatten(),
        nn.Dense(inputs * (size >> len(depths)) ** 2, hidden, activation="relu"),
        nn.Dropout(p=0.5),
        nn.Dense(hidden, hidden, activation="relu"),
        nn.Dropout(p=0.5),
        nn.Dense(hidden, classes),
    )
