"""Ops that cut a tensor into consecutive pieces along an axis."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from sporec._state import state
from sporec._tape import public
from sporec._views import linked
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integers, is_several, positive
from sporec.ops._indexing import getitem, keeps_order
from sporec.ops._primitive import Primitive
from sporec.ops._regions import along
from sporec.ops._shapes import squeeze
from sporec.ops._spellings import export, method, op, primitive
from sporec_dialects import ShapeError

_Pieces = tuple[Tensor, ...]


def _as_views(pieces: _Pieces, x: Tensor, axis: int) -> _Pieces:
    """For the user, the consecutive pieces of x along an axis share its elements."""
    if state.site:
        return pieces
    axis, start, views = axis_of(axis, x.ndim), 0, []
    for piece in pieces:
        has_axis = piece.ndim == x.ndim
        stop = start + (piece.shape[axis] if has_axis else 1)
        key = (*[slice(None)] * axis, slice(start, stop) if has_axis else start)
        select, is_one_run = partial(getitem, key=key), partial(keeps_order, x.shape, key)
        views.append(linked(Tensor(x) if piece is x else piece, x, select, is_one_run))
        start = stop
    return tuple(views)


def _length(x: Tensor, axis: int) -> int:
    return x.shape[axis_of(axis, x.ndim)]


@public("Split")
def _pieces(x: Tensor, sections: Sizes, axis: int) -> _Pieces:
    size = _length(x, axis)
    if isinstance(sections, tuple | list):
        lengths = integers(sections, "split_size_or_sections")
        if sum(lengths) != size or min(lengths, default=0) < 0:
            raise ShapeError(f"needs sections that add up to {size}, got {list(lengths)}")
        cuts = [0, *itertools.accumulate(lengths)]
    else:
        cuts = [*range(0, size or 1, positive(sections, "split_size_or_sections")), size]
    return tuple(along(x, axis % x.ndim, range(*ends)) for ends in itertools.pairwise(cuts))


@export()
def split(tensor: Tensor, split_size_or_sections: Sizes, axis: int = 0) -> _Pieces:
    return _as_views(_pieces(tensor, split_size_or_sections, axis), tensor, axis)


@method("split")
def _split(self: Tensor, *args: Any, **kwargs: Any) -> _Pieces:
    names = {"split_size": "split_size_or_sections", "dim": "axis"}
    return split(self, *args, **{names.get(name, name): value for name, value in kwargs.items()})


@public("Chunk")
def _chunks(x: Tensor, chunks: int, axis: int) -> _Pieces:
    return _pieces(x, -(-_length(x, axis) // positive(chunks, "chunks")) or 1, axis)


@export(method=True)
def chunk(input: Tensor, chunks: int, axis: int = 0) -> _Pieces:
    """At most `chunks` pieces, of one size but for the last."""
    return _as_views(_chunks(input, chunks, axis), input, axis)


@public("Unstack")
def _layers(x: Tensor, axis: int, count: int | None = None) -> _Pieces:
    if count not in (None, size := _length(x, axis)):
        raise ShapeError(f"needs a size of {count} on axis {axis}, got {x._type}")
    return tuple(squeeze(piece, axis) for piece in _pieces(x, [1] * size, axis))


@export("Unstack", also=["Unpack"], attributes=["axis", "num"])
def unstack(input_x: Tensor, axis: int = 0, num: int | None = None) -> _Pieces:
    return _as_views(_layers(input_x, axis, num), input_x, axis)


@export(method=True)
def unbind(input: Tensor, dim: int = 0) -> _Pieces:
    return unstack(input, dim)


@primitive("Split")
class Split(Primitive):
    @public("Split")
    def __init__(self, axis: int = 0, output_num: int = 1) -> None:
        self.axis, self.output_num = axis, positive(output_num, "output_num")

    def __call__(self, x: Tensor) -> _Pieces:
        return _as_views(self._equal_pieces(x), x, self.axis)

    @public("Split")
    def _equal_pieces(self, x: Tensor) -> _Pieces:
        length, rest = divmod(_length(x, self.axis), self.output_num)
        if rest:
            raise ShapeError(
                f"cannot cut axis {self.axis} of {x._type} into {self.output_num} equal parts"
            )
        return _pieces(x, [length] * self.output_num, self.axis)


@primitive("SplitV")
def _split_v(
    input_x: Tensor, *, size_splits: Sequence[int], split_dim: int, num_split: int
) -> _Pieces:
    """One size may be -1, for the rest."""
    if len(size_splits) != num_split:
        raise ShapeError(f"needs {num_split} sizes, got {list(size_splits)}")
    rest = _length(input_x, split_dim) - sum(size_splits) - 1
    sizes = [rest if size == -1 else size for size in size_splits]
    return tuple(map(Tensor, _pieces(input_x, sizes, split_dim)))


@op(method=True)
def tensor_split(input: Tensor, indices_or_sections: Sizes, axis: int = 0) -> _Pieces:
    """Cuts at those indices, or into so many pieces, of which the first may be one longer."""
    size, cuts = _length(input, axis), integers(indices_or_sections, "indices_or_sections")
    if not is_several(indices_or_sections):
        length, rest = divmod(size, positive(cuts[0], "indices_or_sections"))
        cuts = tuple(turn * length + min(turn, rest) for turn in range(1, cuts[0]))
    spans = [range(size)[start:stop] for start, stop in itertools.pairwise([0, *cuts, size])]
    return tuple(Tensor(along(input, axis % input.ndim, span)) for span in spans)


@op(method=True)
def vsplit(input: Tensor, indices_or_sections: Sizes) -> _Pieces:
    return tensor_split(input, indices_or_sections, 0)


@op(method=True)
def hsplit(input: Tensor, indices_or_sections: Sizes) -> _Pieces:
    return tensor_split(input, indices_or_sections, 1)


@op(method=True)
def dsplit(input: Tensor, indices_or_sections: Sizes) -> _Pieces:
    return tensor_split(input, indices_or_sections, 2)
