"""Finding where values belong in sorted lines."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from sporec._numbers import is_number
from sporec._tape import full, public
from sporec.common.dtype import Type, _to_numpy, int32, int64
from sporec.common.tensor import Tensor
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of, promoted
from sporec.ops._regions import in_range
from sporec.ops._sorting import picked
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import F64, FLOATS, I64


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    """In the order of `sort`, where NaN is last."""
    return (a < b) | ((a == a) & (b != b))


@primitive("SearchSorted")
def _search(
    sorted_sequence: Tensor,
    values: Tensor,
    sorter: Tensor | None = None,
    *,
    dtype: Type = int64,
    right: bool = False,
) -> Tensor:
    """A binary search, which settles one bit of every position at each step."""
    lines, last = sorted_sequence, sorted_sequence.ndim - 1
    if dtype not in (int32, int64):
        raise DTypeError(f"gives int32 or int64, not {dtype}")
    if last < 0 or (last and values.shape[:-1] != lines.shape[:-1]):
        raise ShapeError(
            f"needs one sorted line, or one for each line of values, got {lines._type} and "
            f"{values._type}"
        )
    length = lines.shape[last]
    if sorter is not None:
        if sorter.shape != lines.shape:
            raise ShapeError(f"needs a sorter of the shape of {lines._type}, got {sorter._type}")
        lines = picked(lines, last, in_range(sorter, length))
    sought = values if last else values.reshape(values.size)
    lines, sought = (convert(x, promoted(lines, values)) for x in (lines, sought))
    passed = full(0, I64, sought.shape)
    for bit in reversed(range(length.bit_length())):
        further = passed + (1 << bit)
        element = picked(lines, last, further - 1)
        goes_on = ~_precedes(sought, element) if right else _precedes(element, sought)
        passed = where(goes_on & (further <= length), further, passed)
    return convert(passed, _to_numpy(dtype)).reshape(values.shape)


@op()
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if right and side == "left":
        raise ShapeError("cannot search on the right with the side 'left'")
    dtype = int32 if out_int32 else int64
    return _search(sorted_sequence, values, sorter, dtype=dtype, right=right or side == "right")


@method("searchsorted")
@public("searchsorted")
def _search_method(
    x: Tensor, v: Any, side: Literal["left", "right"] = "left", sorter: Any = None
) -> Tensor:
    sorter = None if sorter is None else Tensor(sorter)
    is_untyped = is_number(v) or isinstance(v, list | tuple)
    values = Tensor(v, x.dtype if is_untyped and dtype_of(x) in FLOATS else None)
    return searchsorted(x, values, out_int32=True, side=side, sorter=sorter)


def _bound(sorted_x: Tensor, values: Tensor, dtype: Type, right: bool) -> Tensor:
    given = f"{sorted_x._type} and {values._type}"
    if dtype_of(sorted_x) != dtype_of(values):
        raise DTypeError(f"needs operands of one dtype, got {given}")
    if sorted_x.ndim != 2:
        raise ShapeError(f"needs two matrices, got {given}")
    return _search(sorted_x, values, dtype=dtype, right=right)


@primitive("LowerBound")
def _lower_bound(sorted_x: Tensor, values: Tensor, *, out_type: Type = int32) -> Tensor:
    return _bound(sorted_x, values, out_type, right=False)


@primitive("UpperBound")
def _upper_bound(sorted_x: Tensor, values: Tensor, *, out_type: Type = int32) -> Tensor:
    return _bound(sorted_x, values, out_type, right=True)


@op()
def bucketize(input: Tensor, boundaries: Sequence[float], *, right: bool = False) -> Tensor:
    """The boundaries are rounded like a float input, so that an element can equal one."""
    edges = Tensor(boundaries if isinstance(boundaries, Tensor) else np.array(boundaries, F64))
    if dtype_of(input) in FLOATS:
        edges = convert(edges, dtype_of(input))
    return _search(edges, input, dtype=int32, right=right)


@primitive("Bucketize")
def _bucketize(input: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    return bucketize(input, boundaries, right=True)
