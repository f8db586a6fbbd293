"""Views, copies, scatters and functions of two tensors."""

from collections.abc import Sequence
from typing import Any, Literal

from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in, op
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes
from sporec.ops._operands import Operand
from sporec.ops._scatters import scattered
from sporec_dialects import ShapeError


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    return F.swapaxes(input, dim0, dim1)


def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    return F.permute(input, dims)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    return F.flatten(input, start_dim=start_dim, end_dim=end_dim)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    return input.select(dim, index)


@op
def clone(input: Tensor) -> Tensor:
    return input.clone()


@op
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    return input.diag(diagonal)


@op
def meshgrid(*tensors: Tensor, indexing: Literal["xy", "ij"] | None = None) -> tuple[Tensor, ...]:
    return F.meshgrid(*tensors, indexing=indexing or "ij")


@op
def repeat_interleave(
    input: Tensor,
    repeats: Sizes | Tensor,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    return input.repeat_interleave(repeats, dim, output_size=output_size)


@op
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    return input.unique(sorted, return_inverse, return_counts, dim)


@op
def scatter(input: Tensor, dim: int, index: Tensor, src: Operand) -> Tensor:
    return scattered(input, dim, index, src)


@op
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return scattered(input, dim, index, src, reduce="add")


@op
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    return input.clone().index_add(dim, index, source, alpha=alpha)


@op
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool(F.all(input == other))


@op
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(input.allclose(other, rtol, atol, equal_nan))


@op
def dot(input: Tensor, other: Tensor) -> Tensor:
    if input.ndim != 1 or input.shape != other.shape:
        raise ShapeError(f"needs two vectors of one length, got {input._type} and {other._type}")
    return F.matmul(input, other)


@op
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: Literal[
        "use_mm_for_euclid_dist_if_necessary",
        "use_mm_for_euclid_dist",
        "donot_use_mm_for_euclid_dist",
    ] = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """As in MindSpore, every `compute_mode` gives the same distances."""
    return F.cdist(x1, x2, p)


__all__ = list(defined_in(globals()))
