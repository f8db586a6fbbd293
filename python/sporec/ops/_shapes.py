"""Ops that rearrange elements."""

import math
from collections.abc import Sequence

from sporec._tape import apply, public
from sporec._views import viewing
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, Sizes, axes_of, axis_of, choice, integers
from sporec.ops._operands import convert, dtype_of, fitted, promoted, tensor
from sporec.ops._spellings import export, op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import Ints


@export("Shape")
def shape(input_x: Tensor) -> Ints:
    return tensor(input_x).shape


@export("Reshape")
@viewing(reorders=False)
@public("Reshape")
def reshape(input: Tensor, shape: Sizes) -> Tensor:
    size, sizes = tensor(input).size, integers(shape, "shape")
    known = math.prod(n for n in sizes if n != -1)
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple(size // known if n == -1 else n for n in sizes)
    if min(sizes, default=0) < 0 or math.prod(sizes) != size:
        raise ShapeError(f"cannot reshape {input._type} to {list(integers(shape, 'shape'))}")
    return input if sizes == input.shape else apply(core.Reshape(sizes), input)


@export("Transpose", also=["permute"])
@viewing(reorders=True)
@public("Transpose")
def transpose(input: Tensor, input_perm: Sequence[int]) -> Tensor:
    rank = tensor(input).ndim
    order = tuple(axis_of(axis, rank) for axis in integers(input_perm, "input_perm"))
    return input if order == tuple(range(rank)) else apply(core.Transpose(order), input)


@export(method=True)
@viewing(reorders=True)
@public("SwapAxes")
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    order = list(range(tensor(input).ndim))
    a, b = axis_of(axis0, input.ndim), axis_of(axis1, input.ndim)
    order[a], order[b] = b, a
    return transpose(input, order)


@export()
@viewing(reorders=False)
@public("Flatten")
def flatten(input: Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    choice(order, "order", "CF")
    if tensor(input).ndim <= 1 and start_dim in (-1, 0, 1) and end_dim in (-1, 0):
        return reshape(input, (input.size,))
    if order == "F":
        input = transpose(input, tuple(reversed(range(input.ndim))))
    start, end, sizes = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim), input.shape
    if start > end:
        raise ShapeError(f"needs start_dim before end_dim, got {start_dim} and {end_dim}")
    return reshape(input, (*sizes[:start], math.prod(sizes[start : end + 1]), *sizes[end + 1 :]))


@export("ExpandDims", method=True)
@viewing(reorders=False)
@public("ExpandDims")
def expand_dims(input_x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, tensor(input_x).ndim + 1)
    return reshape(input_x, (*input_x.shape[:axis], 1, *input_x.shape[axis:]))


@export(method=True)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    return expand_dims(input, dim)


@export(method=True)
@viewing(reorders=False)
@public("Squeeze")
def squeeze(input: Tensor, axis: Axes = None) -> Tensor:
    axes = axes_of(axis, tensor(input).ndim)
    return reshape(input, [n for a, n in enumerate(input.shape) if n != 1 or a not in axes])


@op(method=True)
def broadcast_to(input: Tensor, shape: Sequence[int]) -> Tensor:
    sizes = list(integers(shape, "shape"))
    for axis in range(-min(tensor(input).ndim, len(sizes)), 0):
        if sizes[axis] == -1:
            sizes[axis] = input.shape[axis]
    return fitted(input, dtype_of(input), tuple(sizes))


@op("Tile", method=True)
def tile(input: Tensor, dims: Sequence[int]) -> Tensor:
    counts = integers(dims, "dims")
    rank = max(len(counts), tensor(input).ndim)
    counts, sizes = ((1,) * (rank - len(s)) + s for s in (counts, input.shape))
    pairs = list(zip(counts, sizes, strict=True))
    spaced = reshape(input, [n for size in sizes for n in (1, size)])
    repeated = fitted(spaced, dtype_of(input), tuple(n for both in pairs for n in both))
    return reshape(repeated, [count * size for count, size in pairs])


def _several(tensors: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(tensors, tuple | list) or not tensors:
        raise DTypeError("needs a tuple or list of at least one Tensor")
    return [tensor(x) for x in tensors]


@op(also=["cat"])
def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    dtype = promoted(*_several(tensors))
    return apply(core.Concat(axis_of(axis, tensors[0].ndim)), *(convert(x, dtype) for x in tensors))


@op()
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([expand_dims(x, axis) for x in _several(tensors)], axis)
