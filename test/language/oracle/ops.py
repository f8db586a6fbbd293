"""What `ops` means, under its names."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from language.oracle.tensors import (
    REAL,
    Tensor,
    arithmetic,
    computing,
    data_of,
    moving,
    new,
    product,
    total_dtype,
    where,
    world,
)

tanh, sin, exp, log, sqrt = map(computing, (np.tanh, np.sin, np.exp, np.log, np.sqrt))
floor, ceil, trunc, round = map(computing, (np.floor, np.ceil, np.trunc, np.round))
isnan, isinf, isfinite = map(computing, (np.isnan, np.isinf, np.isfinite))
abs, minimum, clamp = map(computing, (np.abs, np.minimum, np.clip))
sign = computing(lambda x: np.sign(np.nan_to_num(x)))  # as on MindSpore's CPU
mean, any, all = (
    computing(lambda x, axis, keep, f=f: f(x, axis, keepdims=keep))
    for f in (np.mean, np.any, np.all)
)
logical_not = computing(np.logical_not)
flip, roll, tile, tril, triu = map(moving, (np.flip, np.roll, np.tile, np.tril, np.triu))
stack, concat, zeros_like = map(moving, (np.stack, np.concatenate, np.zeros_like))
broadcast_to, repeat_interleave = map(moving, (np.broadcast_to, np.repeat))
bitwise_left_shift, bitwise_right_shift = map(computing, (np.left_shift, np.right_shift))
sigmoid = computing(lambda x: 1 / (1 + np.exp(-x)))
relu = computing(lambda x: np.maximum(x, 0))
nan_to_num = computing(lambda x, *fills: np.nan_to_num(x, True, *fills))
argmax = computing(np.argmax)
argmin = computing(lambda x, axis: np.argmin(x, axis).astype(np.int32))
cumsum = arithmetic(lambda x, axis: np.cumsum(x, axis, x.dtype))
cumprod = computing(lambda x, axis: np.cumprod(x, axis, x.dtype))
prod = computing(lambda x, axis: np.prod(x, axis, total_dtype(x)))
var = computing(np.var)
logsumexp = computing(np.logaddexp.reduce)
log_softmax = computing(lambda x, axis: x - np.logaddexp.reduce(x, axis, keepdims=True))
gather_elements = moving(lambda x, axis, indices: np.take_along_axis(x, indices, axis))
one_hot = moving(lambda indices, depth: (indices[..., None] == np.arange(depth)).astype(np.int64))
sum, assign, assign_add = Tensor.sum, Tensor.copy_, Tensor.add_
scatter_update = Tensor.__setitem__


def maximum(a, b):
    return where(a > b, a, b) if a.data.dtype == REAL else computing(np.maximum)(a, b)


def _extreme(function):
    """Equal extremes share the gradient."""

    def extreme(x, axes, keep):
        if x.dtype != REAL:
            return function(x, axes, keepdims=keep)
        is_extreme = world.frozen(x == function(x, axes, keepdims=True))
        return np.mean(x, axes, keepdims=keep, where=is_extreme)

    return computing(extreme)


amax, amin = _extreme(np.max), _extreme(np.min)


def softmax(x, axis):
    return exp(log_softmax(x, axis))


def layer_norm(x, shape, weight, bias):
    centred = x - mean(x, -1, True)
    return centred / sqrt(mean(centred * centred, -1, True) + 1e-5) * weight + bias


def stop_gradient(x):
    return new(world.frozen(x.data.copy()))


def split(x, size, axis):
    before = (slice(None),) * (axis % x.data.ndim)
    return [x[(*before, slice(at, at + size))] for at in range(0, x.data.shape[axis], size)]


@moving
def pad(x, widths, value):
    """The widths start with the last axis."""
    pairs = [(0, 0)] * x.ndim + [widths[at : at + 2] for at in range(0, len(widths), 2)][::-1]
    return np.pad(x, pairs[-x.ndim :], constant_values=np.array(value, x.dtype))


def gather(x, indices, axis):
    return x[(*[slice(None)] * (axis % x.data.ndim), indices)]


def SparseGatherV2():
    return gather


def EmbeddingLookup():
    return gather  # whose offset of 0 then reads as the first axis


def _added(x, rows, updates):
    """In order, and rounded each time."""
    updates.sum()  # which discards an input on which a sum could round
    np.add.at(total := x.data.copy(), rows.data, updates.data)
    return new(total)


def scatter_add(table, rows, updates):
    table.copy_(_added(table, rows, updates))


def tensor_scatter_add(x, rows, updates):
    return _added(x, rows[..., 0], updates)


@arithmetic
def unsorted_segment_sum(x, segments, count):
    np.add.at(total := np.zeros((count, *x.shape[1:]), x.dtype), segments, x)
    return total


@moving
def tensor_scatter_elements(x, indices, updates, axis):
    np.put_along_axis(result := x.copy(), indices, updates, axis)
    return result


def sort(x, axis, descending=False):
    """Stable in both directions, with NaN as the largest."""
    keys = x.data if x.data.dtype.kind in "iuf" else x.data.astype(float)
    ranks = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
    order = np.argsort(-ranks if descending else ranks, axis, stable=True).astype(np.int32)
    order = world.frozen(order)
    return gather_elements(x, axis, order), new(order)


def topk(x, count, axis):
    return [gather(each, new(np.arange(count)), axis) for each in sort(x, axis, True)]


def cummax(x, axis):
    """Of equal extremes, the latest takes the gradient."""
    largest = computing(np.maximum.accumulate)(x, axis)
    if x.data.dtype != REAL:
        return (largest,)
    positions = np.indices(x.data.shape)[axis] * (x.data == largest.data)
    return (gather_elements(x, axis, world.frozen(np.maximum.accumulate(positions, axis))),)


def _windows(x, sizes, stride, padding=0, dilation=1, fill=0):
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2, constant_values=fill)
    windows = sliding_window_view(x, [(size - 1) * dilation + 1 for size in sizes], (2, 3))
    return windows[:, :, ::stride, ::stride, ::dilation, ::dilation]


@computing
def max_pool2d(x, size, stride):
    """Of equal extremes, the first takes the gradient."""
    windows = _windows(x, (size, size), stride)
    windows = windows.reshape(*windows.shape[:4], size * size)
    first = world.frozen(windows.argmax(4, keepdims=True))
    return np.take_along_axis(windows, first, 4)[..., 0]


@computing
def avg_pool2d(x, size, stride):
    return _windows(x, (size, size), stride).mean((4, 5))


@product
def conv2d(x, filters, bias, stride, pad_mode, padding, dilation, groups):
    windows = np.split(_windows(x, filters.shape[2:], stride, padding, dilation), groups, 1)
    pairs = zip(windows, np.split(filters, groups), strict=True)
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *pair) for pair in pairs], 1)


def _fake_quant(num_bits, narrow_range=False, channel_axis=None):
    """The programs' ranges lie on the grid. The gradient passes where x is within it."""

    def rounded(x, *ends):
        shape = [-1 if axis == channel_axis else 1 for axis in range(x.data.ndim)]
        low, high = (end.astype(float).reshape(shape) for end in data_of(ends))
        step = (high - low) / (2**num_bits - 1 - narrow_range)
        wide = x.data if x.data.dtype == REAL else x.data.astype(float)
        steps = (np.clip(wide, low, high) - low) / step
        result = np.floor(steps + 0.5) * step + low
        if x.data.dtype != REAL:
            return new(result.astype(x.data.dtype))
        for edge in (low, high, result + step / 2, result - step / 2):
            world.keep_apart(wide, edge)
        is_within = world.frozen((low < wide) & (wide < high))
        return new(world.frozen(result) + is_within * (wide - world.frozen(wide.copy())))

    return rounded


FakeQuantPerLayer = FakeQuantPerChannel = _fake_quant
