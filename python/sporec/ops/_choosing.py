"""Random orders, and random choices among given things."""

import math

from sporec._tape import apply, public
from sporec.common.dtype import Type, _to_numpy, int32, int64
from sporec.common.tensor import Tensor
from sporec.ops import _sampling as sample
from sporec.ops._activations import softmax
from sporec.ops._arguments import PositiveInt, axis_of, positive
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._regions import taken
from sporec.ops._searching import searchsorted
from sporec.ops._seeds import Seed, Seeded, fixed_key, next_key, seeded
from sporec.ops._sorting import order_of
from sporec.ops._spellings import op, primitive
from sporec_dialects import DTypeError, Literal, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, F64, FLOATS, I32, I64, INTEGERS


def _as_indices(positions: Tensor, dtype: Type) -> Tensor:
    if _to_numpy(dtype) not in INTEGERS:
        raise DTypeError(f"needs an integer dtype, got {dtype}")
    return convert(positions, _to_numpy(dtype))


def _padded(line: Tensor, length: int, value: int) -> Tensor:
    filler = Literal.splat(value, dtype_of(line))
    return apply(core.Pad((0,), (length - line.size,), (0,), filler), line)


@op("RandpermV2", attributes=["seed", "offset", "dtype"])
def randperm(n: int, seed: int = 0, offset: int = 0, dtype: Type = int64) -> Tensor:
    """As in MindSpore, only the seed -1 gives a new order at each call."""
    return convert(sample.permutation(fixed_key(seed, offset), int(n)), _to_numpy(dtype))


@primitive("Randperm")
def _randperm(
    n: Tensor, *, max_length: PositiveInt = 1, pad: int = -1, dtype: Type = int32
) -> Tensor:
    if not 0 <= int(n) <= max_length:
        raise ShapeError(f"needs 'n' from 0 to the 'max_length' {max_length}, got {int(n)}")
    return _padded(randperm(int(n), -1, dtype=dtype), max_length, pad)


@op()
def shuffle(x: Tensor, seed: Seed = None) -> Tensor:
    """Along the first axis."""
    return taken(x, 0, sample.permutation(next_key(seed), x.shape[0])) if x.ndim else x


seeded("RandomShuffle", shuffle)


def drawn(key: Tensor, weights: Tensor, count: int, replacement: bool) -> Tensor:
    """Positions along the last axis, with chances in proportion to the weights."""
    if weights.ndim not in (1, 2) or not weights.shape[-1]:
        raise ShapeError(f"needs one or more rows of weights, got {weights._type}")
    count, weights = positive(count, "num_samples"), convert(weights, F64)
    if not replacement:  # a race, in which each waits a time that is exponential in its weight
        speeds = weights / sample.exponential(key, weights.shape, F64)
        return order_of(speeds, weights.ndim - 1, descending=True, count=count)
    totals = weights.cumsum(-1)
    points = sample.uniform(key, (*weights.shape[:-1], count), F64) * totals[..., -1:]
    return searchsorted(totals, points, right=True).clamp(0, weights.shape[-1] - 1)


@op(method=True)
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = True, seed: Seed = None
) -> Tensor:
    return convert(drawn(next_key(seed), input, num_samples, replacement), I32)


@primitive("Multinomial")
class Multinomial(Seeded):
    @public("Multinomial")
    def __init__(self, seed: int = 0, seed2: int = 0, dtype: Type = int32) -> None:
        super().__init__(seed, seed2)
        self.dtype = dtype

    @public("Multinomial")
    def __call__(self, x: Tensor, num_samples: int) -> Tensor:
        return _as_indices(multinomial(x, num_samples, seed=self._stream), self.dtype)


@op("MultinomialWithReplacement", attributes=["numsamples", "replacement"])
def multinomial_with_replacement(
    x: Tensor, seed: int, offset: int, numsamples: int, replacement: bool = False
) -> Tensor:
    return drawn(fixed_key(seed, offset), x, numsamples, replacement)


@op("RandomCategorical", method=True, attributes=["dtype"])
def random_categorical(
    logits: Tensor, num_sample: int, seed: int = 0, dtype: Type = int64
) -> Tensor:
    weights = softmax(convert(logits, F64))
    return _as_indices(drawn(fixed_key(seed or None), weights, num_sample, True), dtype)


@op()
def gumbel_softmax(logits: Tensor, tau: float = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """A hard sample is one-hot, and has the gradient of the soft one."""
    if dtype_of(logits) not in FLOATS:
        raise DTypeError(f"needs floats, got {logits._type}")
    if tau <= 0:
        raise ShapeError(f"needs 'tau' above 0, got {tau}")
    axis, x = axis_of(dim, logits.ndim), widened(logits)
    y = softmax((x - sample.exponential(next_key(), x.shape, dtype_of(x)).log()) / tau, axis)
    if hard:
        is_largest = apply(core.Iota(axis, y.shape, I64)) == order_of(y, axis, True, 1)
        y = y - apply(core.StopGradient(), y) + is_largest
    return convert(y, dtype_of(logits))


@op()
def choice_with_mask(input_x: Tensor, count: int = 256, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """The coordinates of `count` true elements, and which of them exist. The others are zeros."""
    if dtype_of(input_x) != BOOL:
        raise DTypeError(f"needs a bool tensor, got {input_x._type}")
    if not input_x.ndim:
        raise ShapeError("needs a tensor of at least one dimension")
    flags, count = input_x.reshape(input_x.size), positive(count, "count")
    scores = where(flags, sample.bits(next_key(seed), flags.shape) | 1, 0)
    best = order_of(scores, 0, descending=True, count=min(count, flags.size))
    exists = _padded(taken(flags, 0, best), count, False)
    strides = [math.prod(input_x.shape[axis + 1 :]) for axis in range(input_x.ndim)]
    positions = where(exists, _padded(best, count, 0), 0).reshape(count, 1)
    return convert(positions // Tensor(strides) % Tensor(input_x.shape), I32), exists


@primitive("RandomChoiceWithMask")
class RandomChoiceWithMask(Seeded):
    @public("RandomChoiceWithMask")
    def __init__(self, count: int = 256, seed: int = 0, seed2: int = 0) -> None:
        super().__init__(seed, seed2)
        self.count = positive(count, "count")

    def __call__(self, input_x: Tensor) -> tuple[Tensor, Tensor]:
        return choice_with_mask(input_x, self.count, self._stream)
