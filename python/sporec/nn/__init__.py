"""Layers, losses and optimizers."""

from sporec.nn._activations import (
    ELU,
    GELU,
    HSigmoid,
    HSwish,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
    get_activation,
)
from sporec.nn._cell_dict import CellDict
from sporec.nn._containers import CellList, SequentialCell
from sporec.nn._derivatives import Jvp, Vjp
from sporec.nn._gradient_cells import ForwardValueAndGrad, WithGradCell
from sporec.nn._linear import Conv2d, Dense
from sporec.nn._losses import (
    CrossEntropyLoss,
    L1Loss,
    LossBase,
    MSELoss,
    SoftmaxCrossEntropyWithLogits,
)
from sporec.nn._normalization import BatchNorm1d, BatchNorm2d
from sporec.nn._optimizers import Adam, Momentum, Optimizer
from sporec.nn._pooling import AvgPool2d, MaxPool2d
from sporec.nn._shapes import Flatten, Identity
from sporec.nn._training import TrainOneStepCell, WithLossCell
from sporec.nn.cell import Cell

__all__ = [
    "ELU",
    "GELU",
    "Adam",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellDict",
    "CellList",
    "Conv2d",
    "CrossEntropyLoss",
    "Dense",
    "Flatten",
    "ForwardValueAndGrad",
    "HSigmoid",
    "HSwish",
    "Identity",
    "Jvp",
    "L1Loss",
    "LeakyReLU",
    "LogSoftmax",
    "LossBase",
    "MSELoss",
    "MaxPool2d",
    "Momentum",
    "Optimizer",
    "ReLU",
    "ReLU6",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Tanh",
    "TrainOneStepCell",
    "Vjp",
    "WithGradCell",
    "WithLossCell",
    "get_activation",
]
