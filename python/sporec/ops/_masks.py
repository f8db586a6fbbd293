"""Ops on masks, and ops whose result has a shape that depends on data.

The latter read their operand's value, so a function that uses one runs on the eager tape.
"""

from typing import Any

import ml_dtypes
import numpy as np

from sporec._tape import known
from sporec.common.tensor import Tensor
from sporec.ops import _logic
from sporec.ops._arguments import PositiveInt
from sporec.ops._creation import scalar
from sporec.ops._indexing import getitem
from sporec.ops._operands import Operand, common_shape, convert, dtype_of, fitted
from sporec.ops._regions import in_range, taken
from sporec.ops._shapes import ravel, reshape
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import BOOL, I64


def _check_mask(mask: Tensor) -> None:
    if dtype_of(mask) != BOOL:
        raise DTypeError(f"needs a bool mask, got {mask._type}")


@op("MaskedFill", method=True)
def masked_fill(input_x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    _check_mask(mask)
    return _logic.where(mask, fitted(scalar(value), dtype_of(input_x), input_x.shape), input_x)


@method("masked_scatter")
@primitive("MaskedScatter")
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The elements of `source` go, in order, to where the mask holds."""
    _check_mask(mask)
    if dtype_of(source) != dtype_of(x):
        raise DTypeError(f"needs a source of {dtype_of(x)}, got {source._type}")
    if (flags := known(mask)) is not None and np.broadcast_to(flags, x.shape).sum() > source.size:
        raise ShapeError(f"needs an element for each one of the mask, got {source._type}")
    counts = in_range(ravel(fitted(mask, I64, x.shape)).cumsum(0), source.size + 1)
    return _logic.where(mask, reshape(taken(ravel(source), 0, counts - 1), x.shape), x)


@op("MaskedSelect", method=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    _check_mask(mask)
    shape = common_shape(input.shape, mask.shape)
    return getitem(fitted(input, dtype_of(input), shape), fitted(mask, BOOL, shape))


@op("NonZero", method=True)
def argwhere(input: Tensor) -> Tensor:
    return Tensor(np.argwhere(input.asnumpy()))


@op(method=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    if not as_tuple:
        return argwhere(input)
    return tuple(map(Tensor, np.nonzero(np.atleast_1d(input.asnumpy()))))


@op()
def is_nonzero(input: Tensor) -> bool:
    return bool(input)


@op()
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """With only a condition, the indices along each axis at which it holds."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise DTypeError("needs both 'input' and 'other', or neither")
    return _logic.where(condition, input, other)


@primitive("NoRepeatNGram")
def _no_repeat_n_gram(
    state_seq: Tensor, log_probs: Tensor, *, ngram_size: PositiveInt = 1
) -> Tensor:
    """Rules out each word that would complete an n-gram which its sequence has already."""
    if (state_seq.ndim, log_probs.ndim) != (3, 3) or state_seq.shape[:2] != log_probs.shape[:2]:
        raise ShapeError(f"cannot score the beams {state_seq._type} with {log_probs._type}")
    if (count := state_seq.shape[2] - ngram_size + 1) < 1:
        raise ShapeError(f"needs sequences of at least {ngram_size} words, got {state_seq._type}")
    words = state_seq[..., ngram_size - 1 :]
    repeats = fitted(True, BOOL, words.shape)
    for k in range(ngram_size - 1):
        repeats = repeats & (state_seq[..., k : k + count] == state_seq[..., count + k, None])
    times = fitted(0, I64, log_probs.shape).scatter_add(2, words, convert(repeats, I64))
    return masked_fill(log_probs, times > 0, float(ml_dtypes.finfo(dtype_of(log_probs)).min))


@primitive("CompareAndBitpack")
def _compare_and_bitpack(x: Tensor, threshold: Tensor) -> Tensor:
    """Eight comparisons make a byte, the highest bit first."""
    if not x.ndim or x.shape[-1] % 8 or threshold.ndim:
        raise ShapeError(
            f"needs rows of whole bytes and a scalar, got {x._type} and {threshold._type}"
        )
    flags = (x if dtype_of(x) == BOOL else x > threshold).reshape(
        *x.shape[:-1], x.shape[-1] // 8, 8
    )
    return convert((flags * Tensor(128 >> np.arange(8))).sum(-1), np.dtype(np.uint8))


@primitive("SubAndFilter")
def _sub_and_filter(input_x: Tensor, max_num: int, offset: int) -> tuple[Tensor, Tensor]:
    """The differences that lie in [0, max_num), and their positions."""
    shifted = (input_x - offset).ravel()
    is_kept = (shifted >= 0) & (shifted < max_num)
    return masked_select(shifted, is_kept), convert(argwhere(is_kept).ravel(), dtype_of(input_x))
