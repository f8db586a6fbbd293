"""Ops that raise tensors to a rank and join them."""

from collections.abc import Sequence
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops._padding import pad
from sporec.ops._shapes import concat, reshape, several
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError


def _at_least(rank: int, inputs: Tensor | Sequence[Tensor]) -> Any:
    """The first two new axes go in front, and the third behind."""
    if not isinstance(inputs, Tensor):
        return tuple(Tensor(_at_least(rank, x)) for x in several(inputs))
    shape = (1,) * (min(rank, 2) - inputs.ndim) + inputs.shape
    return reshape(inputs, shape + (1,) * (rank - len(shape)))


@op()
def atleast_1d(inputs: Tensor | Sequence[Tensor]) -> Any:
    return _at_least(1, inputs)


@op()
def atleast_2d(inputs: Tensor | Sequence[Tensor]) -> Any:
    return _at_least(2, inputs)


@op()
def atleast_3d(inputs: Tensor | Sequence[Tensor]) -> Any:
    return _at_least(3, inputs)


@op(also=["row_stack"])
def vstack(inputs: Sequence[Tensor]) -> Tensor:
    return concat(atleast_2d(several(inputs)), 0)


@op()
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    parts = atleast_1d(several(tensors))
    return concat(parts, min(parts[0].ndim - 1, 1))


@op()
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    return concat(atleast_3d(several(tensors)), 2)


@op()
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    return concat([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in several(tensors)], 1)


@primitive("ParallelConcat")
def _parallel_concat(values: Sequence[Tensor]) -> Tensor:
    if any(x.shape[:1] != (1,) for x in several(values)):
        raise ShapeError(f"needs tensors of one row, got {[x.shape for x in values]}")
    return concat(values)


@op()
def block_diag(*inputs: Tensor) -> Tensor:
    blocks, rows, start = atleast_2d(inputs), [], 0
    if any(block.ndim > 2 for block in blocks):
        raise ShapeError(f"needs at most 2 dimensions, got {[x.shape for x in inputs]}")
    width = sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(pad(block, (start, width - start - block.shape[1])))
        start += block.shape[1]
    return concat(rows)
