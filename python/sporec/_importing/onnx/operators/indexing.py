"""Operators that read or write at positions that are data."""

from collections.abc import Callable

from sporec._importing.onnx.constants import literal_of
from sporec._importing.onnx.rules import Fixed, Int, choice, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._gathers import rows_of
from sporec.ops._operands import convert, dtype_of, spread, widened
from sporec.ops._regions import along, merged, taken
from sporec.ops._scatters import at_coordinates, at_elements
from sporec_dialects import ops as core
from sporec_dialects.tensors import FLOATS, I64

_KINDS = {"none": "set", "add": "sum", "mul": "prod", "max": "max", "min": "min", "mean": "sum"}


@rule("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """One constant index is a slice, which fuses with its neighbours."""
    axis, at = axis_of(axis, x.ndim), literal_of(indices)
    if at is None or at.size != 1 or not -x.shape[axis] <= at.item() < x.shape[axis]:
        return F.gather(x, indices, axis)
    start = at.item() % x.shape[axis]
    shape = x.shape[:axis] + at.shape + x.shape[axis + 1 :]
    return F.reshape(along(x, axis, range(start, start + 1)), shape)


@rule("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return F.gather_elements(x, axis, indices)


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    rows = rows_of(x.shape[batch_dims:], indices)
    return taken(merged(x, batch_dims, indices.shape[-1]), batch_dims, rows, batch_dims)


def _scattered(
    scatter: Callable[[str, Tensor, Tensor], Tensor], x: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    choice(reduction, "reduction", _KINDS)
    if reduction != "mean":
        return scatter(_KINDS[reduction], x, updates)
    is_float = dtype_of(x) in FLOATS
    wide = [widened(each) if is_float else convert(each, I64) for each in (x, updates)]
    total, count = scatter("sum", *wide), scatter("sum", *map(F.ones_like, wide))
    return convert(total / count if is_float else total // count, dtype_of(x))


@rule("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(
        lambda kind, x, y: at_elements(kind, x, indices, y, axis), x, updates, reduction
    )


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(lambda kind, x, y: at_coordinates(kind, x, indices, y), x, updates, reduction)


@rule("TensorScatter")
def _tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    choice(mode, "mode", ("linear", "circular"))
    places = apply(core.Iota(axis := axis_of(axis, cache.ndim), update.shape, I64))
    if starts is not None:
        places = places + spread(starts, (0,), update.shape)
    places = places % cache.shape[axis] if mode == "circular" else places
    return at_elements("set", cache, places, update, axis)


@rule("OneHot")
def _one_hot(indices: Tensor, depth: Int, values: Fixed, *, axis: int = -1) -> Tensor:
    at = F.expand_dims(convert(indices, I64), axis := axis_of(axis, indices.ndim + 1))
    places = apply(core.Iota(axis, (*at.shape[:axis], depth, *at.shape[axis + 1 :]), I64))
    return F.where(places == F.where(at < 0, at + depth, at), values[1], values[0])


@rule("ReverseSequence")
def _reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    return F.reverse_sequence(x, lengths, time_axis, batch_axis)
