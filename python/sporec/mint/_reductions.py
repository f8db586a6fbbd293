"""Reductions, running totals and sorting. Positions and totals of integers are int64."""

from typing import Any, Literal

from sporec.common.dtype import Type, float32, float64, int64
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in, op
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, integers
from sporec.ops._statistics import tally

_Pair = tuple[Tensor, Tensor]


def _positioned(values: Tensor, positions: Tensor) -> _Pair:
    return values, positions.astype(int64)


def _total_dtype(x: Tensor, dtype: Type | None = None) -> Type:
    return dtype or (x.dtype if x.is_floating_point() else int64)


@op
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """With a `dim`, also the positions. With a tensor in its place, the larger of each two."""
    if isinstance(dim, Tensor):
        return F.maximum(input, dim)
    return F.amax(input, None, keepdim) if dim is None else F.max(input, dim, keepdim)


@op
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return F.minimum(input, dim)
    return F.amin(input, None, keepdim) if dim is None else F.min(input, dim, keepdim)


@op
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return F.median(input.ravel())[0] if dim is None else F.median(input, dim, keepdim)


@op
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return F.argmin(input, dim, keepdim).astype(int64)


@op
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> _Pair:
    return _positioned(*input.sort(dim, descending, stable))


@op
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    return sort(input, dim, descending, stable)[1]


@op
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> _Pair:
    return _positioned(*F.topk(input, k, dim, largest, sorted))


@op
def cummin(input: Tensor, dim: int) -> _Pair:
    return _positioned(*F.cummin(input, dim))


@op
def cumsum(input: Tensor, dim: int, dtype: Type | None = None) -> Tensor:
    return F.cumsum(input, dim, _total_dtype(input, dtype))


@op
def cumprod(input: Tensor, dim: int, dtype: Type | None = None) -> Tensor:
    return F.cumprod(input, dim, _total_dtype(input, dtype))


@op
def trace(input: Tensor) -> Tensor:
    return F.trace(input.astype(_total_dtype(input)))


@op
def count_nonzero(input: Tensor, dim: Axes = None) -> Tensor:
    return F.count_nonzero(input, dim, dtype=int64)


@op
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    length = len(F.bincount(input, weights, minlength))
    if weights is None:
        return tally(input, F.ones_like(input, dtype=int64), length)
    return tally(input, weights.astype(float32 if weights.dtype == float32 else float64), length)


@op
def var(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return F.var(input, dim, correction, keepdim)


@op
def std(input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    return F.std(input, dim, correction, keepdim)


@op
def var_mean(
    input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False
) -> _Pair:
    return F.var_mean(input, dim, correction, keepdim)


@op
def std_mean(
    input: Tensor, dim: Axes = None, *, correction: int = 1, keepdim: bool = False
) -> _Pair:
    return F.std_mean(input, dim, correction, keepdim)


@op
def norm(
    input: Tensor,
    p: float | Literal["fro", "nuc"] = "fro",
    dim: Axes = None,
    keepdim: bool = False,
    *,
    dtype: Type | None = None,
) -> Tensor:
    """Unlike in `linalg.norm`, a number means a vector's norm over any number of axes."""
    if p == "nuc":
        axes = tuple(range(input.ndim)) if dim is None else integers(dim, "dim")
        return F.matrix_norm(input, p, axes, keepdim, dtype=dtype)
    return F.vector_norm(input, 2 if p == "fro" else p, dim, keepdim, dtype=dtype)


__all__ = list(defined_in(globals()))
