"""Ops that write at positions that are data. Repeated positions take their updates in order."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from sporec._state import state
from sporec._tape import apply, full, public
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, choice, integers
from sporec.ops._arithmetic import div, neg
from sporec.ops._gathers import is_by_dim, reached, rows_of
from sporec.ops._operands import Operand, convert, dtype_of, fitted, promoted, tensor
from sporec.ops._regions import in_range, merged, moved, put, whole, window, with_window
from sporec.ops._shapes import ravel, reshape
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import F64, FLOATS, I64, Ints

_REDUCTIONS = {None: "set", "add": "sum", "multiply": "prod"}
_Scatter = Callable[[Tensor, Tensor, Tensor], Tensor]


def _stored(updates: Tensor, x: Tensor, shape: Ints) -> Tensor:
    """The updates in the dtype of x, which must be able to hold them."""
    if promoted(x, tensor(updates)) != dtype_of(x):
        raise DTypeError(f"cannot store updates of {updates._type} in {x._type}")
    if updates.shape != shape:
        raise ShapeError(f"needs updates of shape {list(shape)}, got {updates._type}")
    return convert(updates, dtype_of(x))


def _combined(kind: str, table: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    updates = _stored(updates, table, rows.shape + table.shape[1:])
    if kind == "sub":
        return put("sum", table, 0, rows, neg(updates))
    if kind != "div":
        return put(kind, table, 0, rows, updates)
    # Dividing in turn is dividing by the product, which a wide type keeps from overflowing.
    dtype = dtype_of(table)
    wide = F64 if dtype in FLOATS else dtype if dtype == np.uint64 else I64
    divisors = put("prod", full(1, wide, table.shape), 0, rows, convert(updates, wide))
    return convert(div(table, divisors, rounding_mode=None if wide == F64 else "trunc"), dtype)


def _at_rows(kind: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    if not tensor(x).ndim:
        raise ShapeError(f"needs a tensor with rows, got {x._type}")
    return _combined(kind, x, in_range(indices, x.shape[0]), updates)


def at_coordinates(kind: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    rows = rows_of(tensor(x).shape, indices)
    return reshape(_combined(kind, merged(x, 0, indices.shape[-1]), rows, updates), x.shape)


def _pure(kind: str) -> _Scatter:
    def tensor_scatter(input_x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return at_coordinates(kind, input_x, indices, updates)

    return tensor_scatter


def _written(x: Tensor, value: Tensor) -> Tensor:
    """The op's result has a gradient for the updates, which a later read of a Parameter has not."""
    x._assign(value)
    return value if state.scope and isinstance(x, Parameter) else x


def _in_place(kind: str, combine: Callable[[str, Tensor, Tensor, Tensor], Tensor]) -> _Scatter:
    def scatter(
        input_x: Tensor, indices: Tensor, updates: Tensor, use_locking: bool = False
    ) -> Tensor:
        """Updates are applied in order, so `use_locking` cannot change a result."""
        return _written(input_x, combine(kind, input_x, indices, updates))

    return scatter


def _on_copy(kind: str) -> _Scatter:
    def inplace(x: Tensor, v: Tensor, indices: Sizes | Tensor) -> Tensor:
        """Despite its name it gives a new tensor, as in MindSpore: x with other rows."""
        if not isinstance(indices, Tensor):
            rows = integers(indices, "indices")
            if not all(0 <= row < len(x) for row in rows):
                raise ShapeError(f"needs indices in [0, {len(x)}), got {indices}")
            indices = Tensor(np.array(rows, I64))
        return _at_rows(kind, x, ravel(indices), v)

    return inplace


def _named(name: str, function: _Scatter, **spellings: Any) -> _Scatter:
    function.__name__ = name
    return op(name.title().replace("_", ""), **spellings)(function)


_WRITING = {"attributes": ["use_locking"], "assigns": True}
_KINDS = {"update": "set", "add": "sum", "sub": "sub", "mul": "prod"}
for _word, _kind in (_KINDS | {kind: kind for kind in ("div", "min", "max")}).items():
    _function = _named(f"tensor_scatter_{_word}", _pure(_kind))
    if _word not in ("update", "add"):
        method(f"scatter_{_word}")(_function)
    _named(f"scatter_{_word}", _in_place(_kind, _at_rows), **_WRITING)
    _named(f"scatter_nd_{_word}", _in_place(_kind, at_coordinates), **_WRITING)
    if _word in ("update", "add", "sub"):
        _named(
            f"inplace_{_word}", _on_copy(_kind), attributes=["indices"], method=_word == "update"
        )
primitive("ScatterNonAliasingAdd")(_pure("sum"))


@primitive("InplaceUpdateV2")
def _inplace_update(x: Tensor, indices: Sizes | Tensor, v: Tensor) -> Tensor:
    return x.inplace_update(v, indices)


@op("ScatterNd")
def scatter_nd(indices: Tensor, updates: Tensor, shape: Sizes) -> Tensor:
    zeros = full(0, dtype_of(updates), integers(shape, "shape"))
    return at_coordinates("sum", zeros, indices, updates)


@op("TensorScatterElements", attributes=["axis", "reduction"])
def tensor_scatter_elements(
    input_x: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int = 0,
    reduction: Literal["none", "add"] = "none",
) -> Tensor:
    return at_elements("sum" if reduction == "add" else "set", input_x, indices, updates, axis)


@primitive("ScatterAddWithAxis")
def _scatter_add_with_axis(
    input_x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0
) -> Tensor:
    return at_elements("sum", input_x, indices, updates, axis)


def at_elements(kind: str, input_x: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    axis, last = axis_of(axis, tensor(input_x).ndim), input_x.ndim - 1
    ranges = reached(input_x, axis, indices)
    operands = (
        window(input_x, ranges),
        in_range(indices, input_x.shape[axis]),
        _stored(updates, input_x, indices.shape),
    )
    op = core.Scatter(kind, last)
    lines = apply(op, *(moved(x, axis, last) for x in operands))
    return with_window(input_x, ranges, moved(lines, last, axis))


@op(method=True)
def scatter(input: Tensor, axis: int, index: Tensor, src: Operand) -> Tensor:
    if not isinstance(src, Tensor):
        src = fitted(src, dtype_of(input), index.shape)
    return tensor_scatter_elements(input, index, src, axis)


def scattered(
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


@method("scatter_add")
@public("ScatterAdd")
def _scatter_add(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if is_by_dim(args, kwargs):
        return scattered(self, *args, **kwargs, reduce="add")
    return at_coordinates("sum", self, *args, **kwargs)


@op("IndexAdd", attributes=["axis", "use_lock", "check_index_bound"], assigns=True)
def index_add(
    x: Tensor,
    indices: Tensor,
    y: Tensor,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:
    """Updates x in place. As on MindSpore's CPU, the indices are checked whatever the flags."""
    axis = axis_of(axis, x.ndim)
    if tensor(indices).ndim != 1:
        raise ShapeError(f"needs indices of one dimension, got {indices._type}")
    y = _stored(y, x, (*x.shape[:axis], indices.size, *x.shape[axis + 1 :]))
    return _written(x, put("sum", x, axis, in_range(indices, x.shape[axis]), y))


@op("InplaceIndexAdd", attributes=["axis"], assigns=True)
def inplace_index_add(var: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    return index_add(var, indices, updates, axis)


def _index_add_by_dim(
    x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    return index_add(x, index, source if alpha == 1 else source * alpha, dim)


@method("index_add")
def _index_add(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    function: Callable[..., Tensor] = _index_add_by_dim if is_by_dim(args, kwargs) else index_add
    return function(self, *args, **kwargs)
