"""`_inner_ops`: the primitives for dynamic shapes, and others that MindSpore keeps to itself."""

from collections.abc import Sequence

from sporec.common.dtype import int64
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import Axes, Sizes, integers
from sporec.ops._clipping import clip_along
from sporec.ops._operands import check_alike, common_shape
from sporec.ops._private.namespace import Namespace
from sporec.ops._regions import merged
from sporec_dialects import ShapeError

_names = Namespace(globals())
_primitive = _names.primitive
for _name in ("Cast", "Cummin", "ExtractImagePatches", "Roll"):
    _names.enter(_name, getattr(P, _name))
_primitive("SiLU")(F.silu)
_primitive("SequenceMask")(F.sequence_mask)


@_primitive("ConvertToDynamic")
def _convert_to_dynamic(input: Tensor, *, is_dynamic_rank: bool = False) -> Tensor:
    """Each shape is compiled on its own, so hiding a shape or a rank changes nothing."""
    return input


_primitive("GpuConvertToDynamicShape")(F.identity)


@_primitive("DynamicBroadcastTo")
def _broadcast_to(x: Tensor, shape: Sizes | Tensor) -> Tensor:
    return F.broadcast_to(x, integers(shape, "shape"))


@_primitive("DynamicBroadcastGradientArgs")
def _broadcast_axes(s0: Sizes | Tensor, s1: Sizes | Tensor) -> tuple[Tensor, ...]:
    """For each of two shapes, the axes of their common one that its gradient is summed over."""
    shapes = integers(s0, "s0"), integers(s1, "s1")
    rank = len(common_shape(*shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    axes = ([axis for axis, size in enumerate(shape) if size == 1] for shape in padded)
    return tuple(Tensor(found if shapes[0] != shapes[1] else [], int64) for found in axes)


@_primitive("DynamicStitch")
def _stitch(indices: Sequence[Tensor], data: Sequence[Tensor]) -> Tensor:
    """Row `indices[i][j]` of the result is `data[i][j]`. The last one given wins."""
    if len(indices) != len(data):
        raise ShapeError(f"needs data for each of {len(indices)} indices, got {len(data)}")
    places = F.concat([F.reshape(index, (-1, 1)) for index in indices])
    rows = F.concat([merged(x, 0, index.ndim) for index, x in zip(indices, data, strict=True)])
    empty = F.zeros((int(places.max()) + 1, *rows.shape[1:]), rows.dtype)
    return F.tensor_scatter_update(empty, places, rows)


@_primitive("TensorCopySlices")
def _copy_slices(x: Tensor, value: Tensor, begin: Sizes, end: Sizes, strides: Sizes) -> Tensor:
    copy, bounds = Tensor(x), (integers(v, "bounds") for v in (begin, end, strides))
    copy[tuple(slice(*three) for three in zip(*bounds, strict=True))] = value
    return copy


@_primitive("ClipByNorm")
def _clip_by_norm(x: Tensor, clip_norm: Tensor, *, axis: Axes = None) -> Tensor:
    return clip_along(x, clip_norm, axis)


@_primitive("SameTypeShape")
def _same_type_shape(x: Tensor, y: Tensor) -> Tensor:
    check_alike(x, y)
    return x
