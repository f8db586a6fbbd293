"""Ops that give a tensor with values put at slices or indices."""

from collections.abc import Sequence
from typing import Any, Literal

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of, integer, integers, positive
from sporec.ops._creation import iota, scalar
from sporec.ops._indexing import getitem, updated
from sporec.ops._operands import Operand, dtype_of, fitted, tensor
from sporec.ops._regions import in_range, put
from sporec.ops._shapes import ravel, reshape
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError


def _replaced(x: Tensor, axis: int, item: int | slice, src: Tensor) -> Tensor:
    key = (*[slice(None)] * axis_of(axis, x.ndim), item)
    if src.shape != (wanted := getitem(x, key).shape):
        raise ShapeError(f"needs a source of shape {list(wanted)}, got {src._type}")
    return updated(x, key, src)


@op(method=True)
def select_scatter(input: Tensor, src: Tensor, axis: int, index: int) -> Tensor:
    return _replaced(input, axis, index, src)


@op(method=True)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    axis: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    return _replaced(input, axis, slice(start, end, positive(step, "step")), src)


@op("IndexFill", method=True)
def index_fill(x: Tensor, axis: int, index: Tensor, value: Operand) -> Tensor:
    if index.ndim > 1:
        raise ShapeError(f"needs an index of at most one dimension, got {index._type}")
    if not x.ndim:
        return reshape(index_fill(ravel(x), axis, index, value), ())
    axis = axis_of(axis, x.ndim)
    values = fitted(
        scalar(value), dtype_of(x), (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    )
    return put("set", x, axis, in_range(index, x.shape[axis]), values)


@method("index_put")
@public("IndexPut")
def index_put(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    if not isinstance(indices, tuple | list) or dtype_of(values) != dtype_of(self):
        raise DTypeError(f"needs a tuple or list of indices, and values of {dtype_of(self)}")
    key = tuple(map(tensor, indices))
    if not accumulate:
        return updated(self, key, values)
    positions = getitem(reshape(iota(0, (self.size,)), self.shape), key)
    terms = fitted(values, dtype_of(self), positions.shape)
    return reshape(put("sum", ravel(self), 0, positions, terms), self.shape)


@primitive("IndexPut")
def _index_put(
    x1: Tensor, x2: Tensor, indices: Sequence[Tensor], *, accumulate: Literal[0, 1] = 0
) -> Tensor:
    return index_put(x1, indices, x2, bool(accumulate))


@method("put")
@public("Put")
def _put(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The index counts elements, whatever the shapes."""
    values = reshape(source, (index.size,))
    return reshape(index_put(ravel(self), [ravel(index)], values, accumulate), self.shape)


@method("itemset")
@public("ItemSet")
def _itemset(self: Tensor, *args: Any) -> Tensor:
    """A copy with one element changed: the only one, or that at a flat or a full index."""
    if len(args) != 2 and not (len(args) == 1 and self.size == 1):
        raise ShapeError(f"needs an index and a value for {self._type}")
    index, value = args if len(args) == 2 else (0, *args)
    if not isinstance(index, tuple):
        return reshape(updated(ravel(self), integer(index, "index"), value), self.shape)
    if len(index) != self.ndim:
        raise ShapeError(f"needs an index for each axis of {self._type}, got {index}")
    return updated(self, integers(index, "index"), value)
