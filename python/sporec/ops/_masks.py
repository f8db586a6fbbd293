"""Ops on masks, and ops whose result has a shape that depends on data.

The latter read their operand's value, so a function that uses one runs on the eager tape.
"""

from typing import Any

import numpy as np

from sporec.common.tensor import Tensor
from sporec.ops import _logic
from sporec.ops._indexing import getitem
from sporec.ops._operands import Operand, common_shape, dtype_of, fitted, tensor
from sporec.ops._regions import merged, taken
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import BOOL, I32, I64


def _check_mask(mask: Tensor) -> None:
    if dtype_of(mask) != BOOL:
        raise DTypeError(f"needs a bool mask, got {mask._type}")


@op("MaskedFill", method=True)
def masked_fill(input_x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    _check_mask(mask)
    if isinstance(value, Tensor) and value.ndim:
        raise ShapeError(f"needs a scalar to fill with, got {value._type}")
    return _logic.where(mask, fitted(value, dtype_of(input_x), input_x.shape), input_x)


@op("MaskedSelect", method=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    _check_mask(mask)
    shape = common_shape(tensor(input).shape, mask.shape)
    return getitem(fitted(input, dtype_of(input), shape), fitted(mask, BOOL, shape))


@op("NonZero", method=True)
def argwhere(input: Tensor) -> Tensor:
    return Tensor(np.argwhere(tensor(input).asnumpy()))


@op(method=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    if not as_tuple:
        return argwhere(input)
    return tuple(map(Tensor, np.nonzero(np.atleast_1d(tensor(input).asnumpy()))))


@op()
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """With only a condition, the indices along each axis at which it holds."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    if input is None or other is None:
        raise DTypeError("needs both 'input' and 'other', or neither")
    return _logic.where(condition, input, other)


@op("Unique", method=True)
def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct elements in order of appearance, and each element's position among them."""
    values = tensor(input).asnumpy().ravel()
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    ranks = np.argsort(np.argsort(first)).astype(I64 if dtype_of(input) == I64 else I32)
    distinct = taken(merged(input, 0, input.ndim), 0, Tensor(np.sort(first)))
    return distinct, Tensor(ranks[inverse].reshape(input.shape))
