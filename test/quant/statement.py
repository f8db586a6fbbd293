"""The formulas of quantization-aware training, in plain numpy. Images are NCHW."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def along(per_channel, axis, x):
    """Without an axis, the one value is for all of x."""
    shape = [-1 if each == axis else 1 for each in range(x.ndim)]
    return np.asarray(per_channel, np.float32).reshape(shape)


def grid(low, high, num_bits=8, symmetric=False, narrow_range=False):
    """The step, and the lowest and highest values."""
    first, last = int(narrow_range), 2**num_bits - 1
    if symmetric:
        high = np.maximum(-low, high)
        low = -high
    step = (high - low) / np.float32(last - first)
    zero = np.floor(np.clip(first - low / np.where(step == 0, 1, step), first, last) + 0.5)
    return step, (first - zero) * step, (last - zero) * step


def fake_quant(x, low, high, axis=None, **settings):
    step, lowest, highest = grid(along(low, axis, x), along(high, axis, x), **settings)
    steps = (np.clip(x.astype(np.float32), lowest, highest) - lowest) / np.where(step == 0, 1, step)
    return np.floor(steps + 0.5) * step + lowest


def gradient(dy, x, low, high, axis=None, **settings):
    _, lowest, highest = grid(along(low, axis, x), along(high, axis, x), **settings)
    return np.where((lowest <= x) & (x <= highest), dy, 0)


def updated_range(x, low, high, axis=None, decay=0.0):
    others = tuple(each for each in range(x.ndim) if each != axis)
    low = decay * np.asarray(low) + (1 - decay) * x.min(others)
    high = decay * np.asarray(high) + (1 - decay) * x.max(others)
    return np.minimum(low, 0).astype(np.float32), np.maximum(high, 0).astype(np.float32)


def observed(x, axis=None, **settings):
    """Rounded within its own range, as by an observer in training that has no average."""
    return fake_quant(x, *updated_range(x, [0], [0], axis), axis, **settings)


def conv(x, w):
    """With no padding, and a stride of 1."""
    windows = sliding_window_view(x.astype(np.float64), w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


class ConvBn:
    """A convolution and a BatchNorm. Each method is one call of a cell, and moves the state."""

    def __init__(self, rng, inputs, outputs, eps, momentum):
        def draw(low, high, *shape):
            return rng.uniform(low, high, shape or outputs).astype(np.float32)

        self.weight, self.bias, self.beta = (
            draw(-1, 1, outputs, inputs, 3, 3),
            *draw(-1, 1, 2, outputs),
        )
        self.gamma = draw(0.5, 2) * np.resize(np.float32([1, -1]), outputs)
        self.moving_mean, self.moving_variance = draw(-1, 1), draw(0.5, 4)
        self.eps, self.momentum = eps, momentum
        self.range = [-6], [6]

    @property
    def deviation(self):
        return np.sqrt(self.moving_variance + self.eps).astype(np.float32)

    def _rounded(self, w, training):
        if training:
            self.range = updated_range(w, *self.range)
        return fake_quant(w, *self.range)

    def _folded(self, x, training):
        w = self.weight * along(self.gamma / self.deviation, 0, self.weight)
        return conv(x, self._rounded(w, training))

    def _statistics(self, y, training):
        """The mean and the deviation to normalize with."""
        if not training:
            return self.moving_mean, self.deviation
        axes, old = (0, 2, 3), self.momentum
        self.moving_mean = old * self.moving_mean + (1 - old) * y.mean(axes)
        self.moving_variance = old * self.moving_variance + (1 - old) * y.var(axes, ddof=1)
        return y.mean(axes), np.sqrt(y.var(axes) + self.eps)

    def _batch_norm(self, y, training):
        y = y + along(self.bias, 1, y)
        mean, deviation = self._statistics(y, training)
        return (y - along(mean, 1, y)) * along(self.gamma / deviation, 1, y) + along(
            self.beta, 1, y
        )

    def two_convs(self, x, training, frozen=False):
        t, moving = self._folded(x, training), self.deviation
        plain = conv(x, self.weight) + along(self.bias, 1, t)
        mean, deviation = self._statistics(plain, training and not frozen)
        shift = self.beta + self.gamma * (self.bias - mean) / deviation
        return t * along(moving / deviation, 1, t) + along(shift, 1, t)

    def one_conv(self, x, training):
        t = self._folded(x, training)
        return self._batch_norm(t * along(self.deviation / self.gamma, 1, t), training)

    def without_fold(self, x, training):
        return self._batch_norm(conv(x, self._rounded(self.weight, training)), training)
