"""Ops that read at positions that are data."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

from sporec._tape import apply, known, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of, integer
from sporec.ops._arithmetic import clamp, remainder
from sporec.ops._operands import Operand, common_shape, fitted, promoted, shape_of, tensor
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
from sporec.ops._shapes import ravel, reshape, stack
from sporec.ops._spellings import method, op
from sporec_dialects import ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64, Ints

_Mode = Literal["clip", "wrap", "raise"]


@op("Gather", also=["GatherV2"], attributes=["batch_dims"])
def gather(input_params: Tensor, input_indices: Tensor, axis: int, batch_dims: int = 0) -> Tensor:
    x, indices = input_params, input_indices
    axis, batch = axis_of(axis, x.ndim), integer(batch_dims, "batch_dims")
    batch += indices.ndim if batch < 0 else 0
    if not 0 <= batch <= axis or x.shape[:batch] != indices.shape[:batch]:
        raise ShapeError(
            f"needs 'batch_dims' to count axes before axis {axis} that {x._type} and "
            f"{indices._type} share, got {batch_dims}"
        )
    return taken(x, axis, in_range(indices, x.shape[axis]), batch)


def is_by_dim(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a method's call is spelled (dim, index, ...) rather than (indices, ...)."""
    return "dim" in kwargs or (bool(args) and isinstance(args[0], Integral))


@method("gather")
def _gather(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return (gather_elements if is_by_dim(args, kwargs) else gather)(self, *args, **kwargs)


@op(method=True)
def index_select(input: Tensor, axis: int, index: Tensor) -> Tensor:
    if index.ndim != 1:
        raise ShapeError(f"needs an index of one dimension, got {index._type}")
    return gather(input, index, axis)


@op()
def take(input: Tensor, index: Tensor) -> Tensor:
    return gather(ravel(input), index, 0)


def _bounded(indices: Tensor, size: int, mode: _Mode, lowest: int) -> Tensor:
    if mode == "raise" or not size:
        return in_range(indices, size)
    indices = integer_indices(indices)
    return remainder(clamp(indices, lowest, size - 1) if mode == "clip" else indices, size)


@method("take")
@public("Take")
def _take(self: Tensor, indices: Tensor, axis: int | None = None, mode: _Mode = "clip") -> Tensor:
    """Unlike in numpy, "clip" still counts a negative index from the end."""
    x = ravel(self) if axis is None else self
    axis = axis_of(axis or 0, x.ndim)
    return taken(x, axis, _bounded(indices, x.shape[axis], mode, -x.shape[axis]))


@method("choose")
@public("Choose")
def _choose(self: Tensor, choices: Sequence[Operand] | Tensor, mode: _Mode = "clip") -> Tensor:
    """Each element names the choice that gives the element in its place."""
    options = list(choices)
    shape, dtype = common_shape(self.shape, *map(shape_of, options)), promoted(*options)
    table = stack([fitted(option, dtype, shape) for option in options], -1)
    positions = fitted(_bounded(self, len(options), mode, 0), I64, shape)
    return taken(table, len(shape), positions, len(shape))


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
    rows = rows_of(input_x.shape, indices)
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


@op("GatherD", method=True, classic=["gather_d"])
def gather_elements(input: Tensor, dim: int, index: Tensor) -> Tensor:
    if input.ndim == index.ndim == 0:
        return reshape(gather_elements(ravel(input), dim, ravel(index)), ())
    axis, last = axis_of(dim, input.ndim), input.ndim - 1
    lines = window(input, reached(input, axis, index))
    operands = (moved(x, axis, last) for x in (lines, in_range(index, input.shape[axis])))
    return moved(apply(core.Gather(last), *operands), last, axis)
