"""Tensors of independent random numbers."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from sporec._tape import public
from sporec.common.dtype import Type, _to_numpy, float32, int32, int64
from sporec.common.generator import Generator
from sporec.common.tensor import Tensor
from sporec.ops import _sampling as sample
from sporec.ops._arguments import integers
from sporec.ops._logic import where
from sporec.ops._operands import Operand, common_shape, convert, dtype_of, fitted, shape_of
from sporec.ops._seeds import Seed, Seeded, fixed_key, next_key, seeded
from sporec.ops._shapes import unpacked
from sporec.ops._spellings import method, op, primitive
from sporec.ops._value_checks import is_fraction, require_at_hand
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import (
    BOOL,
    F32,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    DType,
    Ints,
    compute_dtype,
)

Shape = Sequence[int]


def _dtype(given: Type | None, default: DType, allowed: frozenset[DType]) -> DType:
    if (dtype := default if given is None else _to_numpy(given)) not in allowed:
        raise ShapeError(f"cannot draw values of {dtype.name}")
    return dtype


def _size(size: tuple[Any, ...]) -> Ints:
    return integers(unpacked(size), "size")


def _joint(shape: Shape, *parameters: Operand) -> Ints:
    """Each element gets a draw of its own, also where only a parameter has the axis."""
    return common_shape(integers(shape, "shape"), *map(shape_of, parameters))


@op()
def rand(*size: Any, dtype: Type | None = None, seed: Seed = None) -> Tensor:
    return sample.uniform(next_key(seed), _size(size), _dtype(dtype, F32, FLOATS))


@op()
def randn(*size: Any, dtype: Type | None = None, seed: Seed = None) -> Tensor:
    return sample.normal(next_key(seed), _size(size), _dtype(dtype, F32, FLOATS))


def _integers(shape: Ints, low: Any, high: Any, seed: Seed, dtype: DType) -> Tensor:
    require_at_hand(operator.lt, low, high, cause="needs a lower bound below the upper")
    return convert(sample.between(next_key(seed), shape, low, high), dtype)


@op()
def randint(
    low: int, high: int, size: Shape, seed: Seed = None, *, dtype: Type | None = None
) -> Tensor:
    chosen = _dtype(dtype, I64, INTEGERS)
    return _integers(integers(size, "size"), low, high, seed, chosen)


@op()
def rand_like(input: Tensor, seed: Seed = None, *, dtype: Type | None = None) -> Tensor:
    return rand(input.shape, dtype=dtype or input.dtype, seed=seed)


@op()
def randn_like(input: Tensor, seed: Seed = None, *, dtype: Type | None = None) -> Tensor:
    return randn(input.shape, dtype=dtype or float32, seed=seed)


@op()
def randint_like(
    input: Tensor, low: int, high: int, seed: Seed = None, *, dtype: Type | None = None
) -> Tensor:
    return randint(low, high, input.shape, seed, dtype=dtype or input.dtype)


def _within(key: Tensor, shape: Ints, low: Operand, high: Operand, dtype: DType) -> Tensor:
    """Where rounding would reach `high`, it gives `low`."""
    drawn = convert(sample.uniform(key, shape, compute_dtype(dtype)) * (high - low) + low, dtype)
    return where(drawn == convert(high, dtype), convert(low, dtype), drawn)


@op()
def uniform(
    shape: Shape, minval: Tensor, maxval: Tensor, seed: Seed = None, dtype: Type = float32
) -> Tensor:
    chosen, sizes = _to_numpy(dtype), _joint(shape, minval, maxval)
    if dtype_of(minval) != chosen or dtype_of(maxval) != chosen or chosen == BOOL:
        raise DTypeError(f"needs bounds of {chosen.name}, got {minval._type} and {maxval._type}")
    if chosen in INTEGERS:
        return _integers(sizes, minval, maxval, seed, chosen)
    return _within(next_key(seed), sizes, minval, maxval, chosen)


@op()
def standard_normal(shape: Shape, seed: Seed = None) -> Tensor:
    return randn(shape, seed=seed)


@op()
def normal(shape: Shape, mean: Tensor | float, stddev: Tensor | float, seed: Seed = None) -> Tensor:
    return randn(_joint(shape, mean, stddev), seed=seed) * stddev + mean


@op()
def standard_laplace(shape: Shape, seed: Seed = None) -> Tensor:
    u = sample.open_uniform(next_key(seed), integers(shape, "shape"))
    return where(u < 0.5, (2 * u).log(), -(2 - 2 * u).log())


@op()
def laplace(shape: Shape, mean: Tensor, lambda_param: Tensor, seed: Seed = None) -> Tensor:
    return standard_laplace(_joint(shape, mean, lambda_param), seed) * lambda_param + mean


@op()
def gamma(shape: Shape, alpha: Tensor, beta: Tensor, seed: Seed = None) -> Tensor:
    """`beta` is the scale."""
    return sample.gamma(next_key(seed), _joint(shape, alpha, beta), alpha) * beta


@op()
def random_gamma(shape: Tensor, alpha: Tensor, seed: Seed = None) -> Tensor:
    """The axes of `alpha` follow those of `shape`."""
    drawn = sample.gamma(next_key(seed), integers(shape, "shape") + alpha.shape, alpha)
    return convert(drawn, _dtype(None, dtype_of(alpha), FLOATS))


@op()
def poisson(shape: Shape, mean: Tensor, seed: Seed = None) -> Tensor:
    return convert(sample.poisson(next_key(seed), _joint(shape, mean), mean), I32)


@op()
def random_poisson(shape: Tensor, rate: Tensor, seed: Seed = None, dtype: Type = float32) -> Tensor:
    """The axes of `rate` follow those of `shape`."""
    drawn = sample.poisson(next_key(seed), integers(shape, "shape") + rate.shape, rate)
    return convert(drawn, _to_numpy(dtype))


def _coins(key: Tensor, like: Tensor, p: Tensor | float) -> Tensor:
    require_at_hand(is_fraction, p, cause="needs probabilities in [0, 1]")
    return convert(sample.uniform(key, like.shape) < fitted(p, F32, like.shape), dtype_of(like))


@op()
def bernoulli(input: Tensor, p: Tensor | float = 0.5, seed: int | None = None) -> Tensor:
    """`input` gives only the shape and the dtype."""
    return _coins(fixed_key(seed), input, p)


@primitive("Bernoulli")
def _bernoulli(x: Tensor, p: Tensor | float = 0.5, *, seed: int = -1, offset: int = 0) -> Tensor:
    return _coins(fixed_key(seed, offset), x, p)


@method("log_normal")
@public("log_normal")
def _log_normal(input: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    return convert(normal(input.shape, mean, std).exp(), dtype_of(input))


@primitive("LogNormalReverse")
def _log_normal_reverse(input: Tensor, *, mean: float = 1.0, std: float = 2.0) -> Tensor:
    return _log_normal(input, mean, std)


@method("cauchy")
@public("cauchy")
def _cauchy(input: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    angle = sample.open_uniform(next_key(), input.shape) * math.pi
    return convert(angle.cos() / angle.sin() * sigma + median, dtype_of(input))


@primitive("Cauchy")
def _cauchy_of_size(*, size: Sequence[int], median: float = 0.0, sigma: float = 1.0) -> Tensor:
    return _cauchy(fitted(0, F32, integers(size, "size")), median, sigma)


def _uniform_real(shape: Shape, seed: Seed) -> Tensor:
    return rand(shape, seed=seed)


def _uniform_int(shape: Shape, minval: Tensor, maxval: Tensor, seed: Seed) -> Tensor:
    return uniform(shape, minval, maxval, seed, int32)


seeded("UniformReal", _uniform_real)
seeded("UniformInt", _uniform_int)
seeded("StandardNormal", standard_normal)
seeded("StandardLaplace", standard_laplace)
seeded("Gamma", gamma)
seeded("RandomGamma", random_gamma)
seeded("Poisson", poisson)


@primitive("RandomPoisson")
class RandomPoisson(Seeded):
    @public("RandomPoisson")
    def __init__(self, seed: int = 0, seed2: int = 0, dtype: Type = int64) -> None:
        super().__init__(seed, seed2)
        self.dtype = dtype

    def __call__(self, shape: Tensor, rate: Tensor) -> Tensor:
        return random_poisson(shape, rate, self._stream, self.dtype)


@primitive("NonDeterministicInts")
def _any_integers(shape: Tensor, *, dtype: Type = int64) -> Tensor:
    return convert(sample.bits(next_key(), integers(shape, "shape")), _dtype(dtype, I64, INTEGERS))


@primitive("TruncatedNormal")
class TruncatedNormal(Seeded):
    @public("TruncatedNormal")
    def __init__(self, dtype: Type = float32, seed: int = 0, seed2: int = 0) -> None:
        super().__init__(seed, seed2)
        if _to_numpy(dtype) not in FLOATS:
            raise DTypeError(f"needs a float dtype, got {dtype}")
        self.dtype = dtype

    @public("TruncatedNormal")
    def __call__(self, shape: Shape) -> Tensor:
        sizes = integers(shape, "shape")
        return sample.truncated_normal(next_key(self._stream), sizes, _to_numpy(self.dtype))


@primitive("Uniform")
def _uniform_between(
    x: Tensor, *, minval: float = 0.0, maxval: float = 1.0, seed: int = 0, offset: int = 0
) -> Tensor:
    require_at_hand(operator.le, minval, maxval, cause="needs 'minval' of at most 'maxval'")
    key = fixed_key(seed, offset) if seed or offset else next_key()
    return _within(key, x.shape, minval, maxval, _dtype(None, dtype_of(x), FLOATS))


# The methods that draw a tensor like their own.


@method("uniform")
@public("uniform")
def _uniform_like(
    x: Tensor, from_: float = 0.0, to: float = 1.0, generator: Generator | None = None
) -> Tensor:
    require_at_hand(operator.le, from_, to, cause="needs 'from_' of at most 'to'")
    return _within(next_key(generator), x.shape, from_, to, _dtype(None, dtype_of(x), FLOATS))


@method("bernoulli")
@public("bernoulli")
def _bernoulli_of(
    x: Tensor,
    p: Tensor | float | None = None,
    seed: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Without `p`, the tensor holds the probabilities."""
    key = next_key(generator) if seed is None else fixed_key(seed)
    return _coins(key, x, x if p is None else p)


