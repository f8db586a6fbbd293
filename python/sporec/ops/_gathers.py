"""Ops that read at positions that are data."""

from sporec._tape import apply, known, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of, choice, integer
from sporec.ops._arithmetic import clamp, remainder
from sporec.ops._operands import fitted, tensor
from sporec.ops._regions import (
    along,
    flat_index,
    in_range,
    integer_indices,
    merged,
    moved,
    taken,
    whole,
    window,
)
from sporec.ops._shapes import reshape
from sporec.ops._spellings import export, op
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64, Ints


@op()
def gather(input_params: Tensor, input_indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    x, indices = tensor(input_params), tensor(input_indices)
    axis, batch = axis_of(axis, x.ndim), integer(batch_dims, "batch_dims")
    batch += indices.ndim if batch < 0 else 0
    if not 0 <= batch <= axis or x.shape[:batch] != indices.shape[:batch]:
        raise ShapeError(
            f"needs 'batch_dims' to count axes before axis {axis} that {x._type} and "
            f"{indices._type} share, got {batch_dims}"
        )
    return taken(x, axis, in_range(indices, x.shape[axis]), batch)


@op()
def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    if tensor(index).ndim != 1:
        raise ShapeError(f"needs an index of one dimension, got {index._type}")
    return gather(input, index, axis)


@op()
def take(input: Tensor, index: Tensor) -> Tensor:
    return gather(merged(input, 0, tensor(input).ndim), index, 0)


@public("Take")
def take_along(x: Tensor, indices: Tensor, axis: int | None = None, mode: str = "clip") -> Tensor:
    """`Tensor.take`. Unlike in numpy, "clip" still counts a negative index from the end."""
    choice(mode, "mode", ("clip", "wrap", "raise"))
    if axis is None:
        x, axis = merged(x, 0, x.ndim), 0
    axis = axis_of(axis, x.ndim)
    if mode == "raise" or not (size := x.shape[axis]):
        return gather(x, indices, axis)
    indices = integer_indices(indices)
    if mode == "clip":
        indices = clamp(indices, -size, size - 1)
    return taken(x, axis, remainder(indices, size))


def rows_of(shape: Ints, indices: Tensor) -> Tensor:
    """Coordinates along the last axis of `indices`, as positions in the merged leading axes."""
    if not tensor(indices).ndim or indices.shape[-1] > len(shape):
        raise ShapeError(
            f"needs indices whose last axis has at most {len(shape)} coordinates, "
            f"got {indices._type}"
        )
    *outer, depth = indices.shape
    if (values := known(indices)) is not None:
        columns = [Tensor(values[..., at]) for at in range(depth)]
    else:
        columns = [along(indices, len(outer), range(at, at + 1)) for at in range(depth)]
    checked = [reshape(in_range(c, n), outer) for c, n in zip(columns, shape, strict=False)]
    return fitted(flat_index(checked, shape[:depth]), I64, tuple(outer))


@op("GatherNd", method=True)
def gather_nd(input_x: Tensor, indices: Tensor) -> Tensor:
    rows = rows_of(tensor(input_x).shape, indices)
    return taken(merged(input_x, 0, indices.shape[-1]), 0, rows)


def reached(x: Tensor, axis: int, index: Tensor) -> list[range]:
    """The window of x whose lines along `axis` have a line of `index`."""
    sizes = (*tensor(index).shape[:axis], x.shape[axis], *index.shape[axis + 1 :])
    if index.ndim != x.ndim or any(n > size for n, size in zip(sizes, x.shape, strict=True)):
        raise ShapeError(
            f"needs an index of the rank of {x._type}, and no larger except on axis {axis}, "
            f"got {index._type}"
        )
    return whole(sizes)


@op(method=True)
def gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    axis, last = axis_of(dim, tensor(input).ndim), input.ndim - 1
    lines = window(input, reached(input, axis, index))
    operands = (moved(x, axis, last) for x in (lines, in_range(index, input.shape[axis])))
    return moved(apply(core.Gather(last), *operands), last, axis)


@export("GatherD")
def gather_d(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return gather_elements(x, dim, index)
