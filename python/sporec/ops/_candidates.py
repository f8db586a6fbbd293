"""Samples of classes, which stand for all the others in a loss over very many."""

from sporec.common.tensor import Tensor
from sporec.ops import _sampling as sample
from sporec.ops._arguments import Count, PositiveInt
from sporec.ops._choosing import drawn
from sporec.ops._creation import iota
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, fitted
from sporec.ops._regions import taken
from sporec.ops._seeds import fixed_key
from sporec.ops._sorting import order_of
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F32, F64, I64, INTEGERS

_Sample = tuple[Tensor, Tensor, Tensor]
_RARE = 1e-30  # the weight of a class that is drawn only when no other is left


def _distinct(key: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first classes of an endless sequence of draws, and how many draws it took to see them.

    The draws of each class arrive as a Poisson process.
    """
    first, repeats = sample.split(key, 2)
    waits = sample.exponential(first, weights.shape, F64) / weights
    chosen = order_of(waits, 0, count=count)
    arrivals = taken(waits, 0, chosen)
    rates = (arrivals[-1] - arrivals) * taken(weights, 0, chosen)
    return chosen, sample.poisson(repeats, (count,), rates).sum() + count


def _sampled(
    chances: Tensor,
    true_classes: Tensor,
    num_true: int,
    count: int,
    unique: bool,
    seed: int,
    avoids_true: bool = False,
) -> _Sample:
    """The classes, and how often a sample is expected to hold each true one and each of them."""
    if dtype_of(true_classes) not in INTEGERS:
        raise DTypeError(f"needs integers for 'true_classes', got {true_classes._type}")
    if true_classes.ndim != 2 or true_classes.shape[1] != num_true:
        raise ShapeError(f"needs rows of {num_true} true classes, got {true_classes._type}")
    if unique and count > chances.size:
        raise ShapeError(f"cannot draw {count} distinct classes of {chances.size}")
    key, weights = fixed_key(seed or None), chances
    if avoids_true:
        is_true = (true_classes.reshape(-1, 1) == iota(0, chances.shape)).any(0)
        weights = where(is_true, _RARE, chances)
    if unique:
        chosen, draws = _distinct(key, weights, count)
        expected = where(draws == count, chances * count, 1 - (1 - chances) ** draws)
    else:
        chosen, expected = drawn(key, weights, count, True), chances * count
    # MindSpore takes a true class beyond the range too. It counts as the nearest.
    true = convert(true_classes, I64).clamp(0, chances.size - 1)
    counts = (convert(taken(expected, 0, classes), F32) for classes in (true, chosen))
    return convert(chosen, dtype_of(true_classes)), next(counts), next(counts)


_SETTINGS = ["num_true", "num_sampled", "unique", "range_max", "seed"]


@op("UniformCandidateSampler", attributes=[*_SETTINGS, "remove_accidental_hits"])
def uniform_candidate_sampler(
    true_classes: Tensor,
    num_true: PositiveInt,
    num_sampled: PositiveInt,
    unique: bool,
    range_max: PositiveInt,
    seed: Count = 0,
    remove_accidental_hits: bool = False,
) -> _Sample:
    chances = fitted(1 / range_max, F64, (range_max,))
    settings = num_true, num_sampled, unique, seed, remove_accidental_hits
    return _sampled(chances, true_classes, *settings)


@op("LogUniformCandidateSampler", attributes=_SETTINGS)
def log_uniform_candidate_sampler(
    true_classes: Tensor,
    num_true: PositiveInt = 1,
    num_sampled: PositiveInt = 5,
    unique: bool = True,
    range_max: PositiveInt = 5,
    seed: Count = 0,
) -> _Sample:
    """Zipf's law: class k has a chance in proportion to log((k + 2) / (k + 1))."""
    weights = (1 / (iota(0, (range_max,), F64) + 1)).log1p()
    return _sampled(weights / weights.sum(), true_classes, num_true, num_sampled, unique, seed)
