"""Ops on COOTensor and CSRTensor. Data that decides how many values result is read."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sporec._public import public
from sporec.common.dtype import Type
from sporec.common.sparse_tensor import COOTensor, CSRTensor
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import Operand, dtype_of, widened
from sporec.ops._regions import taken
from sporec.ops._sparse import (
    added_up,
    coo2csr,
    coordinates,
    csr_coordinates,
    narrowed,
    sampled,
    times_dense,
)
from sporec.ops._spellings import method, op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import FLOATS

_Matrix = COOTensor | CSRTensor
_Shape = tuple[int, ...]
_Binary = Callable[[Any, Any], Tensor]
_M = TypeVar("_M", bound=_Matrix)


def _checked(kind: type[_M], x: object) -> _M:
    if not isinstance(x, kind):
        raise DTypeError(f"needs a {kind.__name__}, got {type(x).__name__}")
    return x


def _places(x: _Matrix) -> list[Tensor]:
    """The row and the column of each value."""
    if isinstance(x, CSRTensor):
        return csr_coordinates(x.indptr, x.indices, x.shape)
    return coordinates(x.indices, x.shape)


def _like(x: _Matrix, places: Sequence[Tensor], values: Tensor, shape: _Shape) -> Any:
    """A matrix in the format of x, from sorted places."""
    if isinstance(x, COOTensor):
        return _coo(places, values, shape, x.indices)
    indptr = narrowed(coo2csr(places[0], shape[0]), x.indptr, len(values))
    return CSRTensor(indptr, narrowed(places[1], x.indices, shape[1] - 1), values, shape)


def _coo(places: Sequence[Tensor], values: Tensor, shape: _Shape, like: Tensor) -> COOTensor:
    return COOTensor(narrowed(F.stack(places, 1), like, max(shape) - 1), values, shape)


def _sorted(places: Sequence[Tensor], values: Tensor) -> tuple[list[Tensor], Tensor]:
    rows, columns = places
    order = F.argsort(columns, stable=True)
    order = order[F.argsort(rows[order], stable=True)]
    return [rows[order], columns[order]], values[order]


def _distinct(places: Sequence[Tensor], shape: _Shape) -> tuple[list[Tensor], Tensor]:
    """The distinct places in order, and the position of each given one among them."""
    keys = np.ravel_multi_index([place.asnumpy() for place in places], shape[:2])
    keys, slots = np.unique(keys, return_inverse=True)
    return [Tensor(place) for place in np.unravel_index(keys, shape[:2])], Tensor(slots)


def _merged(x: _Matrix, places: Sequence[Tensor], values: Tensor, shape: _Shape) -> Any:
    """A matrix in the format of x, with one sum for each place."""
    places, slots = _distinct(places, shape)
    if count := places[0].size:
        values = added_up([slots], values, (count, *shape[2:]))
    return _like(x, places, values, shape)


def _joined(places: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [F.concat(parts) for parts in zip(*places, strict=True)]


@public("to_dense")
def to_dense(x: _Matrix) -> Tensor:
    return added_up(_places(x), x.values, x.shape)


@public("to_csr")
def to_csr(x: COOTensor) -> CSRTensor:
    (rows, columns), values = _sorted(_places(x), x.values)
    indptr = narrowed(coo2csr(rows, x.shape[0]), x.indices, x.size)
    return CSRTensor(indptr, columns.astype(x.indices.dtype), values, x.shape)


@public("coalesce")
def coalesced(x: COOTensor) -> Any:
    return _merged(x, _places(x), x.values, x.shape)


@op()
def csr_to_dense(csr_tensor: CSRTensor) -> Tensor:
    return to_dense(_checked(CSRTensor, csr_tensor))


@op()
def csr_to_coo(tensor: CSRTensor) -> COOTensor:
    if _checked(CSRTensor, tensor).ndim != 2:
        raise ShapeError(f"needs a matrix, got shape {tensor.shape}")
    return _coo(_places(tensor), tensor.values, tensor.shape, tensor.indices)


@method("to_coo")
@op()
def dense_to_sparse_coo(tensor: Tensor) -> COOTensor:
    if tensor.ndim != 2:
        raise ShapeError(f"needs a matrix, got {tensor._type}")
    places = Tensor(np.argwhere(tensor.asnumpy()).astype(np.int32))
    return COOTensor(places, F.gather_nd(tensor, places), tensor.shape)


@method("to_csr")
@op()
def dense_to_sparse_csr(tensor: Tensor) -> CSRTensor:
    return to_csr(dense_to_sparse_coo(tensor))


@public("Sparse")
def scaled(x: _Matrix, y: Operand, combine: _Binary) -> Any:
    """Combines each stored value with what y has in its place."""
    if isinstance(y, Tensor) and y.ndim:
        y = sampled(y, _places(x), x.shape)
    return x._with(combine(x.values, y))


@op()
def csr_mul(x: CSRTensor, y: Operand) -> Any:
    return scaled(_checked(CSRTensor, x), y, F.mul)


@op()
def csr_div(x: CSRTensor, y: Operand) -> Any:
    """Only the stored values are divided, so zeros elsewhere in y do no harm."""
    return scaled(_checked(CSRTensor, x), y, F.div)


@public("Sparse")
def summed(x: _Matrix, y: _Matrix | Tensor, combine: _Binary) -> Any:
    """A sum or a difference, which is dense if y is.

    Otherwise it has the places of both, also where they cancel.
    """
    if not isinstance(y, _Matrix | Tensor):
        raise DTypeError(f"needs a Tensor or a sparse one, got {type(y).__name__}")
    if x.shape != y.shape:
        raise ShapeError(f"needs operands of one shape, got {x.shape} and {y.shape}")
    if isinstance(y, Tensor):
        return combine(to_dense(x), y)
    values = [combine(x.values, F.zeros((), y.dtype)), combine(F.zeros((), x.dtype), y.values)]
    return _merged(x, _joined([_places(x), _places(y)]), F.concat(values), x.shape)


def _number(x: Tensor, name: str) -> Tensor:
    if x.size != 1:
        raise ShapeError(f"needs one element in '{name}', got {x._type}")
    return x.reshape(())


@op()
def csr_add(a: CSRTensor, b: CSRTensor, alpha: Tensor, beta: Tensor) -> Any:
    a, b = _checked(CSRTensor, a), _checked(CSRTensor, b)
    return a * _number(alpha, "alpha") + b * _number(beta, "beta")


@op()
def coo_add(x1: COOTensor, x2: COOTensor, thresh: Tensor) -> COOTensor:
    """A place that both have is dropped if its sum is smaller than `thresh` in magnitude."""
    x1, x2 = coalesced(_checked(COOTensor, x1)), coalesced(_checked(COOTensor, x2))
    total = x1 + x2
    _, slots = _distinct(_joined([_places(x1), _places(x2)]), x1.shape)
    is_small = (total.values.abs() < _number(thresh, "thresh")).asnumpy()
    kept = Tensor(np.flatnonzero(~is_small | (np.bincount(slots.asnumpy()) == 1)))
    return COOTensor(total.indices[kept], total.values[kept], total.shape)


@op()
def coo_concat(sp_input: Sequence[COOTensor | tuple[Any, ...]], concat_dim: int = 0) -> COOTensor:
    parts = [COOTensor(*x) if isinstance(x, tuple) else _checked(COOTensor, x) for x in sp_input]
    axis, shapes = axis_of(concat_dim, 2), [x.shape for x in parts]
    if len(parts) < 2 or len({shape[1 - axis] for shape in shapes}) > 1:
        raise ShapeError(f"needs two or more shapes that differ only on axis {axis}, got {shapes}")
    places, sizes = [_places(x) for x in parts], list(shapes[0])
    for place, shape in zip(places[1:], shapes[1:], strict=True):
        place[axis] = place[axis] + sizes[axis]
        sizes[axis] += shape[axis]
    ordered, values = _sorted(_joined(places), F.concat([x.values for x in parts]))
    return _coo(ordered, values, tuple(sizes), parts[0].indices)


@public("MatMul")
def product(a: _Matrix, b: _Matrix | Tensor, flips_a: bool = False, flips_b: bool = False) -> Any:
    """Dense if b is. The flags transpose the operands."""
    if not isinstance(b, _Matrix | Tensor):
        raise DTypeError(f"needs a Tensor or a sparse one, got {type(b).__name__}")
    step_a, step_b = (-1 if flips else 1 for flips in (flips_a, flips_b))
    places, left, right = _places(a)[::step_a], a.shape[::step_a], b.shape[::step_b]
    if len(left) != 2 or len(right) not in (1, 2) or left[1] != right[0]:
        raise ShapeError(f"cannot multiply matrices of {left} and {right}")
    if isinstance(b, Tensor):
        matrix = b[:, None] if b.ndim == 1 else b.T if flips_b else b
        return times_dense(places, a.values, left, matrix).reshape(left[0], *right[1:])
    (rows, inner), (outer, columns) = places, _places(b)[::step_b]
    i, j = _pairs(inner.asnumpy(), outer.asnumpy())
    return _merged(a, [rows[i], columns[j]], a.values[i] * b.values[j], (left[0], right[1]))


def _pairs(a: np.ndarray, b: np.ndarray) -> tuple[Tensor, Tensor]:
    """Every i and j for which a[i] equals b[j]."""
    order = np.argsort(b, kind="stable")
    starts, stops = (np.searchsorted(b[order], a, side) for side in ("left", "right"))
    i = np.repeat(np.arange(a.size), counts := stops - starts)
    return Tensor(i), Tensor(order[np.arange(i.size) + (stops - counts.cumsum())[i]])


@op()
def csr_mm(
    a: CSRTensor,
    b: CSRTensor | Tensor,
    trans_a: bool = False,
    trans_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Any:
    if (trans_a and adjoint_a) or (trans_b and adjoint_b):
        raise ShapeError("takes either the transpose or the adjoint of an operand, not both")
    return product(_checked(CSRTensor, a), b, trans_a or adjoint_a, trans_b or adjoint_b)


@op()
def csr_mv(csr_tensor: CSRTensor, dense: Tensor) -> Any:
    if dense.shape != (wanted := (_checked(CSRTensor, csr_tensor).shape[1], 1)):
        raise ShapeError(f"needs a vector of shape {wanted}, got {dense._type}")
    return product(csr_tensor, dense)


@op()
def csr_reduce_sum(csr_tensor: CSRTensor, axis: int) -> Tensor:
    """It keeps the axis."""
    x = _checked(CSRTensor, csr_tensor)
    axis = axis_of(axis, x.ndim)
    places = [place * 0 if at == axis else place for at, place in enumerate(_places(x))]
    values = x.values if axis < 2 else x.values.sum(axis - 1, keepdims=True)
    return added_up(places, values, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


@op()
def csr_softmax(logits: CSRTensor, dtype: Type) -> CSRTensor:
    """Over the stored values of each row."""
    values = _checked(CSRTensor, logits).values.astype(dtype)
    if dtype_of(values) not in FLOATS:
        raise DTypeError(f"needs a float dtype, got {dtype}")
    values, rows, height = widened(values), _places(logits)[0], logits.shape[0]
    largest = F.unsorted_segment_max(F.stop_gradient(values), rows, height)
    powers = F.exp(values - taken(largest, 0, rows))
    totals = F.unsorted_segment_sum(powers, rows, height)
    return logits._with((powers / taken(totals, 0, rows)).astype(dtype))


@op(also=["make_sparse_tensor"])
def make_coo_tensor(indices: Tensor, values: Tensor, dense_shape: _Shape) -> COOTensor:
    return COOTensor(indices, values, dense_shape)


@op()
def make_csr_tensor(
    indptr: Tensor, indices: Tensor, values: Tensor, dense_shape: _Shape
) -> CSRTensor:
    return CSRTensor(indptr, indices, values, dense_shape)


def _export(name: str, kind: type[_Matrix], use: Callable[[Any, str], Any], word: str) -> None:
    def function(x: _Matrix) -> Any:
        return use(_checked(kind, x), word)

    function.__name__ = name
    op()(function)


def _on_values(x: _Matrix, function: str) -> _Matrix:
    """The places without a value stay zero, whatever the function makes of a zero."""
    return x._with(getattr(F, function)(x.values))


_ELEMENTWISE = """
    abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor inv isfinite isinf isnan log
    log1p neg relu relu6 round sigmoid sin sinh softsign sqrt square tan tanh
"""
_PARTS = {"indices": "indices", "values": "values", "dense_shape": "shape"}
for _prefix, _kind in (("coo", COOTensor), ("csr", CSRTensor)):
    for _word in _ELEMENTWISE.split():
        _export(f"{_prefix}_{_word}", _kind, _on_values, _word)
    for _word, _part in _PARTS.items():
        _export(f"{_prefix}_tensor_get_{_word}", _kind, getattr, _part)
_export("csr_tensor_get_indptr", CSRTensor, getattr, "indptr")
