"""Choosing elements: by conditions, by indices and by diagonals."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from sporec.common.dtype import bool_, float32, int64
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast, promote
from sporec.numpy._exports import ArrayLike, DTypeLike, export
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, integers
from sporec.ops._operands import common_shape
from sporec_dialects import ShapeError

_Mode = Literal["clip", "wrap", "raise"]
_Order = Literal["C", "F"]


@export()
def where(condition: ArrayLike, x: Any, y: Any) -> Tensor:
    return F.where(cast(condition, bool_), *promote(x, y))


@export()
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """The first condition that holds wins."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ShapeError(f"needs a choice for each condition, got {len(choicelist)} choices")
    choices = promote(*choicelist)
    result = as_tensor(default, choices[0].dtype)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@export()
def piecewise(
    x: ArrayLike, condlist: Sequence[Any], funclist: Sequence[Any], *args: Any, **kw: Any
) -> Tensor:
    """A piece is a function or a value. One more than the conditions serves where none holds."""
    pieces = [piece(x, *args, **kw) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) == len(condlist) + 1 else 0
    return select(condlist, pieces, default)


@export()
def choose(a: ArrayLike, choices: Sequence[Any], mode: _Mode = "clip") -> Tensor:
    return a.choose(promote(*choices), mode)


@export()
def take(a: Tensor, indices: Tensor, axis: int | None = None, mode: _Mode = "clip") -> Tensor:
    return a.take(indices, axis, mode)


@export()
def take_along_axis(arr: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    """Off the axis, the two broadcast."""
    x = F.ravel(arr) if axis is None else arr
    if x.ndim != indices.ndim:
        raise ShapeError(f"needs indices of the rank of {x._type}, got {indices._type}")
    lines = [F.moveaxis(part, axis or 0, -1) for part in (x, indices)]
    outer = common_shape(*(part.shape[:-1] for part in lines))
    x, indices = (F.broadcast_to(part, (*outer, part.shape[-1])) for part in lines)
    return F.moveaxis(F.gather_elements(x, -1, indices), -1, axis or 0)


@export()
def unravel_index(indices: ArrayLike, shape: Sizes, order: _Order = "C") -> tuple[Tensor, ...]:
    """An index past the end stands for the last."""
    sizes = integers(shape, "shape")
    flat = F.minimum(indices, math.prod(sizes) - 1)
    return tuple(flat // step % n for n, step in zip(sizes, _strides(sizes, order), strict=True))


@export()
def ravel_multi_index(
    multi_index: Sequence[Any],
    dims: Sizes,
    mode: Literal["clip", "wrap"] = "clip",
    order: _Order = "C",
) -> Tensor:
    """Gives float32, as in MindSpore."""
    sizes = integers(dims, "dims")
    if len(multi_index) != len(sizes):
        raise ShapeError(f"needs an index for each of {len(sizes)} axes, got {len(multi_index)}")
    total = Tensor(0)
    for index, n, step in zip(promote(*multi_index), sizes, _strides(sizes, order), strict=True):
        total = (
            total + cast(F.clamp(index, 0, n - 1) if mode == "clip" else index % n, int64) * step
        )
    return cast(total, float32)


def _strides(sizes: Sequence[int], order: _Order) -> list[int]:
    return [math.prod(sizes[a + 1 :] if order == "C" else sizes[:a]) for a in range(len(sizes))]


@export()
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return F.diagonal(a, offset, axis1, axis2)


@export()
def trace(
    a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    return a.trace(offset, axis1, axis2, dtype)


@export()
def diag(v: Tensor, k: int = 0) -> Tensor:
    return v.diag(k)


@export()
def diagflat(v: Tensor, k: int = 0) -> Tensor:
    return F.diagflat(v, k)


def _rows(m: Tensor) -> Tensor:
    """A vector stands for a square of such rows."""
    return F.broadcast_to(m, m.shape * 2) if m.ndim == 1 else m


@export()
def tril(m: ArrayLike, k: int = 0) -> Tensor:
    return F.tril(_rows(m), k)


@export()
def triu(m: ArrayLike, k: int = 0) -> Tensor:
    return F.triu(_rows(m), k)
