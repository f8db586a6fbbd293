"""Tensor's methods that put values at indices. Those that end in `_` write to their tensor."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import choice, integer, integers
from sporec.ops._in_place import _in_place
from sporec.ops._indexing import getitem, updated
from sporec.ops._operands import Operand, dtype_of, fitted, tensor
from sporec.ops._regions import put, whole, window
from sporec.ops._scatters import at_elements
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64

_REDUCTIONS = {None: "set", "add": "sum", "multiply": "prod"}


@public("ItemSet")
def _itemset(self: Tensor, *args: Any) -> Tensor:
    """A copy with one element changed: the only one, or that at a flat or a full index."""
    if len(args) != 2 and not (len(args) == 1 and self.size == 1):
        raise ShapeError(f"needs an index and a value for {self._type}")
    index, value = args if len(args) == 2 else (0, *args)
    if not isinstance(index, tuple):
        flat = updated(F.reshape(self, (self.size,)), integer(index, "index"), value)
        return F.reshape(flat, self.shape)
    if len(index) != self.ndim:
        raise ShapeError(f"needs an index for each axis of {self._type}, got {index}")
    return updated(self, integers(index, "index"), value)


@public("IndexPut")
def _index_put(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    if not isinstance(indices, tuple | list) or dtype_of(values) != dtype_of(self):
        raise DTypeError(f"needs a tuple or list of indices, and values of {dtype_of(self)}")
    key = tuple(map(tensor, indices))
    if not accumulate:
        return updated(self, key, values)
    positions = getitem(F.reshape(apply(core.Iota(0, (self.size,), I64)), self.shape), key)
    terms = fitted(values, dtype_of(self), positions.shape)
    return F.reshape(put("sum", F.reshape(self, (self.size,)), 0, positions, terms), self.shape)


def _scattered(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Of a source that is larger than the index, only the leading corner is used."""
    choice(reduce, "reduce", _REDUCTIONS)
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise DTypeError("needs either 'src' or 'value'")
    shape = tensor(index).shape
    if not isinstance(source, Tensor) or source._is_number:
        source = fitted(source, dtype_of(self), shape)
    if source.ndim != len(shape) or any(n > m for n, m in zip(shape, source.shape, strict=True)):
        raise ShapeError(f"needs a source that covers the index {index._type}, got {source._type}")
    return at_elements(_REDUCTIONS[reduce], self, index, window(source, whole(shape)), dim)


def _index_added(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return F.index_add(Tensor(x), index, source if alpha == 1 else F.mul(source, alpha), dim)


METHODS: dict[str, Callable[..., Any]] = {
    "itemset": _itemset,
    "index_put": _index_put,
    "index_put_": _in_place("index_put_", _index_put),
    "scatter_": _in_place("scatter_", _scattered),
    "scatter_add_": _in_place(
        "scatter_add_", lambda x, dim, index, src: _scattered(x, dim, index, src, reduce="add")
    ),
    "index_add_": _in_place("index_add_", _index_added),
}
