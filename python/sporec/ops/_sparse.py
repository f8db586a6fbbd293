"""Ops on the indices and values of sparse tensors.

Indices are checked where they are used, so that a graph checks those of each call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec.common.dtype import int64
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import integer, integers, positive
from sporec.ops._operands import dtype_of
from sporec.ops._regions import flat_index, integer_indices, merged, taken
from sporec.ops._spellings import op, primitive
from sporec.ops._value_checks import require_values
from sporec_dialects import ShapeError
from sporec_dialects.errors import BoundsError

_Shape = tuple[int, ...]


def _require(holds: Callable[[Any], Any], x: Tensor, message: str) -> None:
    require_values(holds, x, cause=message, error=BoundsError)


def _line(indices: Tensor, name: str) -> Tensor:
    if indices.ndim != 1:
        raise ShapeError(f"needs '{name}' of one dimension, got {indices._type}")
    return integer_indices(indices)


def bounded(indices: Tensor, size: int, axis: int) -> Tensor:
    """As int64. Unlike in a gather, a negative index is an error."""
    wide = _line(indices, "indices")
    message = f"a sparse index is out of bounds for axis {axis}, of size {size}"
    _require(lambda x: (x >= 0) & (x < size), wide, message)
    return wide


def coordinates(indices: Tensor, shape: _Shape) -> list[Tensor]:
    """The checked columns of `indices`."""
    return [bounded(indices[:, axis], size, axis) for axis, size in enumerate(shape)]


def narrowed(indices: Tensor, like: Tensor, largest: int) -> Tensor:
    """In the dtype of `like`, if that can hold `largest`."""
    return indices.astype(like.dtype if largest <= np.iinfo(dtype_of(like)).max else int64)


def added_up(places: Sequence[Tensor], values: Tensor, shape: _Shape) -> Tensor:
    """Zeros, with each of the values added at its coordinates on the leading axes."""
    sizes = shape[: len(places)]
    sums: Tensor = F.unsorted_segment_sum(values, flat_index(places, sizes), math.prod(sizes))
    return sums.reshape(shape)


def sampled(dense: Tensor, places: Sequence[Tensor], shape: _Shape) -> Tensor:
    """What `dense` would have at the places if it were broadcast to `shape`."""
    sizes = (1,) * (len(shape) - dense.ndim) + dense.shape
    if len(sizes) > len(shape) or any(n not in (1, m) for n, m in zip(sizes, shape, strict=True)):
        raise ShapeError(f"cannot broadcast {dense._type} to the sparse shape {shape}")
    kept = [place if size > 1 else place * 0 for place, size in zip(places, sizes, strict=False)]
    return taken(merged(dense.reshape(sizes), 0, 2), 0, flat_index(kept, sizes[:2]))


def times_dense(places: Sequence[Tensor], values: Tensor, shape: _Shape, dense: Tensor) -> Tensor:
    """Each value scales one row of `dense`, so the cost is that of those rows."""
    if len(shape) != 2 or dense.ndim != 2 or shape[1] != dense.shape[0]:
        raise ShapeError(f"cannot multiply matrices of {shape} and {dense.shape}")
    rows, columns = places
    scaled = values[:, None] * taken(dense, 0, columns)
    return added_up([rows], scaled, (shape[0], dense.shape[1]))


def _counted(positions: Tensor, size: int) -> Tensor:
    """How many of the positions are at most 0, at most 1, and so on."""
    totals: Tensor = F.cumsum(added_up([positions], F.ones_like(positions), (size,)), 0)
    return totals


@op()
def csr2coo(indptr: Tensor, nnz: int) -> Tensor:
    """The row of each value."""
    starts, count = _line(indptr, "indptr"), integer(nnz, "nnz")
    if starts.size < 2:
        raise ShapeError(f"needs two or more items in 'indptr', got {indptr._type}")
    message = f"'indptr' must go from 0 to the number of values, {count}, and never decrease"
    _require(lambda x: (x[0] == 0) & (x[-1] == count) & (x[:-1] <= x[1:]), starts, message)
    return narrowed(_counted(starts[1:], count + 1)[:count], indptr, starts.size - 2)


@op()
def coo2csr(row_indices: Tensor, height: int) -> Tensor:
    """Where each row starts."""
    rows = bounded(row_indices, height := positive(height, "height"), 0)
    _require(lambda x: x[:-1] <= x[1:], rows, "'row_indices' must be sorted")
    return narrowed(_counted(rows + 1, height + 1), row_indices, rows.size)


def csr_coordinates(indptr: Tensor, indices: Tensor, shape: _Shape) -> list[Tensor]:
    if len(shape) < 2 or indptr.size != shape[0] + 1:
        raise ShapeError(f"cannot lay out a matrix of {shape} with 'indptr' of {indptr._type}")
    return [integer_indices(csr2coo(indptr, indices.size)), bounded(indices, shape[1], 1)]


@op()
def csr_gather(indptr: Tensor, indices: Tensor, dense: Tensor, sparse_shape: _Shape) -> Tensor:
    shape = integers(sparse_shape, "sparse_shape")
    if dense.shape[:2] != shape[:2]:
        raise ShapeError(f"needs a tensor of the sparse shape {shape}, got {dense._type}")
    return sampled(dense, csr_coordinates(indptr, indices, shape), dense.shape)


def _sizes(shape: _Shape | Tensor, indices: Tensor, values: Tensor) -> _Shape:
    sizes = integers(shape.asnumpy().tolist() if isinstance(shape, Tensor) else shape, "shape")
    if min(sizes, default=0) <= 0:
        raise ShapeError(f"needs a sparse shape of positive sizes, got {sizes}")
    if values.ndim != 1 or indices.shape != (values.size, len(sizes)):
        got = f"{indices.shape} and {values.shape}"
        raise ShapeError(f"needs indices of (n, {len(sizes)}) and n values, got {got}")
    return sizes


@primitive("SparseToDense")
def _sparse_to_dense(indices: Tensor, values: Tensor, sparse_shape: _Shape | Tensor) -> Tensor:
    """Of the values for one place, the last stays."""
    sizes = _sizes(sparse_shape, indices, values)
    places = F.stack(coordinates(indices, sizes), 1)
    dense: Tensor = F.tensor_scatter_update(F.zeros(sizes, values.dtype), places, values)
    return dense


@primitive("SparseTensorDenseMatmul")
def _sparse_dense_matmul(
    indices: Tensor,
    values: Tensor,
    sparse_shape: _Shape | Tensor,
    dense: Tensor,
    *,
    adjoint_st: bool = False,
    adjoint_dt: bool = False,
) -> Tensor:
    sizes, step = _sizes(sparse_shape, indices, values), -1 if adjoint_st else 1
    places = coordinates(indices, sizes)
    return times_dense(places[::step], values, sizes[::step], dense.T if adjoint_dt else dense)


@primitive("SparseTensorDenseAdd")
def _sparse_dense_add(
    x1_indices: Tensor, x1_values: Tensor, x1_shape: Tensor, x2: Tensor
) -> Tensor:
    """The dense operand gives the shape, so `x1_shape` need not be read."""
    sizes, given = _sizes(x2.shape, x1_indices, x1_values), _line(x1_shape, "x1_shape")
    message = f"'x1_shape' must be the shape of 'x2', {sizes}"
    if given.size != len(sizes):
        raise BoundsError(message)
    _require(lambda x: x == np.array(sizes), given, message)
    return x2 + added_up(coordinates(x1_indices, sizes), x1_values, sizes)


@op()
def sparse_segment_mean(x: Tensor, indices: Tensor, segment_ids: Tensor) -> Tensor:
    if not x.ndim or indices.shape != segment_ids.shape:
        got = f"{x._type}, {indices._type} and {segment_ids._type}"
        raise ShapeError(f"needs a tensor with rows, and a segment id for each index, got {got}")
    means: Tensor = P.SegmentMean()(taken(x, 0, bounded(indices, len(x), 0)), segment_ids)
    return means
