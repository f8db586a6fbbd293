"""Distinct elements. How many there are is a shape, so these read their operand's value."""

from typing import Any

import numpy as np

from sporec._tape import public
from sporec.common.dtype import Type, int32
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of
from sporec.ops._operands import dtype_of
from sporec.ops._padding import pad
from sporec.ops._regions import taken
from sporec.ops._shapes import ravel
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import BF16, F32, I32, I64, Array


def _values(x: Tensor) -> Array:
    """numpy cannot order bfloat16."""
    return x.asnumpy().astype(F32 if dtype_of(x) == BF16 else dtype_of(x))


def _check_vectors(*tensors: Tensor) -> None:
    if any(x.ndim != 1 for x in tensors):
        raise ShapeError(f"needs one dimension, got {', '.join(str(x._type) for x in tensors)}")


@op("Unique")
def unique(input: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct elements in order of appearance, and each element's position among them."""
    values = _values(input).ravel()
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    ranks = np.argsort(np.argsort(first)).astype(I64 if dtype_of(input) == I64 else I32)
    distinct = taken(ravel(input), 0, Tensor(np.sort(first)))
    return distinct, Tensor(ranks[inverse].reshape(input.shape))


@op("UniqueWithPad", method=True)
def unique_with_pad(x: Tensor, pad_num: float) -> tuple[Tensor, Tensor]:
    _check_vectors(x)
    distinct, positions = unique(x)
    return pad(distinct, (0, x.size - distinct.size), value=pad_num), positions


def _grouped(
    x: Tensor, dim: int | None, firsts: Array, groups: Array, has_inverse: bool, has_counts: bool
) -> Any:
    """The first slice of each group, and if asked each slice's group and each group's size."""
    found = taken(ravel(x) if dim is None else x, axis_of(dim or 0, x.ndim or 1), Tensor(firsts))
    inverse = [Tensor(groups.reshape(x.shape if dim is None else -1))] * has_inverse
    counts = [Tensor(np.bincount(groups.ravel()))] * has_counts
    return (found, *inverse, *counts) if inverse or counts else found


def _slices(x: Tensor, dim: int | None) -> Array:
    return _values(x).ravel() if dim is None else np.moveaxis(_values(x), axis_of(dim, x.ndim), 0)


@method("unique")
@public("Unique")
def _unique(
    self: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Without `sorted` any order will do, so they are always ascending."""
    _, firsts, groups = np.unique(_slices(self, dim), True, True, axis=0, equal_nan=False)
    return _grouped(self, dim, firsts, groups, return_inverse, return_counts)


@op(method=True)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    slices = _slices(input, dim)
    is_new = np.ones(len(slices), bool)
    is_new[1:] = (slices[1:] != slices[:-1]).any(tuple(range(1, slices.ndim)))
    firsts, groups = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    return _grouped(input, dim, firsts, groups, return_inverse, return_counts)


@primitive("UniqueConsecutive")
def _unique_consecutive(
    x: Tensor, *, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """A zero stands for each result that was not asked for."""
    found, inverse, counts = unique_consecutive(x, True, True, dim)
    return found, inverse if return_inverse else Tensor(0), counts if return_counts else Tensor(0)


@primitive("ListDiff")
def _list_diff(x: Tensor, y: Tensor, *, out_idx: Type = int32) -> tuple[Tensor, Tensor]:
    """The elements of x that are not in y, and their positions."""
    _check_vectors(x, y)
    positions = Tensor(np.flatnonzero(np.isin(_values(x), _values(y), invert=True)))
    return taken(x, 0, positions), Tensor(positions, out_idx)
