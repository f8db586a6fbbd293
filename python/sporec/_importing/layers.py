"""Our own layers, around the parameters of an imported model."""

from collections.abc import Sequence

from sporec import nn
from sporec.common.parameter import Parameter
from sporec.ops._windows import Window


def conv2d(weight: Parameter, bias: Parameter | None, window: Window, group: int) -> nn.Cell:
    """The weight is [filters, channels of a group, height, width]."""
    widths = window.widths if any(window.widths) else 0
    geometry = window.sizes, window.strides, window.pad_mode, widths
    filters, channels = weight.shape[0], weight.shape[1] * group
    has_bias = bias is not None
    layer = nn.Conv2d(channels, filters, *geometry, window.dilations, group, has_bias, "zeros")
    layer.weight, layer.bias = weight, bias
    return layer


def dense(weight: Parameter, bias: Parameter | None) -> nn.Cell:
    """The weight is [outputs, inputs]."""
    layer = nn.Dense(weight.shape[1], weight.shape[0], "zeros", has_bias=bias is not None)
    layer.weight, layer.bias = weight, bias
    return layer


def batch_norm(state: Sequence[Parameter], epsilon: float, momentum: float) -> nn.Cell:
    """For inference. The state is a scale, a bias, a mean and a variance."""
    layer = nn.BatchNorm2d(state[0].size, epsilon, 1 - momentum, use_batch_statistics=False)
    layer.gamma, layer.beta, layer.moving_mean, layer.moving_variance = state
    return layer


def in_sequence(*layers: nn.Cell) -> nn.Cell:
    """Their parameters keep their names."""
    names = {x: x.name for layer in layers for x in layer.get_parameters()}
    sequence = nn.SequentialCell(*layers)
    for parameter, name in names.items():
        parameter.name = name
    return sequence
