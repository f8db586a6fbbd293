"""Each model family at its published size and at a reduced one, with its way of training."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from mindspore import nn
from models import (
    alexnet,
    bert,
    deepfm,
    gat,
    gcn,
    lenet,
    lstm,
    mass,
    mobilenet,
    resnet,
    transformer,
    vgg,
    wide_deep,
)
from tasks import Citations, Clicks, Images, MaskedWords, Reviews, Spans, Task, Translations


def momentum(objective, rate):
    optimizer = nn.Momentum(objective.trainable_params(), rate, 0.9, weight_decay=1e-4)
    return nn.TrainOneStepCell(objective, optimizer)


def adam(objective, rate, decay=0.0):
    optimizer = nn.Adam(objective.trainable_params(), rate, weight_decay=decay)
    return nn.TrainOneStepCell(objective, optimizer)


def adam_with_decay(objective, rate):
    return adam(objective, rate, 5e-4)


def adamw(objective, rate):
    optimizer = nn.AdamWeightDecay(objective.trainable_params(), rate, weight_decay=0.01)
    return nn.TrainOneStepCell(objective, optimizer)


class Size(NamedTuple):
    task: Task
    batch: int
    rate: float
    sizes: Mapping = {}  # where they differ from the published ones


class Family(NamedTuple):
    network: Callable  # takes the task, and the sizes as keywords
    step: Callable  # takes the objective and the learning rate
    full: Size
    reduced: Size


IMAGENET, THUMBNAILS = Images(224, 1000), Images(16, 10)
CORA, SMALL_GRAPH = Citations(2708, 5278, 1433, 7), Citations(300, 600, 128, 4)
CRITEO, FEW_CLICKS = Clicks(200_000, 39), Clicks(120, 6)
ONE_LAYER = {"width": 32, "heads": 2, "layers": 1}

FAMILIES = {
    "lenet": Family(
        lambda task, **sizes: lenet.lenet(task.classes, **sizes),
        momentum,
        Size(Images(32, 10, channels=1), 32, 0.01),
        Size(Images(32, 10, channels=1), 16, 0.02, {"channels": (4, 8), "hidden": (32, 32)}),
    ),
    "alexnet": Family(
        lambda task, **sizes: alexnet.alexnet(task.classes, task.size, **sizes),
        momentum,
        Size(Images(227, 1000), 128, 0.01),
        Size(Images(67, 10), 16, 0.01, {"width": 4, "hidden": 128}),
    ),
    "vgg16": Family(
        lambda task, **sizes: vgg.vgg16(task.classes, task.size, **sizes),
        momentum,
        Size(IMAGENET, 32, 0.01),
        Size(THUMBNAILS, 16, 0.01, {"depths": (2, 2), "width": 8, "hidden": 64}),
    ),
    "resnet50": Family(
        lambda task, **sizes: resnet.resnet50(task.classes, **sizes),
        momentum,
        Size(IMAGENET, 32, 0.0125),
        Size(THUMBNAILS, 16, 0.02, {"depths": (2, 1), "width": 8}),
    ),
    "resnext50": Family(
        lambda task, **sizes: resnet.resnext50(task.classes, **sizes),
        momentum,
        Size(IMAGENET, 32, 0.0125),
        Size(THUMBNAILS, 16, 0.02, {"depths": (1, 1), "width": 8, "groups": 4}),
    ),
    "mobilenetv2": Family(
        lambda task, **sizes: mobilenet.MobileNetV2(task.classes, **sizes),
        momentum,
        Size(IMAGENET, 32, 0.02),
        Size(
            THUMBNAILS, 16, 0.05, {"stages": ((1, 16, 1, 1), (6, 24, 1, 2)), "stem": 16, "last": 64}
        ),
    ),
    "lstm": Family(
        lambda task, **sizes: lstm.Sentiment(task.words, **sizes),
        adam,
        Size(Reviews(252_193, 500), 64, 1e-3),
        Size(Reviews(100, 12), 16, 1e-2, {"width": 16, "hidden": 8}),
    ),
    "bert": Family(
        lambda task, **sizes: bert.BertPretraining(vocabulary=task.words, **sizes),
        adamw,
        Size(MaskedWords(30_522, 128), 32, 1e-4),
        Size(MaskedWords(64, 16), 16, 3e-3, ONE_LAYER | {"hidden": 128, "length": 16}),
    ),
    "transformer": Family(
        lambda task, **sizes: transformer.Transformer(task.words, task.length, **sizes),
        adam,
        Size(Translations(37_000, 128), 32, 1e-4),
        Size(Translations(32, 8), 16, 5e-3, ONE_LAYER),
    ),
    "mass": Family(
        lambda task, **sizes: mass.Mass(task.words, task.length, **sizes),
        adam,
        Size(Spans(60_000, 128), 24, 1e-4),
        Size(Spans(32, 8), 16, 5e-3, ONE_LAYER),
    ),
    "gcn": Family(
        lambda task, **sizes: gcn.Gcn(task.features, task.classes, **sizes),
        adam_with_decay,
        Size(CORA, 1, 0.01),
        Size(SMALL_GRAPH, 1, 0.01, {"hidden": 8}),
    ),
    "gat": Family(
        lambda task, **sizes: gat.Gat(task.features, task.classes, **sizes),
        adam_with_decay,
        Size(CORA, 1, 0.005),
        Size(SMALL_GRAPH, 1, 0.01, {"heads": 2}),
    ),
    "wide_deep": Family(
        lambda task, **sizes: wide_deep.WideDeep(task.ids, task.fields, **sizes),
        wide_deep.JointStep,
        Size(CRITEO, 16_000, 3.5e-4),
        Size(FEW_CLICKS, 64, 1e-2, {"width": 8, "hidden": (32, 16)}),
    ),
    "deepfm": Family(
        lambda task, **sizes: deepfm.DeepFm(task.ids, task.fields, **sizes),
        adam,
        Size(CRITEO, 16_000, 5e-4),
        Size(FEW_CLICKS, 64, 1e-2, {"width": 8, "hidden": (32, 16)}),
    ),
}


def build(name, size):
    """The network, and the Cell that takes a batch, trains it and gives the loss."""
    family = FAMILIES[name]
    network = family.network(size.task, **size.sizes)
    return network, family.step(size.task.objective(network), size.rate)
