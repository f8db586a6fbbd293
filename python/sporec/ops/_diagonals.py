"""The diagonals, bands and triangles of matrices."""

import math
from typing import Literal

import numpy as np

from sporec._tape import full, public
from sporec.common.dtype import Type, int32, int64
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Count, Sizes, axis_of, integer, integers
from sporec.ops._creation import iota
from sporec.ops._indexing import getitem, updated
from sporec.ops._logic import where
from sporec.ops._operands import Operand, dtype_of, fitted
from sporec.ops._regions import merged, put, taken
from sporec.ops._shapes import movedim, ravel, reshape, view_op
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import Array, Ints

# How the short diagonals above, and then below, the main one lie in their rows of a band.
_Align = Literal["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"]


def _matrix_shape(x: Tensor) -> Ints:
    if x.ndim < 2:
        raise ShapeError(f"needs at least 2 dimensions, got {x._type}")
    return x.shape[-2:]


def _offsets(x: Tensor) -> Tensor:
    """The diagonal that each element of a matrix is on."""
    return iota(1, _matrix_shape(x)) - iota(0, _matrix_shape(x))


@op("Tril", method=True, attributes=["diagonal"])
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_offsets(input) <= diagonal, input, False)


@op("Triu", method=True, attributes=["diagonal"])
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return where(_offsets(input) >= diagonal, input, False)


@op("MatrixBandPart")
def matrix_band_part(x: Tensor, lower: int | Tensor, upper: int | Tensor) -> Tensor:
    """Keeps so many diagonals below and above the main one; all of them for a negative count."""
    offsets = _offsets(x)
    return where(((offsets >= -lower) | (lower < 0)) & ((offsets <= upper) | (upper < 0)), x, False)


def _triangle(is_upper: bool, row: int, col: int, offset: int, dtype: Type) -> Tensor:
    if min(row, col) < 0:
        raise ShapeError(f"needs sizes of at least 0, got {row} and {col}")
    if dtype not in (int32, int64):
        raise DTypeError(f"gives int32 or int64, not {dtype}")
    return Tensor(
        np.stack((np.triu_indices if is_upper else np.tril_indices)(row, offset, col)), dtype
    )


@op()
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Type = int64) -> Tensor:
    return _triangle(False, row, col, offset, dtype)


@op()
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Type = int64) -> Tensor:
    return _triangle(True, row, col, offset, dtype)


@primitive("TrilIndices")
def _tril_indices(*, row: Count, col: Count, offset: int = 0, dtype: Type = int32) -> Tensor:
    return _triangle(False, row, col, offset, dtype)


@primitive("TriuIndices")
def _triu_indices(*, row: Count, col: Count, offset: int = 0, dtype: Type = int32) -> Tensor:
    return _triangle(True, row, col, offset, dtype)


def _flat_diagonal(x: Tensor, offset: int) -> tuple[Tensor, slice]:
    """Each matrix as one axis, and the slice of that which is a diagonal."""
    rows, columns = _matrix_shape(x)
    row, column = max(-offset, 0), max(offset, 0)
    count, start = max(min(rows - row, columns - column), 0), row * columns + column
    return merged(x, x.ndim - 2, 2), slice(start, start + count * (columns + 1), columns + 1)


@view_op(reorders=True)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal becomes the last axis."""
    flat, key = _flat_diagonal(movedim(input, (dim1, dim2), (-2, -1)), offset)
    return getitem(flat, (..., key))


@method("diagonal")
def _diagonal(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, **dims: int) -> Tensor:
    return diagonal(self, offset, **{"dim1": axis1, "dim2": axis2, **dims})


@op(method=True)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    matrices = movedim(input, (dim1, dim2), (-2, -1))
    flat, key = _flat_diagonal(matrices, offset)
    if src.shape != (wanted := getitem(flat, (..., key)).shape):
        raise ShapeError(f"needs a source of shape {list(wanted)}, got {src._type}")
    return movedim(reshape(updated(flat, (..., key), src), matrices.shape), (-2, -1), (dim1, dim2))


@op()
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    size = input.shape[axis_of(-1, input.ndim)] + abs(offset)
    zeros = full(0, dtype_of(input), (*input.shape[:-1], size, size))
    return movedim(diagonal_scatter(zeros, input, offset, -2, -1), (-2, -1), (dim1, dim2))


@op(method=True)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    return diag_embed(ravel(input), offset)


@op("Diag")
def diag(input: Tensor) -> Tensor:
    """Has each axis of the input twice. Unlike numpy's, it never takes a diagonal out."""
    if not input.ndim:
        raise ShapeError(f"needs at least 1 dimension, got {input._type}")
    return reshape(diagflat(input), input.shape * 2)


