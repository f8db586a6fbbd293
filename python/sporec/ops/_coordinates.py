"""Primitives that compute positions from positions."""

import math
from collections.abc import Sequence
from typing import Literal

from sporec._tape import known
from sporec.common.tensor import Tensor
from sporec.ops._arguments import integers, positive
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of
from sporec.ops._regions import in_range, integer_indices, taken
from sporec.ops._shapes import stack
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError

_Format = Literal["NHWC", "NCHW"]


@primitive("InvertPermutation")
def _invert_permutation(input_x: Sequence[int]) -> tuple[int, ...]:
    order = integers(input_x, "input_x")
    if sorted(order) != list(range(len(order))):
        raise ShapeError(f"needs a permutation, got {list(order)}")
    return tuple(sorted(order, key=order.__getitem__))


@primitive("UnravelIndex")
def _unravel_index(indices: Tensor, dims: Tensor) -> Tensor:
    """Gives a row of coordinates for each of the `dims`."""
    if dims.ndim != 1 or indices.ndim > 1:
        raise ShapeError(f"needs at most one dimension, got {indices._type} and {dims._type}")
    sizes = [positive(size, "dims") for size in integers(dims, "dims")]
    count, flat = math.prod(sizes), integer_indices(indices)
    if (values := known(indices)) is not None and (values // count).any():
        raise ShapeError(f"needs indices in [0, {count})")
    flat = in_range(where(flat < 0, count, flat), count, f" needs indices in [0, {count})")
    rows = [flat // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes)]
    return convert(stack(rows), dtype_of(indices))


@primitive("DataFormatDimMap")
def _data_format_dim_map(
    input_x: Tensor, *, src_format: _Format = "NHWC", dst_format: _Format = "NCHW"
) -> Tensor:
    table = Tensor([src_format.index(axis) for axis in dst_format], input_x.dtype)
    return taken(table, 0, in_range(input_x, 4))


@primitive("DataFormatVecPermute")
def _data_format_vec_permute(
    input_x: Tensor, *, src_format: _Format = "NHWC", dst_format: _Format = "NCHW"
) -> Tensor:
    if input_x.shape not in ((4,), (4, 2)):
        raise ShapeError(f"needs the shape [4] or [4, 2], got {input_x._type}")
    return taken(input_x, 0, Tensor([src_format.index(axis) for axis in dst_format]))
