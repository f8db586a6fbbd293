"""Rules for the operators that work out a subscript from sizes that were unknown at the export.

Each has the kinds of the subscript's items as an attribute. The sizes are known here, so they
give Python values and constant indices.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec.common.tensor import Tensor

_NONE, _ELLIPSIS, _SLICE, _TENSOR = 7, 9, 15, 17  # by MindSpore's `TypeId`; 0 is padding


def _items(kinds: Sequence[int], rank: int) -> list[int]:
    """For each axis, the position of its item. Those that an ellipsis stands for come last."""
    items = list(range(sum(kind not in (0, _ELLIPSIS) for kind in kinds)))
    if _ELLIPSIS in kinds:
        at = kinds.index(_ELLIPSIS)
        items[at:at] = range(len(items), rank)
    return items


def _kinds(kinds: Sequence[int], rank: int) -> list[int]:
    """For each axis, the kind of its item. An integer counts as a tensor."""
    own = [kind for kind in kinds if kind not in (0, _ELLIPSIS)]
    return [own[at] if at < len(own) else _SLICE for at in _items(kinds, rank)]


def _axis(
    x: Tensor, tuple_index_types: Sequence[int], tuple_index_axis: int, expand_dims_mask: int
) -> int:
    """The axis of an item. The mask has the items that add an axis, and so take none."""
    kinds, at = tuple_index_types, tuple_index_axis
    axis = at - (expand_dims_mask % (1 << at)).bit_count()
    if _ELLIPSIS in kinds[:at]:
        axis += x.ndim + expand_dims_mask.bit_count() - sum(map(bool, kinds))
    return axis


def _new_axis(
    x: Tensor, *, tuple_index_types: Sequence[int], tuple_index_axis: int, expand_dims_cnt: int
) -> int:
    """Where a None adds one, with that many still to be added."""
    is_after = _ELLIPSIS in tuple_index_types[:tuple_index_axis]
    return _axis(x, tuple_index_types, tuple_index_axis, 0) + expand_dims_cnt * is_after


def _squeezed_shape(x: Tensor, *, tuple_index_types: Sequence[int]) -> tuple[int, ...]:
    kinds = _kinds(tuple_index_types, x.ndim)
    return tuple(n for n, kind in zip(x.shape, kinds, strict=True) if kind != _TENSOR)


def _slice_indices(
    x: Tensor,
    start: Any,
    stop: Any,
    step: Any,
    *,
    init_by_none: Sequence[int],
    tuple_index_types: Sequence[int],
    tuple_index_axis: int,
    expand_dims_mask: int,
) -> tuple[Any, ...]:
    """The indices, the shape that they select, the bounds, and whether it is empty."""
    axis = _axis(x, tuple_index_types, tuple_index_axis, expand_dims_mask)
    given = zip((start, stop, step), init_by_none, strict=True)
    picked = range(x.shape[axis])[slice(*(None if is_none else int(n) for n, is_none in given))]
    bounds = (picked.start, picked.stop, picked.step) if picked else (0, 0, 1)
    indices = Tensor(np.array(picked, np.int64).reshape(-1, 1))
    return indices, (len(picked), *x.shape[1:]), *bounds, int(not picked)


def _item_indices(
    x: Tensor,
    item: Any,
    *,
    origin_index_type: str,
    tuple_index_types: Sequence[int],
    tuple_index_axis: int,
    expand_dims_mask: int = 0,
) -> Tensor:
    if origin_index_type == "none_index":
        return Tensor([0])
    if origin_index_type == "ellipsis_index":
        before = tuple_index_types[: tuple_index_types.index(_ELLIPSIS)]
        return Tensor(np.arange(x.shape[len(before) - before.count(_NONE) + tuple_index_axis]))
    if origin_index_type == "bool_sequence_index":
        return Tensor(np.flatnonzero(item))
    axis = _axis(x, tuple_index_types, tuple_index_axis, expand_dims_mask)
    return Tensor(np.arange(x.shape[axis])[np.array(item, np.int64)])


def _bounds(
    x: Tensor,
    *given: Sequence[int],
    tuple_index_types: Sequence[int],
    begin_mask: int,
    end_mask: int,
) -> tuple[Any, ...]:
    """The starts, stops and steps for all axes. A mask has the items that lack that bound."""
    rows, ellipsis = list[Any](), tuple_index_types.index(_ELLIPSIS)
    items, kinds = _items(tuple_index_types, x.ndim), _kinds(tuple_index_types, x.ndim)
    for size, at, kind in zip(x.shape, items, kinds, strict=True):
        if at >= len(given[0]):
            rows.append((0, size, 1))
            continue
        (start, stop, step), bit = (bounds[at] for bounds in given), 1 << at + (at >= ellipsis)
        first, last = (0, size) if step > 0 else (-1, -size - 1)
        is_open = end_mask & bit or (kind, start) == (_TENSOR, -1)
        rows.append((first if begin_mask & bit else start, last if is_open else stop, step))
    return tuple(zip(*rows, strict=True))


def _layout(
    x: Tensor,
    position: int,
    *indices: Any,
    tuple_index_types: Sequence[int],
    expand_dims_cnt: int,
    tuple_index_info_type: str = "",
) -> tuple[Any, ...]:
    """Where the tensors' axes go, and the shapes that let all the indices broadcast together."""
    kinds = [kind for kind in tuple_index_types if kind not in (0, _ELLIPSIS)]
    items = _items(tuple_index_types, x.ndim + expand_dims_cnt)
    tensors = [at for at, kind in enumerate(kinds) if kind == _TENSOR]
    common = np.broadcast_shapes(*(indices[at].shape for at in tensors))
    if tuple_index_info_type == "setitem_by_tuple_with_tensor" and len(common) < 2:
        common = (1, *common)
    if not tuple_index_info_type.startswith("setitem"):
        axes = [*map(items.index, tensors)]
        position = axes[0] if axes and axes[-1] - axes[0] < len(axes) else 0
    if tuple_index_info_type == "pre_setitem_by_tuple":
        return position, common
    slices = [at for at in items if at not in tensors]

    def shape(middle: Sequence[int], *kept: int) -> tuple[int, ...]:
        sizes = [len(indices[at]) if at in kept else 1 for at in slices]
        return *sizes[:position], *middle, *sizes[position:]

    own = [shape([1] * len(common), at) for at in sorted(slices)]
    return position, common, shape(common), shape(common, *slices), *own