@method("diag")
@public("Diag")
def _diag(self: Tensor, diagonal: int | None = None) -> Tensor:
    """With an argument, it is numpy's."""
    if diagonal is None:
        return diag(self)
    if self.ndim not in (1, 2):
        raise ShapeError(f"needs 1 or 2 dimensions, got {self._type}")
    return diagflat(self, diagonal) if self.ndim == 1 else self.diagonal(diagonal)


@primitive("DiagPart")
def _diag_part(input_x: Tensor) -> Tensor:
    half = input_x.shape[: input_x.ndim // 2]
    if not half or input_x.shape != half * 2:
        raise ShapeError(f"needs a shape whose two halves are equal, got {input_x._type}")
    return reshape(diagonal(reshape(input_x, (math.prod(half),) * 2)), half)


@op("FillDiagonal", method=True, attributes=["fill_value", "wrap"])
def fill_diagonal(input_x: Tensor, fill_value: Operand, wrap: bool = False) -> Tensor:
    """With `wrap`, the diagonal of a tall matrix starts again after a row's gap."""
    size, rank = _matrix_shape(input_x)[1], input_x.ndim
    if rank > 2 and set(input_x.shape) != {size}:
        raise ShapeError(f"needs a matrix, or axes of one size, got {input_x._type}")
    key = slice(0, None if wrap else size**rank, sum(size**power for power in range(rank)))
    return reshape(updated(ravel(input_x), key, fill_value), input_x.shape)


def _band_limits(k: Sizes | Tensor) -> Ints:
    limits = integers(k, "k")
    if len(limits) not in (1, 2) or limits[0] > limits[-1]:
        raise ShapeError(f"needs one diagonal, or the lowest and the highest, got {list(limits)}")
    return limits[0], limits[-1]


def _band(shape: Ints, k: Sizes | Tensor, align: _Align) -> Array:
    """A row of flat positions for each diagonal, from the highest, with -1 as padding."""
    (rows, columns), (low, high) = shape, _band_limits(k)
    if rows * columns and not -rows < low <= high < columns:
        raise ShapeError(f"needs diagonals in ({-rows}, {columns}), got {low} to {high}")
    offsets = np.arange(high, low - 1, -1)[:, None]
    row, column = np.maximum(-offsets, 0), np.maximum(offsets, 0)
    lengths = np.maximum(np.minimum(rows - row, columns - column), 0)
    is_right = np.where(offsets >= 0, align.startswith("RIGHT"), align.endswith("RIGHT"))
    steps = np.arange(lengths.max()) - is_right * (lengths.max() - lengths)
    table = np.where((steps >= 0) & (steps < lengths), (row + steps) * columns + column + steps, -1)
    return table[0] if low == high else table


@op("MatrixDiagPartV3", attributes=["align"])
def matrix_diag_part(
    x: Tensor, k: Sizes | Tensor = 0, padding_value: Operand = 0, align: _Align = "RIGHT_LEFT"
) -> Tensor:
    band = Tensor(_band(_matrix_shape(x), k, align))
    found = taken(merged(x, x.ndim - 2, 2), x.ndim - 2, band)
    return where(band >= 0, found, fitted(padding_value, dtype_of(x), found.shape))


@op("MatrixSetDiagV3", attributes=["align"])
def matrix_set_diag(
    x: Tensor, diagonal: Tensor, k: Sizes | Tensor = 0, align: _Align = "RIGHT_LEFT"
) -> Tensor:
    band = _band(_matrix_shape(x), k, align)
    if diagonal.shape != (wanted := x.shape[:-2] + band.shape):
        raise ShapeError(f"needs diagonals of shape {list(wanted)}, got {diagonal._type}")
    return reshape(
        put("set", merged(x, x.ndim - 2, 2), x.ndim - 2, Tensor(band), diagonal), x.shape
    )


@op("MatrixDiagV3", attributes=["align"])
def matrix_diag(
    x: Tensor,
    k: Sizes | Tensor = 0,
    num_rows: int = -1,
    num_cols: int = -1,
    padding_value: Operand = 0,
    align: _Align = "RIGHT_LEFT",
) -> Tensor:
    """A size of -1 is the least that fits; if both are, the matrices are square."""
    (low, high), length = _band_limits(k), x.shape[axis_of(-1, x.ndim)]
    least = length - min(high, 0), length + max(low, 0)
    given = integer(num_rows, "num_rows"), integer(num_cols, "num_cols")
    sizes = [fit if size == -1 else size for size, fit in zip(given, least, strict=True)]
    shape = x.shape[: -1 if low == high else -2] + tuple(
        [max(least)] * 2 if given == (-1, -1) else sizes
    )
    return matrix_set_diag(fitted(padding_value, dtype_of(x), shape), x, k, align)
