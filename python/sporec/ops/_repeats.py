"""Ops that repeat elements, or combine them in every way."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axis_of, integers, positive
from sporec.ops._operands import spread
from sporec.ops._regions import merged, taken
from sporec.ops._shapes import ravel, several, stack, tile, unpacked
from sporec.ops._spellings import method, op, primitive
from sporec_dialects import ShapeError, TensorType
from sporec_dialects.tensors import I64


@op()
def repeat_interleave(input: Tensor, repeats: Sizes | Tensor, axis: int | None = None) -> Tensor:
    """One count serves every element. The counts are a shape, so a tensor of them is read."""
    x = ravel(input) if axis is None else input
    axis, counts = axis_of(axis or 0, x.ndim), integers(repeats, "repeats")
    if len(counts) not in (1, x.shape[axis]) or min(counts, default=0) < 0:
        raise ShapeError(f"needs 1 or {x.shape[axis]} counts of at least 0, got {list(counts)}")
    if len(counts) != 1:
        TensorType((sum(counts),), I64).checked()  # numpy crashes if its own sum overflows
        return taken(x, axis, Tensor(np.repeat(np.arange(len(counts)), counts)))
    shape = (*x.shape[: axis + 1], *counts, *x.shape[axis + 1 :])
    return merged(spread(x, [a + (a > axis) for a in range(x.ndim)], shape), axis, 2)


@method("repeat_interleave")
@public("repeat_interleave")
def _repeat_interleave(
    self: Tensor, repeats: Sizes | Tensor, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    result = repeat_interleave(self, repeats, dim)
    if output_size not in (None, result.shape[dim or 0]):
        raise ShapeError(f"gives {result._type}, but 'output_size' is {output_size}")
    return result


@method("repeat")
@public("Repeat")
def _repeat(self: Tensor, *repeats: Any, axis: int | None = None) -> Tensor:
    """Tiles the tensor. Given an axis, it repeats each element, as numpy's does."""
    counts = integers(unpacked(repeats), "repeats")
    if axis is not None:
        return repeat_interleave(self, counts, axis)
    if len(counts) < self.ndim:
        raise ShapeError(f"needs a count for each axis of {self._type}, got {list(counts)}")
    return tile(self, counts)


@op()
def repeat_elements(x: Tensor, rep: int, axis: int = 0) -> Tensor:
    return repeat_interleave(x, positive(rep, "rep"), axis)


@op()
def meshgrid(*inputs: Tensor, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """With "xy", the first two inputs trade axes."""
    lines = several(inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Sequence) else inputs)
    if any(line.ndim > 1 or line.dtype != lines[0].dtype for line in lines):
        raise ShapeError(f"needs vectors of one dtype, got {[str(x._type) for x in lines]}")
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(lines[axis].size for axis in axes)
    return tuple(Tensor(spread(ravel(x), [a], shape)) for x, a in zip(lines, axes, strict=True))


@primitive("Meshgrid")
def _meshgrid(
    inputs: Sequence[Tensor], *, indexing: Literal["xy", "ij"] = "xy"
) -> Sequence[Tensor]:
    return meshgrid(*several(inputs), indexing=indexing)


@op()
def cartesian_prod(*inputs: Tensor) -> Tensor:
    return stack([ravel(grid) for grid in meshgrid(*inputs, indexing="ij")], 1)


@op()
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if input.ndim != 1 or r < 0:
        raise ShapeError(f"needs one dimension and 'r' of at least 0, got {input._type} and {r}")
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    chosen = np.array(list(choose(range(input.size), r)), I64)
    return taken(input, 0, Tensor(chosen if chosen.size else chosen.ravel()))
