"""Counting values in bins. The counts are float32."""

import math
from collections.abc import Sequence
from typing import Any

from sporec.common.dtype import float32, float64
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast
from sporec.numpy._exports import ArrayLike, export
from sporec.numpy._grids import linspace, meshgrid
from sporec.numpy._searching import searchsorted
from sporec.ops import functional as F
from sporec.ops._arguments import positive, refuse
from sporec.ops._regions import integer_indices
from sporec_dialects import ShapeError

_Range = Sequence[Any] | None


def _tally(places: Tensor, weights: Tensor | None, count: int) -> Tensor:
    """Places from `count` on are dropped."""
    if places.ndim != 1 or (weights is not None and weights.shape != places.shape):
        raise ShapeError(f"needs a vector, and any weights in its shape, got {places._type}")
    weights = F.ones(places.shape, float64) if weights is None else cast(weights, float64)
    totals = F.unsorted_segment_sum(weights, F.minimum(places, count), count + 1)
    return cast(totals[:count], float32)


@export()
def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: int = 0, length: int | None = None
) -> Tensor:
    """A negative value counts as 0. Without `length`, the result's shape depends on the values."""
    places = F.maximum(integer_indices(x), 0)
    if length is None:
        length = int(F.amax(places, initial=-1)) + 1
    return _tally(places, weights, max(length, minlength))


def _edges(a: Tensor, bins: Any, range: _Range, is_exact: bool) -> Tensor:
    """An empty range grows by a half on each side."""
    refuse("histogram", bins=isinstance(bins, str))
    if (edges := as_tensor(bins)).ndim == 1:
        return edges
    if edges.ndim:
        raise ShapeError(f"needs a count of bins or a vector of edges, got {edges._type}")
    if range is None:
        range = (F.amin(a), F.amax(a)) if a.size else (0, 1)
    low, high = (as_tensor(bound, float64) for bound in range)
    margin = F.where(low == high, 0.5, 0)
    dtype = float64 if is_exact else float32
    return linspace(low - margin, high + margin, positive(bins, "bins") + 1, dtype=dtype)


@export()
def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: _Range = None, weights: ArrayLike | None = None
) -> Tensor:
    """Equal bins do not depend on the weights."""
    return _edges(a, bins, range, is_exact=False)


@export()
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: _Range = None,
    weights: ArrayLike | None = None,
    density: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """The sample is a tensor with a row for each point, or a sequence of their coordinates."""
    columns = F.atleast_2d(sample.T if isinstance(sample, Tensor) else as_tensor(sample))
    each_bins = [bins] * len(columns) if isinstance(bins, int) else bins
    ranges = [None] * len(columns) if range is None else range
    if not len(columns) == len(each_bins) == len(ranges):
        raise ShapeError(f"needs bins and a range for each of {len(columns)} coordinates")
    axes = list(zip(columns, each_bins, ranges, strict=True))
    # The edges in the result are float32, which may be too coarse to tell the data apart.
    is_exact = columns.dtype.itemsize >= 4 and columns.dtype is not float32
    edges = [_edges(*axis, is_exact) for axis in axes]
    shape = [line.size - 1 for line in edges]
    places, is_inside = Tensor(0), Tensor(True)
    for x, line, count in zip(columns, edges, shape, strict=True):
        x = cast(x, line.dtype) if line.dtype.is_floating_point else x  # rounded as its bounds are
        places = places * count + searchsorted(line[1:-1], x, "right")
        is_inside = is_inside & (line[0] <= x) & (x <= line[-1])
    counts = _tally(F.where(is_inside, places, math.prod(shape)), weights, math.prod(shape))
    counts = counts.reshape(shape)
    if density:
        widths = meshgrid(*map(F.diff, edges), sparse=True, indexing="ij")
        counts = cast(counts / F.sum(counts) / math.prod(widths), float32)
    return counts, [histogram_bin_edges(*axis) for axis in axes] if is_exact else edges


@export()
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: _Range = None,
    weights: ArrayLike | None = None,
    density: bool = False,
) -> tuple[Tensor, ...]:
    """Two `bins` are those of x and of y. More are the edges for both."""
    bins = bins if isinstance(bins, int) or len(bins) == 2 else (bins, bins)
    counts, edges = histogramdd((x, y), bins, range, weights, density)
    return counts, *edges


@export()
def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: _Range = None,
    weights: ArrayLike | None = None,
    density: bool = False,
) -> tuple[Tensor, ...]:
    weights = None if weights is None else F.ravel(weights)
    counts, edges = histogramdd([F.ravel(a)], [bins], [range], weights, density)
    return counts, *edges