def _filled(x: Tensor, values: Tensor) -> Tensor:
    x._assign(convert(values, dtype_of(x)))
    return x


@method("uniform_")
@public("uniform_", assigns=True)
def _fill_uniform(
    x: Tensor, from_: float = 0, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    return _filled(x, _uniform_like(x, from_, to, generator))


@method("normal_")
@public("normal_", assigns=True)
def _fill_normal(
    x: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    return _filled(x, randn(x.shape, dtype=x.dtype, seed=generator) * std + mean)


@method("random_")
@public("random_", assigns=True)
def _fill_integers(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """By default up to the last integer that the dtype holds without gaps."""
    dtype = dtype_of(x)
    if to is None and dtype in FLOATS:
        to = 2 ** (ml_dtypes.finfo(dtype).nmant + 1) + 1
    elif to is None:
        to = 2 if dtype == BOOL else min(np.iinfo(dtype).max + 1, 2**63 - 1)
    return _filled(x, _integers(x.shape, from_, to, generator, dtype))


@method("bernoulli_")
@public("bernoulli_", assigns=True)
def _fill_coins(
    x: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    return _filled(x, _coins(next_key(generator), x, p))


@method("exponential_")
@public("exponential_", assigns=True)
def _fill_exponential(x: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    require_at_hand(operator.gt, lambd, 0, cause="needs 'lambd' above 0")
    wide = compute_dtype(_dtype(None, dtype_of(x), FLOATS))
    return _filled(x, sample.exponential(next_key(generator), x.shape, wide) / lambd)
