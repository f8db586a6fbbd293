"""Reductions over the rows that share an id."""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from sporec._tape import full, known
from sporec.common.tensor import Tensor
from sporec.ops._arguments import positive
from sporec.ops._arithmetic import div, maximum
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, spread, widened
from sporec.ops._regions import in_range, integer_indices, put
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError
from sporec_dialects.tensors import FLOATS, I64, DType


def _empty_result(kind: str, dtype: DType) -> float:
    if kind in ("sum", "prod") or dtype == np.bool_:
        return kind in ("prod", "min")
    limits = ml_dtypes.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype)
    return np.array(limits.min if kind == "max" else limits.max).item()


def _not_negative(ids: Tensor) -> Tensor:
    """Ids that are data stay so, which has a bad one raise at the call."""
    return maximum(ids, 0) if (values := known(ids)) is None else Tensor(values.clip(0))


def _reduced(kind: str, x: Tensor, ids: Tensor, count: int, start: float | None = None) -> Tensor:
    """Rows with a negative id are left out."""
    if x.shape[: ids.ndim] != ids.shape:
        raise ShapeError(f"needs ids for the leading axes of {x._type}, got {ids._type}")
    wide, shape = widened(x), (count, *x.shape[ids.ndim :])
    start = _empty_result(kind, dtype_of(x)) if start is None else start
    table = full(start, dtype_of(wide), shape)
    rows = integer_indices(ids)
    rows = where(rows < 0, rows, in_range(_not_negative(ids), count))
    return convert(put(kind, table, 0, rows, wide), dtype_of(x))


@op("UnsortedSegmentSum")
def unsorted_segment_sum(input_x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    return _reduced("sum", input_x, segment_ids, positive(num_segments, "num_segments"))


@op("UnsortedSegmentProd", method=True)
def unsorted_segment_prod(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    return _reduced("prod", x, segment_ids, positive(num_segments, "num_segments"))


@op("UnsortedSegmentMax", method=True)
def unsorted_segment_max(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    return _reduced("max", x, segment_ids, positive(num_segments, "num_segments"))


@op("UnsortedSegmentMin", method=True)
def unsorted_segment_min(x: Tensor, segment_ids: Tensor, num_segments: int) -> Tensor:
    return _reduced("min", x, segment_ids, positive(num_segments, "num_segments"))


def _sorted(kind: str) -> Callable[[Tensor, Tensor], Tensor]:
    def segment(input_x: Tensor, segment_ids: Tensor) -> Tensor:
        """The last id decides the shape, so the ids are read."""
        ids = integer_indices(segment_ids).asnumpy()
        if ids.ndim != 1 or (np.diff(ids, prepend=0) < 0).any():
            raise ShapeError("needs ids of one dimension that are sorted and not negative")
        count = int(ids.max(initial=-1)) + 1
        wide, is_float = widened(input_x), dtype_of(input_x) in FLOATS
        start = {"max": -math.inf, "min": math.inf}.get(kind) if is_float else None
        result = _reduced("sum" if kind == "mean" else kind, wide, segment_ids, count, start)
        sizes = _reduced("sum", full(1, I64, ids.shape), segment_ids, count)
        sizes = spread(sizes, [0], result.shape)
        if kind == "mean":
            divisors = convert(maximum(sizes, 1), dtype_of(result))
            result = div(result, divisors, rounding_mode=None if is_float else "trunc")
        elif kind != "prod":
            result = where(sizes > 0, result, False)
        return convert(result, dtype_of(input_x))

    return segment


for _kind in ("sum", "mean", "max", "min", "prod"):
    primitive(f"Segment{_kind.title()}")(_sorted(_kind))
