"""Searching, and tensors as sets. A result whose size depends on values needs those values."""

from typing import Any, Literal

from sporec.common.dtype import bool_, int32
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import cast, promote
from sporec.numpy._exports import ArrayLike, export
from sporec.ops import functional as F
from sporec_dialects import ShapeError


@export()
def searchsorted(
    a: Any,
    v: Any,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Tensor:
    line, values = promote(a, v)
    return F.searchsorted(F.ravel(line), values, out_int32=True, side=side, sorter=sorter)


@export()
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The bins may rise or fall."""
    x, bins = promote(x, bins)
    if bins.ndim != 1:
        raise ShapeError(f"needs a vector of bins, got {bins._type}")
    side: Any = "left" if right else "right"
    falls = F.any(bins[:1] > bins[-1:])
    found = searchsorted(F.where(falls, bins[::-1], bins), x, side)
    return F.where(falls, bins.size - found, found)


@export()
def argwhere(a: ArrayLike) -> Tensor:
    return F.argwhere(a)


@export()
def unique(x: Tensor, return_inverse: bool = False) -> Any:
    """In order of appearance, as in MindSpore."""
    distinct, positions = F.unique(F.ravel(x))
    return (distinct, positions) if return_inverse else distinct


def _first_places(x: Tensor, values: Tensor) -> Tensor:
    """Where each value first occurs in a vector. Any place will do for one that does not."""
    ordered, order = F.sort(x)
    return cast(order[F.minimum(searchsorted(ordered, values), x.size - 1)], int32)


@export()
def isin(element: Any, test_elements: Any, invert: bool = False) -> Tensor:
    x, known = promote(element, test_elements)
    known = F.ravel(known)
    found = known[_first_places(known, x)] == x if known.size else F.zeros(x.shape, bool_)
    return ~found if invert else found


@export()
def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    return F.ravel(isin(ar1, ar2, invert))


@export()
def setdiff1d(ar1: ArrayLike, ar2: Any, assume_unique: bool = False) -> Tensor:
    x = F.ravel(ar1) if assume_unique else ar1.unique()
    return x[isin(x, ar2, invert=True)]


@export()
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    first, second = map(F.ravel, promote(ar1, ar2))
    x = F.sort(first)[0] if assume_unique else first.unique()
    shared = x[isin(x, second)]
    if return_indices:
        return shared, _first_places(first, shared), _first_places(second, shared)
    return shared
