"""Putting maxima back where they were."""

import math
from collections.abc import Sequence

import numpy as np

from sporec._tape import apply, full, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveSizes, Sizes, Widths, choice, integers
from sporec.ops._operands import dtype_of
from sporec.ops._regions import in_range, moved
from sporec.ops._shapes import reshape
from sporec.ops._spellings import primitive
from sporec.ops._windows import Window, check_rank, export_ranks
from sporec_dialects import ShapeError
from sporec_dialects import ops as core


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


export_ranks(max_unpool, 1, 2, 3)


def _unpooling_primitive(rank: int, first: str, last: str) -> None:
    @primitive(f"MaxUnpool{rank}D")
    def unpool(
        x: Tensor,
        argmax: Tensor,
        *,
        ksize: PositiveSizes,
        strides: Widths = 0,
        pads: Widths = 0,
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
