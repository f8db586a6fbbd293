"""Products of vectors, matrices and tensors, and convolutions of vectors."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

from sporec.common.dtype import float64, int64
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import cast, floats, promote
from sporec.numpy._exports import ArrayLike, DTypeLike, export
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec_dialects import ShapeError

_Mode = Literal["full", "same", "valid"]


@export()
def matmul(x1: Tensor, x2: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return cast(F.matmul(*promote(x1, x2)), dtype)


@export()
def tensordot(a: Tensor, b: Tensor, axes: int | Sequence[Sizes] = 2) -> Tensor:
    return F.tensor_dot(*promote(a, b), axes)


@export()
def dot(a: Tensor, b: Tensor) -> Tensor:
    return tensordot(a, b, (-1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else 0)


@export()
def inner(a: Tensor, b: Tensor) -> Tensor:
    return F.inner(*promote(a, b))


@export()
def outer(a: Tensor, b: Tensor) -> Tensor:
    return F.outer(*map(F.ravel, promote(a, b)))


@export()
def kron(a: ArrayLike, b: ArrayLike) -> Tensor:
    return F.kron(*promote(a, b))


@export()
def multi_dot(arrays: Sequence[Tensor]) -> Tensor:
    """Each step takes the neighbours with the smallest product. Only the ends may be vectors."""
    chain = promote(*arrays)
    if len(chain) < 2 or (len(chain) > 2 and any(x.ndim != 2 for x in chain[1:-1])):
        raise ShapeError(f"needs a chain of matrices, got the shapes {[x.shape for x in chain]}")
    while len(chain) > 1:
        sizes = [math.prod(a.shape[:-1] + b.shape[1:]) for a, b in itertools.pairwise(chain)]
        at = sizes.index(min(sizes))
        chain[at : at + 2] = [dot(chain[at], chain[at + 1])]
    return chain[0]


@export()
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    return F.matrix_power(a, n)


@export()
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """A vector of two lies in the plane z = 0. For two such, the result is just its z."""
    if axis is not None:
        axisa = axisb = axisc = axis
    vectors = promote(F.moveaxis(a, axisa, -1), F.moveaxis(b, axisb, -1))
    if not (sizes := {x.shape[-1] for x in vectors}) <= {2, 3}:
        raise ShapeError(f"needs vectors of 2 or 3 elements, got {a._type} and {b._type}")
    product = F.cross(*(F.pad(x, (0, 3 - x.shape[-1])) for x in vectors), -1)
    return product[..., 2] if sizes == {2} else F.moveaxis(product, -1, axisc)


def vectors(*given: Tensor) -> list[Tensor]:
    if any(x.ndim > 1 for x in given):
        raise ShapeError(f"needs vectors, got the shapes {[x.shape for x in given]}")
    return [F.ravel(x) for x in promote(*given)]


@export()
def convolve(a: ArrayLike, v: ArrayLike, mode: _Mode = "full") -> Tensor:
    signal, kernel = sorted(vectors(a, v), key=len, reverse=True)
    if (reach := kernel.size - 1) < 0:
        raise ShapeError(f"needs vectors that are not empty, got {a._type} and {v._type}")
    widths = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    return F.conv1d(F.pad(signal, widths[mode])[None, None], kernel[None, None, ::-1])[0, 0]


@export()
def correlate(a: Tensor, v: Tensor, mode: _Mode = "valid") -> Tensor:
    """The longer vector decides which way an even kernel leans in the mode "same"."""
    a, v = (cast(x, float64) if x.dtype is int64 else floats(x) for x in vectors(a, v))
    return convolve(a, v[::-1], mode) if a.size >= v.size else convolve(v, a[::-1], mode)[::-1]
