"""Norms of tensors, and distances."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np

from sporec._detaching import detached
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, Count, Sizes, axes_of, axis_of, choice, integers
from sporec.ops._arithmetic import maximum, sqrt
from sporec.ops._decompositions import svd
from sporec.ops._linear_algebra import inverse
from sporec.ops._logic import cast, isfinite, where
from sporec.ops._operands import check_alike, common_shape, convert, dtype_of, fitted, in_floats
from sporec.ops._reductions import amax, amin, power, reduce, root, sum
from sporec.ops._regions import merged, taken
from sporec.ops._shapes import expand_dims, movedim
from sporec.ops._spellings import op, primitive
from sporec_dialects import DTypeError, ShapeError

_Order = float | Literal["fro", "nuc"]


@in_floats
def _norm(x: Tensor, p: float, axis: Axes, keep: bool = False) -> Tensor:
    if math.isinf(p):
        return (amax if p > 0 else amin)(abs(x), axis, keep)
    if p in (0, 1):
        return sum(abs(x) if p else x != 0, axis, keep)
    if p == 2:
        return root(sum(x * x, axis, keep))
    if abs(p) <= 4 or not x.size:
        return _unscaled_norm(x, p, axis, keep)
    # A high power of an ordinary number overflows or vanishes, so the leading term is made 1.
    leading = detached((amax if p > 0 else amin)(abs(x), axis, True))
    scale = where((leading > 0) & isfinite(leading), leading, 1)
    norms = _unscaled_norm(x / scale, p, axis, keep)
    return norms * scale.reshape(norms.shape)


def _unscaled_norm(x: Tensor, p: float, axis: Axes, keep: bool) -> Tensor:
    powers = power(abs(x), p)
    return root(sum(powers, axis, keep), p) if p > 0 else sum(powers, axis, keep) ** (1 / p)


@op()
def vector_norm(
    x: Tensor,
    ord: float = 2,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    dtype: Type | None = None,
) -> Tensor:
    return _norm(x if dtype is None else cast(x, dtype), ord, axis, keepdims)


@op()
def matrix_norm(
    A: Tensor,
    ord: _Order = "fro",
    axis: Sequence[int] = (-2, -1),
    keepdims: bool = False,
    *,
    dtype: Type | None = None,
) -> Tensor:
    if len(axis) != 2 or len(axes_of(axis, A.ndim)) != 2:
        raise ShapeError(f"needs two axes, got {axis}")
    choice(ord, "ord", ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    if ord in ("nuc", 2, -2):
        values = svd(movedim(A if dtype is None else cast(A, dtype), axis, (-2, -1)), False, False)
        norms = sum(values, -1) if ord == "nuc" else values[..., 0 if ord == 2 else -1]
        return movedim(norms[..., None, None], (-2, -1), axis) if keepdims else norms
    if isinstance(ord, str):
        return vector_norm(A, 2, axis, keepdims, dtype=dtype)
    sums = vector_norm(A, 1, axis[math.isinf(ord)], True, dtype=dtype)
    return (amax if ord > 0 else amin)(sums, axis, keepdims)


@op(method=True)
def norm(
    A: Tensor,
    ord: _Order | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    *,
    dtype: Type | None = None,
) -> Tensor:
    """Of vectors or of matrices, by the number of axes."""
    axes = tuple(range(A.ndim)) if dim is None else integers(dim, "dim")
    if ord is None:
        return vector_norm(A, 2, axes, keepdim, dtype=dtype)
    if len(axes) > 1:
        return matrix_norm(A, ord, axes, keepdim, dtype=dtype)
    if isinstance(ord, str):
        raise DTypeError(f"needs a number as the order of a vector's norm, got {ord!r}")
    return vector_norm(A, ord, axes, keepdim, dtype=dtype)


@primitive("LpNorm")
def _lp_norm(
    input: Tensor, *, axis: Sizes, p: Count = 2, keep_dims: bool = False, epsilon: float = 1e-12
) -> Tensor:
    return maximum(_norm(input, p, axis, keep_dims), epsilon)


@primitive("NuclearNorm")
def _nuclear_norm(x: Tensor, *, dim: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    return matrix_norm(x, "nuc", tuple(range(x.ndim)) if dim is None else dim, keepdim)


@primitive("EuclideanNorm")
def _euclidean_norm(x: Tensor, axes: Sizes, *, keep_dims: bool = False) -> Tensor:
    return convert(_norm(x, 2, integers(axes, "axes"), keep_dims), dtype_of(x))


@primitive("L2Normalize")
@in_floats
def l2_normalize(x: Tensor, *, axis: Sizes = 0, epsilon: float = 1e-4) -> Tensor:
    return x / sqrt(maximum(sum(x * x, axis, True), epsilon))


@primitive("L2Loss")
@in_floats
def _l2_loss(input_x: Tensor) -> Tensor:
    return sum(input_x * input_x) * 0.5


@primitive("SquareSumAll")
def _square_sum_all(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    check_alike(x, y)
    return reduce("sum", x * x, None), reduce("sum", y * y, None)


@op(method=True)
@in_floats
def renorm(input: Tensor, p: float, axis: int, maxnorm: float) -> Tensor:
    """Scales down each slice along the axis whose norm is above `maxnorm`."""
    if p <= 0 or maxnorm < 0:
        raise ShapeError(f"needs 'p' above 0 and 'maxnorm' of at least 0, got {p} and {maxnorm}")
    others = [a for a in range(input.ndim) if a != axis_of(axis, input.ndim)]
    norms = _norm(input, p, others, True) if others else abs(input)
    return input * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


@primitive("Renorm")
def _renorm(x: Tensor, *, p: int, dim: int, maxnorm: float) -> Tensor:
    return renorm(x, p, dim, maxnorm)


@op()
@in_floats
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    return _norm(input - other, p, None)


@op("Cdist", attributes=["p"])
@in_floats
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0) -> Tensor:
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError(f"needs rows of one length, got {x1._type} and {x2._type}")
    if p < 0:
        raise ShapeError(f"needs 'p' of at least 0, got {p}")
    return _norm(expand_dims(x1, -2) - expand_dims(x2, -3), p, -1)


@op("Pdist", attributes=["p"])
@in_floats
def pdist(input: Tensor, p: Annotated[float, "[0, inf]"] = 2.0) -> Tensor:
    """Between each two rows, in the order of the upper triangle."""
    if input.ndim < 2:
        raise ShapeError(f"needs a matrix, got {input._type}")
    # Gathering the pairs first would halve the work, but have the gradient store every pair.
    axis, above = input.ndim - 2, np.flatnonzero(~np.tri(input.shape[-2], dtype=bool))
    return taken(merged(cdist(input, input, p), axis, 2), axis, Tensor(above))


@op()
@in_floats
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    shape = common_shape(x1.shape, x2.shape)
    a, b = (fitted(x, dtype_of(x), shape) for x in (x1, x2))
    return sum(a * b, dim) / maximum(_norm(a, 2, dim) * _norm(b, 2, dim), eps)


@op()
def cond(A: Tensor, p: _Order | None = None) -> Tensor:
    """The condition number of each matrix, by default in the spectral norm."""
    if p in (None, 2, -2):
        order = -2 if p == -2 else 2
        return matrix_norm(A, order) / matrix_norm(A, -order)
    return matrix_norm(A, p) * matrix_norm(inverse(A), p)