def _without_new_axes(
    x: Tensor,
    value: Tensor,
    is_empty: int,
    common: Sequence[int],
    position: int,
    *,
    tuple_index_types: Sequence[int],
    expand_dims_cnt: int,
    has_true: bool,
    has_sequence: bool,
    empty_indices_out: bool,
) -> tuple[Any, ...]:
    """For an assignment: whether it sets nothing (0), all (1) or some (-1), the value's shape
    without the axes that None and True add, and where the tensors' axes then go."""
    if is_empty:
        return 0, (), position
    kinds = _kinds(tuple_index_types, rank := x.ndim + expand_dims_cnt)
    is_real = [kind == _SLICE for kind in kinds if kind in (_SLICE, _NONE)]
    if position >= 0:
        position = min(position, len(is_real))
        is_real[position:position] = [False] if has_true > has_sequence else [True] * len(common)
    is_real += [True] * (rank - len(kinds))
    if value.ndim > len(is_real):
        raise ValueError(f"cannot assign a value of {value.ndim} axes to {len(is_real)}")
    sizes = zip(value.shape, is_real[len(is_real) - value.ndim :], strict=True)
    position = sum(is_real[: max(position, 0)])
    return 1 if empty_indices_out else -1, tuple(n for n, kept in sizes if kept), position


RULES: dict[str, Callable[..., Any]] = {
    "NormalizeDimIndex": _new_axis,
    "GetSqueezeSliceShape": _squeezed_shape,
    "SliceToIndices": _slice_indices,
    "NormalizeTupleIndex": _item_indices,
    "EllipsisToSlice": _bounds,
    "GetTupleIndexInfo": _layout,
    "RemoveExpandedDims": _without_new_axes,
}
