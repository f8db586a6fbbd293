"""Lookups whose gradients are rows, and those rows as the dense tensors that they stand for.

The dense forms say what is meant. `--ms-reduce-sparse-grad` then keeps them from being built.
"""

from sporec._state import state
from sporec._tape import apply, full, public
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of
from sporec.ops._gathers import gather
from sporec.ops._operands import convert, dtype_of, promoted, spread, widened
from sporec.ops._regions import in_range, integer_indices, taken
from sporec.ops._spellings import export, primitive
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL


def _looked_up(table: Tensor, indices: Tensor) -> Tensor:
    type(state).has_looked_up = True
    rows = apply(core.Gather(), table, indices)
    return apply(core.WatchRows(), rows) if state.scope else rows


@primitive("SparseGatherV2")
def _sparse_gather(
    input_params: Tensor, input_indices: Tensor, axis: int, *, batch_dims: int = 0
) -> Tensor:
    """A gather whose gradient, along the first axis, is a RowTensor."""
    if axis_of(axis, input_params.ndim) or batch_dims:
        return gather(input_params, input_indices, axis, batch_dims)
    return _looked_up(input_params, in_range(input_indices, len(input_params)))


@primitive("EmbeddingLookup")
def _embedding_lookup(input_params: Tensor, input_indices: Tensor, offset: int) -> Tensor:
    """The table holds the rows from `offset` on. Any other row is zeros."""
    if input_params.ndim not in (1, 2):
        raise ShapeError(f"needs a table of 1 or 2 dimensions, got {input_params._type}")
    return _looked_up(input_params, integer_indices(input_indices) - offset)


@public("RowTensor", takes_rows=True)
def as_table(rows: RowTensor) -> Tensor:
    values = widened(rows.values)
    zeros = full(0, dtype_of(values), rows.dense_shape)
    total = apply(core.Scatter("sum"), zeros, integer_indices(rows.indices), values)
    return convert(total, dtype_of(rows.values))


def touched(rows: RowTensor) -> Tensor:
    """Which elements of the dense tensor lie in a listed row."""
    nowhere, flags = full(False, BOOL, rows.shape[:1]), full(True, BOOL, rows.indices.shape)
    listed = apply(core.Scatter("set"), nowhere, integer_indices(rows.indices), flags)
    return spread(listed, [0], rows.shape)


def listed_in(table: Tensor, rows: RowTensor) -> Tensor:
    """The table's row for each of the listed ones."""
    return taken(table, 0, integer_indices(rows.indices))


@public("Add")
def joined(first: Tensor, second: Tensor) -> Tensor:
    dtype = promoted(first, second)
    return apply(core.Concat(0), convert(first, dtype), convert(second, dtype))


@export(also=["make_row_tensor_inner", "make_indexed_slices"])
def make_row_tensor(indices: Tensor, values: Tensor, dense_shape: tuple[int, ...]) -> RowTensor:
    return RowTensor(indices, values, dense_shape)


@export(also=["indexed_slices_get_indices"])
def row_tensor_get_indices(x: RowTensor) -> Tensor:
    return x.indices


@export(also=["indexed_slices_get_values"])
def row_tensor_get_values(x: RowTensor) -> Tensor:
    return x.values


@export(also=["indexed_slices_get_dense_shape"])
def row_tensor_get_dense_shape(x: RowTensor) -> tuple[int, ...]:
    return x.dense_shape


@export()
def row_tensor_add(x: RowTensor, y: Tensor) -> Tensor:
    return x.to_dense() + y
