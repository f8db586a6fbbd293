"""Ops that rearrange elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from sporec._tape import apply, public
from sporec._views import viewing
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, Sizes, axes_of, axis_of, integers
from sporec.ops._operands import convert, dtype_of, fitted, promoted, tensor
from sporec.ops._spellings import export, method, op, primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import Ints

_F = TypeVar("_F", bound=Callable[..., Tensor])


def view_op(name: str | None = None, *, reorders: bool, **spellings: Any) -> Callable[[_F], _F]:
    """`op`, for a function whose result shares the elements of its first argument."""

    def decorate(function: Any) -> Any:
        named = public(name or function.__name__)(function)
        return export(name, **spellings)(viewing(reorders)(named))

    return decorate


def _is_vector(value: Any) -> bool:
    return getattr(value, "ndim", None) == 1


def unpacked(sizes: tuple[Any, ...]) -> Any:
    """f(2, 3) and f((2, 3)) mean the same."""
    is_packed = len(sizes) == 1 and (isinstance(sizes[0], tuple | list) or _is_vector(sizes[0]))
    return sizes[0] if is_packed else sizes


@export("Shape")
def shape(input_x: Tensor | RowTensor) -> Ints:
    return (input_x if isinstance(input_x, RowTensor) else tensor(input_x)).shape


@view_op("Reshape", reorders=False)
def reshape(input: Tensor, shape: Sizes) -> Tensor:
    size, sizes = input.size, integers(shape, "shape")
    known = math.prod(n for n in sizes if n != -1)
    if sizes.count(-1) == 1 and known >= 0:
        sizes = tuple(size // (known or 1) if n == -1 else n for n in sizes)
    if min(sizes, default=0) < 0 or math.prod(sizes) != size:
        raise ShapeError(f"cannot reshape {input._type} to {list(integers(shape, 'shape'))}")
    return input if sizes == input.shape else apply(core.Reshape(sizes), input)


@method("reshape")
def _reshape(self: Tensor, *sizes: Any, shape: Sizes = ()) -> Tensor:
    return reshape(self, unpacked(sizes) if sizes else shape)


@view_op(reorders=False, method=True, also=["reshape_as"])
def view_as(input: Tensor, other: Tensor) -> Tensor:
    return reshape(input, other.shape)


@method("resize")
@public("Resize")
def _resize(self: Tensor, *new_shape: Any) -> Tensor:
    """A copy, cut short or filled up with zeros."""
    sizes = integers(unpacked(new_shape), "new_shape") or self.shape
    zeros = fitted(0, dtype_of(self), (max(math.prod(sizes) - self.size, 0),))
    return reshape(concat([ravel(self), zeros])[: math.prod(sizes)], sizes)


@view_op(reorders=False, method=True)
def ravel(input: Tensor) -> Tensor:
    return reshape(input, (input.size,))


@view_op(reorders=False)
def flatten(
    input: Tensor, order: Literal["C", "F"] = "C", *, start_dim: int = 1, end_dim: int = -1
) -> Tensor:
    if input.ndim <= 1 and start_dim in (-1, 0, 1) and end_dim in (-1, 0):
        return ravel(input)
    if order == "F":
        input = transpose(input, range(input.ndim)[::-1])
    start, end, sizes = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim), input.shape
    if start > end:
        raise ShapeError(f"needs start_dim before end_dim, got {start_dim} and {end_dim}")
    return reshape(input, (*sizes[:start], math.prod(sizes[start : end + 1]), *sizes[end + 1 :]))


@method("flatten")
def _flatten(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    names = ("order",) if args and isinstance(args[0], str) else ("start_dim", "end_dim")
    given = dict(zip(names[: len(args)], args, strict=True))
    return flatten(self, **{"start_dim": 0, **given, **kwargs})


@primitive("Flatten")
def _flatten_rows(input_x: Tensor) -> Tensor:
    return reshape(input_x, (*input_x.shape[:1], math.prod(input_x.shape[1:])))


@view_op(reorders=False, method=True)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis = axis_of(dim, input.ndim)
    return reshape(input, (*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))


@view_op("ExpandDims", reorders=False, method=True)
def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, input_x.ndim + 1)
    return reshape(input_x, (*input_x.shape[:axis], 1, *input_x.shape[axis:]))


@export(method=True)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return expand_dims(input, dim)


@view_op("Squeeze", reorders=False, method=True, attributes=["axis"])
def squeeze(input: Tensor, axis: Axes = None) -> Tensor:
    axes = axes_of(axis, input.ndim)
    return reshape(input, [n for a, n in enumerate(input.shape) if n != 1 or a not in axes])


@view_op("Transpose", reorders=True)
def transpose(input: Tensor, dims: Sequence[int]) -> Tensor:
    order = tuple(axis_of(axis, input.ndim) for axis in dims)
    return input if order == tuple(range(input.ndim)) else apply(core.Transpose(order), input)


@method("transpose")
def _transpose(self: Tensor, *axes: Any, **pair: int) -> Tensor:
    """Two ints name axes to swap, even for a matrix. Anything else is the new order."""
    if len(axes) == 2 or pair:
        return swapdims(self, *axes, **pair)
    return transpose(self, range(self.ndim)[::-1] if axes in ((), (None,)) else unpacked(axes))


@method("permute")
def _permute(self: Tensor, *axes: Any, dims: Sequence[int] = ()) -> Tensor:
    return transpose(self, (*unpacked(axes), *dims))


@export("ConjugateTranspose")
def permute(input: Tensor, axis: Sequence[int]) -> Tensor:
    return transpose(input, axis)


@view_op(reorders=True, method=True)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    order = list(range(input.ndim))
    a, b = axis_of(axis0, input.ndim), axis_of(axis1, input.ndim)
    order[a], order[b] = b, a
    return transpose(input, order)


@export(method=True)
def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return swapaxes(input, dim0, dim1)


@export(method=True)
def adjoint(x: Tensor) -> Tensor:
    return swapaxes(x, -2, -1)


for _name in ("T", "H"):
    setattr(Tensor, _name, property(_transpose))
    setattr(Tensor, f"m{_name}", property(adjoint))


@view_op(reorders=True, method=True, also=["moveaxis"])
def movedim(x: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    old = [axis_of(axis, x.ndim) for axis in integers(source, "source")]
    new = [axis_of(axis, x.ndim) for axis in integers(destination, "destination")]
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise ShapeError(f"needs as many distinct axes in {source} as in {destination}")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for place, axis in sorted(zip(new, old, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@view_op(reorders=True, method=True)
def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise ShapeError(f"needs at most 2 dimensions, got {input._type}")
    return transpose(input, range(input.ndim)[::-1])


@op("BroadcastTo", attributes=["shape"])
def broadcast_to(input: Tensor, shape: Sequence[int]) -> Tensor:
    sizes = list(integers(shape, "shape"))
    for axis in range(-min(input.ndim, len(sizes)), 0):
        if sizes[axis] == -1:
            sizes[axis] = input.shape[axis]
    return fitted(input, dtype_of(input), tuple(sizes))


@method("broadcast_to")
def _broadcast_to(self: Tensor, *sizes: Any, shape: Sequence[int] = ()) -> Tensor:
    return broadcast_to(self, unpacked(sizes) if sizes else shape)


@op(method=True)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return broadcast_to(input, other.shape)


@op("Tile")
def tile(input: Tensor, dims: Sequence[int]) -> Tensor:
    counts = integers(dims, "dims")
    rank = max(len(counts), input.ndim)
    counts, sizes = ((1,) * (rank - len(s)) + s for s in (counts, input.shape))
    pairs = list(zip(counts, sizes, strict=True))
    spaced = reshape(input, [n for size in sizes for n in (1, size)])
    repeated = fitted(spaced, dtype_of(input), tuple(n for both in pairs for n in both))
    return reshape(repeated, [count * size for count, size in pairs])


@method("tile")
def _tile(self: Tensor, *counts: Any, dims: Sequence[int] = (), reps: Sequence[int] = ()) -> Tensor:
    return tile(self, unpacked(counts) or dims or reps)


def several(tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, tuple | list):
        raise DTypeError(f"needs a tuple or list of Tensors, got {type(tensors).__name__}")
    if not tensors:
        raise ShapeError("needs at least one Tensor")
    return [tensor(x) for x in tensors]


@op("Concat", also=["cat"], attributes=["axis"])
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    dtype = promoted(*several(tensors))
    return apply(core.Concat(axis_of(axis, tensors[0].ndim)), *(convert(x, dtype) for x in tensors))


@op("Stack", also=["Pack"], attributes=["axis"])
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([expand_dims(x, axis) for x in several(tensors)], axis)
