"""Reshaping, reordering, joining and splitting."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, promote
from sporec.numpy._exports import ArrayLike, enter, export
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, Sizes, axes_of, axis_of, integers, is_several, positive
from sporec.ops._operands import common_shape, tensor
from sporec.ops._shapes import several
from sporec_dialects import ShapeError

_Tensors = Sequence[Tensor] | Tensor


@export()
def reshape(x: Tensor, new_shape: Sizes) -> Tensor:
    return F.reshape(x, integers(new_shape, "new_shape"))


@export()
def ravel(x: Tensor) -> Tensor:
    return F.ravel(x)


@export()
def squeeze(a: Tensor, axis: Axes = None) -> Tensor:
    return F.squeeze(a, axis)


@export()
def expand_dims(a: Tensor, axis: Sizes) -> Tensor:
    axes = integers(axis, "axis")
    for place in axes_of(axes, a.ndim + len(axes)):
        a = F.expand_dims(a, place)
    return a


@export()
def transpose(a: Tensor, axes: Axes = None) -> Tensor:
    return F.transpose(a, tuple(range(a.ndim))[::-1] if axes is None else integers(axes, "axes"))


@export()
def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    return F.swapaxes(x, axis1, axis2)


@export()
def moveaxis(a: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    return F.moveaxis(a, source, destination)


@export()
def rollaxis(x: Tensor, axis: int, start: int = 0) -> Tensor:
    """Moves the axis to just before the one that is now at `start`."""
    axis, start = axis_of(axis, x.ndim), start if start == x.ndim else axis_of(start, x.ndim)
    return F.moveaxis(x, axis, start - (axis < start))


@export()
def flip(m: Tensor, axis: Axes = None) -> Tensor:
    return F.flip(m, axes_of(axis, m.ndim))


@export()
def fliplr(m: Tensor) -> Tensor:
    return flip(m, 1)


@export()
def flipud(m: Tensor) -> Tensor:
    return flip(m, 0)


@export()
def rot90(a: Tensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    return F.rot90(a, k, axes)


@export()
def roll(a: Tensor, shift: Sizes, axis: Axes = None) -> Tensor:
    """One shift serves every axis, and one axis every shift."""
    shifts = integers(shift, "shift")
    if axis is None:
        return F.roll(a, sum(shifts))
    axes = integers(axis, "axis")
    (count,) = common_shape((len(shifts),), (len(axes),))
    return F.roll(a, (shifts * count)[:count], (axes * count)[:count])


@export()
def tile(a: Tensor, reps: Sizes) -> Tensor:
    return F.tile(a, integers(reps, "reps"))


@export()
def repeat(a: Tensor, repeats: Sizes, axis: int | None = None) -> Tensor:
    return F.repeat_interleave(a, repeats, axis)


@export()
def broadcast_to(array: Tensor, shape: Sizes) -> Tensor:
    return F.broadcast_to(array, integers(shape, "shape"))


@export()
def broadcast_arrays(*args: Tensor) -> list[Tensor]:
    shape = common_shape(*(tensor(x).shape for x in args))
    return [Tensor(F.broadcast_to(x, shape)) for x in args]


def _parts(arrays: _Tensors) -> list[Tensor]:
    """A tensor stands for its rows."""
    return promote(*several(F.unstack(arrays) if isinstance(arrays, Tensor) else arrays))


@export()
def concatenate(arrays: _Tensors, axis: int | None = 0) -> Tensor:
    parts = _parts(arrays)
    return F.concat([F.ravel(x) for x in parts]) if axis is None else F.concat(parts, axis)


@export()
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate((arr, values), axis)


@export()
def stack(arrays: _Tensors, axis: int = 0) -> Tensor:
    return F.stack(_parts(arrays), axis)


def _enter_stack(join: Callable[..., Tensor]) -> None:
    def stacked(tup: _Tensors) -> Tensor:
        return join(_parts(tup))

    enter(join.__name__, stacked)


def _enter_at_least(raised: Callable[..., Any]) -> None:
    def at_least(*arys: Tensor) -> Any:
        return raised(tensor(arys[0])) if len(arys) == 1 else list(raised(arys))

    enter(raised.__name__, at_least)


@export()
def array_split(x: Tensor, indices_or_sections: Sizes, axis: int = 0) -> list[Tensor]:
    return list(F.tensor_split(x, indices_or_sections, axis))


@export()
def split(x: Tensor, indices_or_sections: Sizes, axis: int = 0) -> list[Tensor]:
    length, cuts = x.shape[axis_of(axis, x.ndim)], indices_or_sections
    if not is_several(cuts) and length % positive(cuts, "indices_or_sections"):
        raise ShapeError(f"cannot split axis {axis} of {x._type} into {cuts} equal parts")
    return array_split(x, cuts, axis)


def _enter_split(name: str, axis: int) -> None:
    def split_along(x: Tensor, indices_or_sections: Sizes) -> list[Tensor]:
        return split(x, indices_or_sections, axis)

    enter(name, split_along)


for _join in (F.vstack, F.hstack, F.dstack, F.column_stack):
    _enter_stack(_join)
for _raised in (F.atleast_1d, F.atleast_2d, F.atleast_3d):
    _enter_at_least(_raised)
for _axis, _name in enumerate(["vsplit", "hsplit", "dsplit"]):
    _enter_split(_name, _axis)


@export()
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """The function may be any Python, so it is called for each line and not mapped."""
    axis = axis_of(axis, arr.ndim)
    lines = F.moveaxis(arr, axis, -1)
    results = as_tensor([func1d(x, *args, **kwargs) for x in lines.reshape(-1, arr.shape[axis])])
    own = range(1 - results.ndim, 0)
    results = results.reshape(lines.shape[:-1] + results.shape[1:])
    return F.moveaxis(results, tuple(own), tuple(range(axis, axis + len(own))))


@export()
def apply_over_axes(func: Callable[[Tensor, int], Tensor], a: ArrayLike, axes: Sizes) -> Tensor:
    for axis in integers(axes, "axes"):
        result = func(a, axis_of(axis, a.ndim))
        if a.ndim - result.ndim not in (0, 1):
            raise ShapeError(f"needs a function that drops at most one axis, got {result._type}")
        a = result if result.ndim == a.ndim else F.expand_dims(result, axis)
    return a
