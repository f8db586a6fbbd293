"""Samples of the standard distributions. Each is a pure function of a key."""

import math

import ml_dtypes
import numpy as np

from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, elementwise
from sporec.ops._sorting import order_of, picked
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, F64, I32, I64, U64, DType, Ints, compute_dtype

# A graph has no time to try until it succeeds. All of these fail less than once in 10**7 samples.
_ATTEMPTS = 12
_SMALL_RATE, _LARGEST_SMALL_COUNT = 10, 48


def bits(key: Tensor, shape: Ints) -> Tensor:
    """A uint64 for each element."""
    if min(shape, default=0) < 0:
        raise ShapeError(f"needs sizes of at least 0, got {list(shape)}")
    positions = apply(core.Iota(0, (math.prod(shape),), U64)).reshape(shape)
    return elementwise(core.RandomBits(), key, positions)


def split(key: Tensor, count: int) -> list[Tensor]:
    return [elementwise(core.RandomBits(), key, part) for part in range(count)]


def _fraction(word: Tensor, dtype: DType) -> Tensor:
    """Its top bits as a number in [0, 1). It takes so few that no rounding can give 1."""
    digits = ml_dtypes.finfo(dtype).nmant + 1
    top = convert(elementwise(core.ShiftRight(), word, 64 - digits), I64 if dtype == F64 else I32)
    return convert(convert(top, compute_dtype(dtype)) * 2.0**-digits, dtype)


def uniform(key: Tensor, shape: Ints, dtype: DType = F32) -> Tensor:
    return _fraction(bits(key, shape), dtype)


def open_uniform(key: Tensor, shape: Ints, dtype: DType = F32) -> Tensor:
    """In (0, 1), so that logarithms are finite."""
    return uniform(key, shape, dtype).clamp(float(np.finfo(dtype).eps) / 4)


def exponential(key: Tensor, shape: Ints, dtype: DType = F32) -> Tensor:
    return -open_uniform(key, shape, dtype).log()


def between(key: Tensor, shape: Ints, low: Tensor | int, high: Tensor | int) -> Tensor:
    """An int64 from `low` up to but not including `high`."""
    low, high = convert(low, I64), convert(high, I64)
    return convert(bits(key, shape) % convert(high - low, U64), I64) + low


def normal(key: Tensor, shape: Ints, dtype: DType = F32) -> Tensor:
    """The Box-Muller transform. Below f64, one word is enough for both of its inputs."""
    if dtype == F64:
        first, second = (bits(part, shape) for part in split(key, 2))
    else:
        first = bits(key, shape)
        second = elementwise(core.ShiftLeft(), first, 32)
    radial, turn = (_fraction(word, compute_dtype(dtype)) for word in (first, second))
    return convert(((1 - radial).log() * -2).sqrt() * (turn * math.tau).cos(), dtype)


def permutation(key: Tensor, size: int) -> Tensor:
    return order_of(bits(key, (size,)), 0)


def _first_accepted(candidates: Tensor, is_accepted: Tensor) -> Tensor:
    """The attempts lie along the last axis."""
    last = candidates.ndim - 1
    first = picked(candidates, last, order_of(is_accepted, last, descending=True, count=1))
    return first.reshape(candidates.shape[:last])


def truncated_normal(key: Tensor, shape: Ints, dtype: DType) -> Tensor:
    """Within two deviations."""
    candidates = normal(key, (*shape, _ATTEMPTS), dtype)
    return _first_accepted(candidates, abs(candidates) <= 2).clamp(-2, 2)


def _parameter(x: Tensor, dtype: DType) -> Tensor:
    """With an axis for the attempts. A rejection has no derivative, so none flows back."""
    return apply(core.StopGradient(), convert(x, dtype)).reshape((*x.shape, 1))


def gamma(key: Tensor, shape: Ints, alpha: Tensor) -> Tensor:
    """Marsaglia and Tsang's method for alpha + 1, and a factor that takes it down to alpha."""
    dtype, keys = F64 if dtype_of(alpha) == F64 else F32, split(key, 3)
    alpha, attempts = _parameter(alpha, dtype), (*shape, _ATTEMPTS)
    d, x = alpha + 2 / 3, normal(keys[0], attempts, dtype)
    root = 1 + x / (9 * d).sqrt()
    v = root * root * root
    is_accepted = -exponential(keys[1], attempts, dtype) < x * x / 2 + d * (1 - v + v.log())
    factor = (-exponential(keys[2], (*shape, 1), dtype) / alpha).exp()
    return _first_accepted(where(alpha > 0, d * abs(v) * factor, math.nan), is_accepted)


def poisson(key: Tensor, shape: Ints, rate: Tensor) -> Tensor:
    """As f64. It inverts the distribution for a small rate, and rejects for a large one."""
    small, large = split(key, 2)
    wide = _parameter(rate, F64).clamp(0)
    counts = apply(core.Iota(0, (_LARGEST_SMALL_COUNT,), F64))
    masses = where(counts == 0, (-wide).exp(), wide / counts).cumprod(-1)
    inverted = (masses.cumsum(-1) <= uniform(small, (*shape, 1), F64)).sum(-1)
    is_small = wide.reshape(rate.shape) < _SMALL_RATE
    return where(is_small, convert(inverted, F64), _transformed_rejection(large, shape, wide))


def _transformed_rejection(key: Tensor, shape: Ints, rate: Tensor) -> Tensor:
    """Hörmann's PTRS, without the squeeze, which would save no time on vectors."""
    u, v = (open_uniform(part, (*shape, _ATTEMPTS), F64) for part in split(key, 2))
    b = 0.931 + 2.53 * rate.sqrt()
    a, margin = 0.02483 * b - 0.059, 0.5 - abs(u - 0.5)
    k = ((2 * a / margin + b) * (u - 0.5) + rate + 0.43).floor()
    bound = (v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)).log()
    is_accepted = (k >= 0) & (bound <= k * rate.log() - rate - apply(core.Lgamma(), k + 1))
    return _first_accepted(k.clamp(0), is_accepted)
