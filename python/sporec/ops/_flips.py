"""Ops that reverse or rotate the order along axes."""

from collections.abc import Sequence

from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, axes_of, axis_of, integers
from sporec.ops._creation import iota
from sporec.ops._logic import where
from sporec.ops._regions import along, in_range, taken, whole, window
from sporec.ops._shapes import concat, expand_dims, movedim, ravel, reshape, swapaxes
from sporec.ops._spellings import op
from sporec_dialects import ShapeError


@op(method=True)
def flip(input: Tensor, dims: Sequence[int]) -> Tensor:
    axes = axes_of(dims, input.ndim) if len(dims) else ()
    return window(input, [r[::-1] if a in axes else r for a, r in enumerate(whole(input.shape))])


@op("ReverseV2", method=True, attributes=["axis"])
def reverse(x: Tensor, axis: Sequence[int]) -> Tensor:
    return flip(x, axis)


@op(method=True)
def flipud(input: Tensor) -> Tensor:
    return flip(input, (0,))


@op(method=True)
def fliplr(input: Tensor) -> Tensor:
    return flip(input, (1,))


@op(method=True)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns from the first of `dims` towards the second."""
    if len(dims) != 2 or len(axes_of(dims, input.ndim)) != 2:
        raise ShapeError(f"needs two axes, got {dims}")
    flipped = flip(input, [(), dims[1:], dims, dims[:1]][k % 4])
    return swapaxes(flipped, *dims) if k % 2 else flipped


@op("Roll", method=True, attributes=["shifts", "dims"])
def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    if dims is None:
        return reshape(roll(ravel(input), shifts, 0), input.shape)
    counts, axes = integers(shifts, "shifts"), integers(dims, "dims")
    if len(counts) != len(axes):
        raise ShapeError(f"needs a shift for each axis, got {shifts} and {dims}")
    for count, axis in zip(counts, axes, strict=True):
        axis = axis_of(axis, input.ndim)
        if (size := input.shape[axis]) and (cut := -count % size):
            parts = along(input, axis, range(cut, size)), along(input, axis, range(cut))
            input = concat(parts, axis)
    return input


@op("ReverseSequence", method=True, attributes=["seq_dim", "batch_dim"])
def reverse_sequence(x: Tensor, seq_lengths: Tensor, seq_dim: int, batch_dim: int = 0) -> Tensor:
    """Reverses the first `seq_lengths[i]` elements of example i."""
    batch = movedim(x, (batch_dim, seq_dim), (0, 1))
    if seq_lengths.shape != batch.shape[:1]:
        raise ShapeError(f"needs {len(batch)} lengths, got {seq_lengths._type}")
    steps = iota(1, batch.shape[:2])
    lengths = expand_dims(in_range(seq_lengths, batch.shape[1] + 1), 1)
    positions = where(steps < lengths, lengths - 1 - steps, steps)
    return movedim(taken(batch, 1, positions, batch=1), (0, 1), (batch_dim, seq_dim))
