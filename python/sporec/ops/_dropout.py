"""Dropout of elements, and of whole channels."""

import math
from collections.abc import Sequence

import numpy as np

from sporec._tape import full, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Probability, integers
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, fitted, widened
from sporec.ops._regions import along
from sporec.ops._sampling import uniform
from sporec.ops._seeds import Seed, Seeded, next_key
from sporec.ops._spellings import op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import BOOL, FLOATS, Ints

_BITS = 1 << np.arange(8, dtype=np.uint8)
_MASK_UNIT = 128  # a packed mask is padded to a multiple of this many bits


def probability(value: float, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.floating | Tensor):
        raise DTypeError(f"needs a float for '{name}', got {type(value).__name__}")
    if not 0 <= value <= 1:
        raise ShapeError(f"needs '{name}' in [0, 1], got {value}")
    return float(value)


def _masked(x: Tensor, mask: Tensor, keep_prob: Tensor | float) -> Tensor:
    return convert(where(mask, widened(x) * (1 / keep_prob), 0), dtype_of(x))


def _dropped(x: Tensor, keep_prob: float, shape: Ints, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """The result and its mask, which is drawn in `shape` and broadcast."""
    if keep_prob in (0, 1):
        mask = full(bool(keep_prob), BOOL, x.shape)
        return where(mask, x, full(0, dtype_of(x))), mask
    mask = fitted(uniform(next_key(seed), shape) < keep_prob, BOOL, x.shape)
    return _masked(x, mask, keep_prob), mask


def _elements(x: Tensor, keep_prob: float, seed: Seed) -> tuple[Tensor, Tensor]:
    if dtype_of(x) not in FLOATS:
        raise DTypeError(f"needs floats, got {x._type}")
    return _dropped(x, keep_prob, x.shape, seed)


def _channels(x: Tensor, keep_prob: float, spatial: int) -> tuple[Tensor, Tensor]:
    """With one spatial axis, that of the batch may be absent."""
    if x.ndim != spatial + 2 and (x.ndim, spatial) != (2, 1):
        raise ShapeError(f"needs an input of {spatial + 2} dimensions, got {x._type}")
    return _dropped(x, keep_prob, x.shape[:-spatial] + (1,) * spatial)


@op()
def dropout(input: Tensor, p: float = 0.5, training: bool = True, seed: Seed = None) -> Tensor:
    keep_prob = 1 - probability(p, "p")
    return _elements(input, keep_prob, seed)[0] if training and p else input


def _channel_dropout(x: Tensor, p: float, training: bool, spatial: int) -> Tensor:
    keep_prob = 1 - probability(p, "p")
    return _channels(x, keep_prob, spatial)[0] if training else x


@op()
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _channel_dropout(input, p, training, 1)


@op()
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _channel_dropout(input, p, training, 2)


@op()
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    return _channel_dropout(input, p, training, 3)


@primitive("Dropout")
class Dropout(Seeded):
    """Gives the result, and the mask in the input's dtype."""

    @public("Dropout")
    def __init__(self, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0) -> None:
        super().__init__(Seed0, Seed1)
        self.keep_prob = probability(keep_prob, "keep_prob")

    @public("Dropout")
    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        result, mask = _elements(x, self.keep_prob, self._stream)
        return result, convert(mask, dtype_of(x))


@primitive("Dropout2D")
def _dropout_2d(x: Tensor, *, keep_prob: Probability = 0.5) -> tuple[Tensor, Tensor]:
    return _channels(x, float(keep_prob), 2)


@primitive("Dropout3D")
def _dropout_3d(x: Tensor, *, keep_prob: Probability = 0.5) -> tuple[Tensor, Tensor]:
    return _channels(x, float(keep_prob), 3)


@primitive("DropoutGenMask")
class DropoutGenMask(Seeded):
    """Gives a mask packed into bytes, the lowest bit first."""

    def __init__(self, Seed0: int = 0, Seed1: int = 0) -> None:
        super().__init__(Seed0, Seed1)

    @public("DropoutGenMask")
    def __call__(self, shape: Sequence[int], keep_prob: Tensor | float) -> Tensor:
        size = -(-math.prod(integers(shape, "shape")) // _MASK_UNIT) * _MASK_UNIT
        mask = uniform(next_key(self._stream), (size // 8, 8)) < keep_prob
        return convert(where(mask, Tensor(_BITS), 0).sum(1), _BITS.dtype)


@primitive("DropoutDoMask")
def _do_mask(input_x: Tensor, mask: Tensor, keep_prob: Tensor | float) -> Tensor:
    if 8 * mask.size < input_x.size:
        raise ShapeError(f"needs a bit for each element of {input_x._type}, got {mask._type}")
    flags = (mask.reshape(mask.size, 1) & Tensor(_BITS)).reshape(8 * mask.size) != 0
    return _masked(input_x, along(flags, 0, range(input_x.size)).reshape(input_x.shape), keep_prob)
