"""Pooling to a size that is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveSizes, Sizes, choice
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, fitted, spread
from sporec.ops._pooling import averages, first_at, max_pool, summable
from sporec.ops._random import rand
from sporec.ops._reductions import reduce
from sporec.ops._regions import along, flat_index, merged, taken
from sporec.ops._shapes import expand_dims, reshape
from sporec.ops._spellings import primitive
from sporec.ops._windows import Window, any_batch, check_rank, export_ranks, per_axis
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F32, I32, I64, Array, Ints

OutputSize = int | Sequence[int | None] | None


def _sizes(x: Tensor, output_size: OutputSize, rank: int) -> Ints:
    """None keeps an axis as it is."""
    check_rank(x, rank)
    given: Any = output_size if isinstance(output_size, tuple | list) else [output_size] * rank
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
    sizes, y = _sizes(x, output_size, rank), summable(x)
    if window := _tiling(x, sizes):
        return averages(x, window)
    for axis, count in enumerate(sizes, 2):
        positions, ends = _bins(y.shape[axis], count)
        inside = positions < ends
        total = reduce("sum", taken(y, axis, Tensor(np.where(inside, positions, -1))), axis + 1)
        y = total / spread(Tensor(inside.sum(1).astype(dtype_of(y))), (axis,), total.shape)
    return convert(y, dtype_of(x))


def _largest(x: Tensor, positions: Tensor, sizes: Ints) -> tuple[Tensor, Tensor]:
    """The maximum of each bin, and the first position in its channel that has it.

    `positions` is [bins, elements], or that for each sample and channel.
    """
    lines = merged(x, 2, len(sizes))
    values = taken(lines, 2, positions, batch=positions.ndim - 2)
    positions = fitted(positions, I64, values.shape)
    first = first_at(reduce("max", values, 3), values, positions, (3,), lines.shape[2])
    first = reshape(first, x.shape[:2] + sizes)
    return taken(lines, 2, first, batch=2), first  # so that the gradient scatters only the winners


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
    largest, first = _largest(x, Tensor(table), sizes)
    return (largest, convert(first, I32) if rank == 3 else first) if return_indices else largest


@public("AdaptiveAvgPool")
def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Any:
    return any_batch(averaged_to, rank, input, output_size, rank)


@public("AdaptiveMaxPool")
def adaptive_max_pool(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    return any_batch(_maxima, rank, input, output_size, rank, return_indices)


def _fractional_maxima(
    x: Tensor, kernel: Ints, sizes: Ints, samples: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each channel has a sample in [0, 1) for each axis, from the last, that shifts its windows."""
    rank, lines = len(sizes), []
    check_rank(x, rank)
    shape = (*x.shape[:2], rank)
    samples = rand(shape) if samples is None else reshape(convert(samples, F32), shape)
    for axis, (size, width, count) in enumerate(zip(x.shape[2:], kernel, sizes, strict=True)):
        if count + width - 1 > size:
            raise ShapeError(f"cannot fit {sizes} windows of {kernel} in {x._type}")
        shift = along(stop_gradient(samples), 2, range(rank - 1 - axis, rank - axis))
        steps, pitch = apply(core.Iota(0, (count,), F32)), (size - width) / max(count - 1, 1)
        starts = convert((steps + shift) * pitch, I64) - convert(shift * pitch, I64)
        starts = where(steps == count - 1, size - width, starts)
        axes = (0, 1, 2 + axis, 2 + rank + axis)
        line = expand_dims(starts, 3) + apply(core.Iota(0, (width,), I64))
        lines.append(spread(line, axes, x.shape[:2] + sizes + kernel))
    positions = merged(merged(flat_index(lines, x.shape[2:]), 2, rank), 3, rank)
    return _largest(x, positions, sizes)


@public("FractionalMaxPool")
def fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    if (output_size is None) == (output_ratio is None):
        raise ShapeError("needs either 'output_size' or 'output_ratio'")
    if output_size is None:
        output_size = np.multiply(input.shape[-rank:], np.array(output_ratio)).astype(int).tolist()
    sizes = per_axis(kernel_size, "kernel_size", rank), per_axis(output_size, "output_size", rank)
    found = any_batch(_fractional_maxima, rank, input, *sizes, _random_samples)
    return found if return_indices else found[0]


export_ranks(adaptive_avg_pool, 1, 2, 3)
export_ranks(adaptive_max_pool, 1, 2, 3)
export_ranks(fractional_max_pool, 2, 3)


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


def _fractional_primitive(rank: int, name: str, layout: str) -> None:
    @primitive(name)
    def pool(
        x: Tensor,
        random_samples: Tensor,
        *,
        ksize: PositiveSizes,
        output_shape: PositiveSizes,
        data_format: str = layout,
    ) -> Any:
        choice(data_format, "data_format", [layout])
        return fractional_max_pool(rank, x, ksize, output_shape, None, True, random_samples)


_fractional_primitive(2, "FractionalMaxPoolWithFixedKsize", "NCHW")
_fractional_primitive(3, "FractionalMaxPool3DWithFixedKsize", "NCDHW")
