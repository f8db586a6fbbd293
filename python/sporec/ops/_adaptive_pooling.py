"""Pooling to a size that is given, and putting maxima back where they were."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec._tape import apply, full, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, choice, integers
from sporec.ops._operands import convert, dtype_of, spread, widened
from sporec.ops._pooling import avg_pool, first_at, max_pool
from sporec.ops._reductions import reduce
from sporec.ops._regions import in_range, merged, moved, taken
from sporec.ops._shapes import reshape
from sporec.ops._spellings import export, primitive
from sporec.ops._windows import Window, any_batch, check_rank, per_axis
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I32, Array, Ints

OutputSize = int | Sequence[int | None] | None


def _sizes(x: Tensor, output_size: OutputSize, rank: int) -> Ints:
    """None keeps an axis as it is."""
    check_rank(x, rank)
    given = output_size if isinstance(output_size, tuple | list) else [output_size] * rank
    if len(given) != rank or not all(x.shape[2:]):
        raise ShapeError(f"cannot pool {x._type} to the size {output_size}")
    sizes = [old if new is None else new for old, new in zip(x.shape[2:], given, strict=True)]
    return per_axis(sizes, "output_size", rank)


def _bins(size: int, count: int) -> tuple[Array, Array]:
    """The positions from the start of each bin, as many as the widest has, and the bins' ends."""
    edges = np.arange(count + 1)[:, None] * size
    starts, ends = edges[:-1] // count, -(-edges[1:] // count)
    return starts + np.arange((ends - starts).max()), ends


def _tiling(x: Tensor, sizes: Ints) -> Window | None:
    """The ordinary window that does the job, if the bins do not overlap."""
    widths, rest = np.divmod(x.shape[2:], sizes)
    return None if rest.any() else Window.of(len(sizes), widths.tolist(), None, "valid")


def averaged_to(x: Tensor, output_size: OutputSize, rank: int) -> Tensor:
    sizes, y = _sizes(x, output_size, rank), widened(x)
    if window := _tiling(x, sizes):
        return avg_pool(x, window)
    for axis, count in enumerate(sizes, 2):
        positions, ends = _bins(y.shape[axis], count)
        inside = positions < ends
        total = reduce("sum", taken(y, axis, Tensor(np.where(inside, positions, -1))), axis + 1)
        y = total / spread(Tensor(inside.sum(1).astype(dtype_of(y))), (axis,), total.shape)
    return convert(y, dtype_of(x))


def _maxima(x: Tensor, output_size: OutputSize, rank: int, return_indices: bool) -> Any:
    sizes = _sizes(x, output_size, rank)
    if not return_indices and (window := _tiling(x, sizes)):
        return max_pool(x, window)
    # A row for each bin, of positions within a channel. A narrow bin repeats its last.
    table = np.zeros((1, 1), np.int64)
    for size, count in zip(x.shape[2:], sizes, strict=True):
        positions, ends = _bins(size, count)
        both = np.add.outer(table * size, np.minimum(positions, ends - 1)).swapaxes(1, 2)
        table = both.reshape(len(table) * count, -1)
    values, shape = taken(merged(x, 2, rank), 2, Tensor(table)), (*x.shape[:2], *sizes)
    largest = merged(max_pool(values, Window.of(2, (1, table.shape[1]), 1, "valid")), 2, 2)
    if not return_indices:
        return reshape(largest, shape)
    at = spread(Tensor(table), (2, 3), values.shape)
    first = first_at(largest, values, at, (3,), math.prod(x.shape[2:]))
    return reshape(largest, shape), reshape(convert(first, I32) if rank == 3 else first, shape)


@public("AdaptiveAvgPool")
def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Any:
    return any_batch(averaged_to, rank, input, output_size, rank)


@public("AdaptiveMaxPool")
def adaptive_max_pool(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    return any_batch(_maxima, rank, input, output_size, rank, return_indices)


@public("MaxUnpool")
def max_unpool(
    rank: int,
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    if x.ndim - rank not in (1, 2) or indices.shape != x.shape:
        raise ShapeError(f"cannot unpool {rank} axes of {x._type} at indices of {indices._type}")
    stride = stride if stride is not None and any(integers(stride, "stride")) else None
    window, batch = Window.of(rank, kernel_size, stride, "pad", padding), x.ndim - rank
    least = window.covered(x.shape[batch:])
    space = integers(() if output_size is None else output_size, "output_size")[-rank:] or least
    if len(space) != rank or (abs(np.subtract(space, least)) > window.strides).any():
        raise ShapeError(f"needs an output size within a stride of {least}, got {output_size}")
    zeros = full(0, dtype_of(x), (*x.shape[:batch], math.prod(space)))
    at = in_range(indices, math.prod(space))
    return reshape(apply(core.Scatter("set", batch), zeros, at, x), (*x.shape[:batch], *space))


def _export(function: Any, rank: int) -> None:
    """As `ops.name2d`, for the rank 2."""
    sibling: Any = functools.partial(function, rank)
    sibling.__name__ = f"{function.__name__}{rank}d"
    export()(sibling)


for _function in (adaptive_avg_pool, adaptive_max_pool, max_unpool):
    for _rank in (1, 2, 3):
        _export(_function, _rank)


@primitive("AdaptiveAvgPool2D")
def _adaptive_avg_pool2d(x: Tensor, *, output_size: OutputSize) -> Any:
    return adaptive_avg_pool(2, x, output_size)


@primitive("AdaptiveAvgPool3D")
def _adaptive_avg_pool3d(x: Tensor, *, output_size: OutputSize) -> Any:
    return adaptive_avg_pool(3, x, output_size)


@primitive("AdaptiveMaxPool2D")
def _adaptive_max_pool2d(input: Tensor, *, output_size: OutputSize) -> Any:
    return adaptive_max_pool(2, input, output_size, True)


@primitive("AdaptiveMaxPool3D")
def _adaptive_max_pool3d(x: Tensor, output_size: Sizes) -> Any:
    return adaptive_max_pool(3, x, per_axis(output_size, "output_size", 3), True)


def _unpooling_primitive(rank: int, first: str, last: str) -> None:
    @primitive(f"MaxUnpool{rank}D")
    def unpool(
        x: Tensor,
        argmax: Tensor,
        *,
        ksize: Sizes,
        strides: Sizes = 0,
        pads: Sizes = 0,
        output_shape: Sequence[int] = (),
        data_format: str = first,
    ) -> Tensor:
        choice(data_format, "data_format", (first, last))
        check_rank(x, rank)
        axis, space = (
            (1, output_shape[2:]) if data_format == first else (rank + 1, output_shape[1:-1])
        )
        y = max_unpool(rank, moved(x, axis, 1), moved(argmax, axis, 1), ksize, strides, pads, space)
        return moved(y, 1, axis)


_unpooling_primitive(2, "NCHW", "NHWC")
_unpooling_primitive(3, "NCDHW", "NDHWC")
