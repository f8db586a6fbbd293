"""MindSpore's CPU build can make mint's layers but not run them, so `ops` does their work."""

import numpy as np

from compatibility.library import ms

ops = ms.ops


def through(layer, construct, *args, **kwargs):
    layer.construct = lambda x: construct(layer, x, *args, **kwargs)
    return layer


def convolved(layer, x, padding=0, mode="constant"):
    x = ops.pad(x, padding, mode) if padding else x
    conv = getattr(ops, f"conv{x.ndim - 2}d")
    stride, dilation = layer.stride[0], layer.dilation[0]
    return conv(x, layer.weight, layer.bias, stride, dilation=dilation, groups=layer.groups)


def transposed(x, weight, stride, padding, size):
    conv = ops.Conv2DTranspose(len(weight), weight.shape[2:], "pad", padding, stride=stride)
    return conv(x, weight, (len(x), weight.shape[1], size, size))


def spread(layer, x, size):
    return transposed(x, layer.weight, layer.stride, layer.padding[0], size) + _each(layer.bias, x)


def _each(channels, x):
    return channels.reshape((-1,) + (1,) * (x.ndim - 2))


def batch_normalized(layer, x, is_training):
    axes = (0, *range(2, x.ndim))
    mean, variance = layer.running_mean, layer.running_var
    if is_training:
        mean = x.mean(axes)
        variance = ops.square(x - _each(mean, x)).mean(axes)
    if is_training and layer.track_running_stats:
        count = layer.num_batches_tracked.item() + 1
        layer.num_batches_tracked.set_data(ms.Tensor(count))
        share = layer.momentum or 1 / count
        unbiased = np.var(x.asnumpy(), axes, ddof=1)
        for old, new in ((layer.running_mean, mean.asnumpy()), (layer.running_var, unbiased)):
            old.set_data(ms.Tensor(old.asnumpy() * (1 - share) + new * share, old.dtype))
    y = (x - _each(mean, x)) / ops.sqrt(_each(variance, x) + layer.eps)
    return y * _each(layer.weight, x) + _each(layer.bias, x) if layer.affine else y


def standardized(x, axes, weight=None, bias=None, eps=1e-5):
    x = x - x.mean(axes, True)
    y = x / ops.sqrt(ops.square(x).mean(axes, True) + eps)
    return (y if weight is None else y * weight) + (0 if bias is None else bias)


def layer_normalized(layer, x):
    axes = tuple(range(-len(layer.normalized_shape), 0))
    return standardized(x, axes, layer.weight, layer.bias, layer.eps)


def overwritten(function, x, *args):
    x.set_data(function(x, *args))
    return x


def initial(layer):
    """Each parameter's name, and roughly its mean and its spread."""
    return [
        (
            p.name,
            p.shape,
            p.requires_grad,
            [round(float(of(p.asnumpy())) * 5) for of in (np.mean, np.std)],
        )
        for p in layer.get_parameters()
    ]
