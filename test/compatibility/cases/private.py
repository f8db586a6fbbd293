"""Names for private.txt."""

import importlib

from compatibility.library import ms

G, inner, scalar, sequence = (
    importlib.import_module(f"{ms.__name__}.ops.operations._{name}_ops")
    for name in ("grad", "inner", "scalar", "sequence")
)


def with_result(gradient, forward, x, dy):
    return gradient(x, forward(x), dy)


def with_result_last(gradient, forward, dy, x):
    return gradient(dy, x, forward(x))


def with_argmax(gradient, forward, x, dy):
    return gradient(x, dy, forward(x)[1])


def batch_norm_gradients(dy, x, scale):
    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    return G.BatchNormGrad(True, 1e-3)(dy, x, scale, mean, variance, mean)


def layer_norm_gradients(first, x, dy, gamma):
    _, mean, variance = ms.ops.LayerNorm(first, 1)(x, gamma, gamma)
    return G.LayerNormGrad(first, 1)(x, dy, variance, mean, gamma)


def pulled(function, dy, x):
    return ms.vjp(function, x)[1](dy)[0]


def layer_norm_twice(x, dy, gamma, *cotangents):
    _, mean, variance = ms.ops.LayerNorm(1, 1)(x, gamma, gamma)
    return G.LayerNormGradGrad(1, 1)(x, dy, variance, mean, gamma, *cotangents)


def batch_norm_twice(is_training, x, dy, scale, *cotangents):
    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    return G.BatchNormGradGrad(is_training, 1e-3)(x, dy, scale, mean, variance, *cotangents)


def median_gradient(settings, dy, x):
    return G.MedianGrad(*settings)(dy, x, *ms.ops.Median(*settings)(x))
