"""Ops that move blocks of elements between space, channels and the batch."""

import math
from collections.abc import Sequence
from string import digits
from typing import Annotated

from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveSizes, Sizes, integers, positive
from sporec.ops._padding import pad, pairs_of
from sporec.ops._shapes import reshape, transpose
from sporec.ops._spellings import op, primitive
from sporec_dialects import ShapeError

_Margins = Sequence[Sequence[int]]
_Side = Annotated[int, "[2, inf)"]


def _regrouped(x: Tensor, source: str, target: str, **sizes: int) -> Tensor:
    """Each word is one of the last axes, and each of its letters a factor of that axis."""
    if (lead := x.ndim - len(source.split())) < 0:
        raise ShapeError(f"needs at least {x.ndim - lead} dimensions, got {x._type}")
    for axis, word in enumerate(source.split(), lead):
        given = math.prod(sizes.get(factor, 1) for factor in word)
        if x.shape[axis] % given:
            raise ShapeError(f"needs a multiple of {given} on axis {axis}, got {x._type}")
        sizes = dict.fromkeys(word, x.shape[axis] // given) | sizes
    old, new = source.replace(" ", ""), target.replace(" ", "")
    factors = reshape(x, (*x.shape[:lead], *(sizes[factor] for factor in old)))
    factors = transpose(factors, [*range(lead), *(lead + old.index(factor) for factor in new)])
    merged = [math.prod(sizes[factor] for factor in word) for word in target.split()]
    return reshape(factors, (*x.shape[:lead], *merged))


@op()
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    factor = positive(upscale_factor, "upscale_factor")
    return _regrouped(input, "cij h w", "c hi wj", i=factor, j=factor)


@op()
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    factor = positive(downscale_factor, "downscale_factor")
    return _regrouped(input, "c hi wj", "cij h w", i=factor, j=factor)


@op()
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    space = " ".join(digits[: max(x.ndim - 2, 1)])
    return _regrouped(x, f"n gc {space}", f"n cg {space}", g=positive(groups, "groups"))


@primitive("ChannelShuffle")
def _channel_shuffle(x: Tensor, *, group: int) -> Tensor:
    return channel_shuffle(x, group)


def _square_block(x: Tensor, size: int) -> int:
    if x.ndim != 4:
        raise ShapeError(f"needs 4 dimensions, got {x._type}")
    return size


@primitive("DepthToSpace")
def _depth_to_space(x: Tensor, *, block_size: _Side) -> Tensor:
    return _regrouped(x, "ijc h w", "c hi wj", i=_square_block(x, block_size), j=block_size)


@primitive("SpaceToDepth")
def _space_to_depth(x: Tensor, *, block_size: _Side) -> Tensor:
    return _regrouped(x, "c hi wj", "ijc h w", i=_square_block(x, block_size), j=block_size)


def _layouts(x: Tensor, block: Sizes, margins: _Margins) -> tuple[str, str, dict[str, int]]:
    """The patterns with the blocks in space and in the batch, and the blocks' sizes."""
    sizes = integers([block] * len(margins) if isinstance(block, int) else block, "block_shape")
    if not 0 < len(sizes) == len(margins) < x.ndim or min(sizes) < 1:
        raise ShapeError(
            f"needs a block of at least 1 and two margins for each of the last axes of {x._type}, "
            f"got {block} and {margins}"
        )
    space, middle = "abcdefgh"[: len(sizes)], " ".join(digits[: x.ndim - 1 - len(sizes)])
    in_space = f"n {middle} {' '.join(axis + axis.upper() for axis in space)}"
    in_batch = f"{space.upper()}n {middle} {' '.join(space)}"
    return in_space, in_batch, dict(zip(space.upper(), sizes, strict=True))


@op()
def space_to_batch_nd(input_x: Tensor, block_size: Sizes, paddings: _Margins) -> Tensor:
    in_space, in_batch, sizes = _layouts(input_x, block_size, paddings)
    widths = [width for pair in pairs_of(paddings)[::-1] for width in pair]
    return _regrouped(pad(input_x, widths), in_space, in_batch, **sizes)


@op("BatchToSpaceND", attributes=["block_shape", "crops"])
def batch_to_space_nd(input_x: Tensor, block_shape: PositiveSizes, crops: _Margins) -> Tensor:
    in_space, in_batch, sizes = _layouts(input_x, block_shape, crops)
    widths = [-width for pair in pairs_of(crops)[::-1] for width in pair]
    return pad(_regrouped(input_x, in_batch, in_space, **sizes), widths)


primitive("BatchToSpaceNDV2")(batch_to_space_nd)


@primitive("SpaceToBatchND")
def _space_to_batch_nd(
    input_x: Tensor, *, block_shape: PositiveSizes, paddings: _Margins
) -> Tensor:
    return space_to_batch_nd(input_x, block_shape, paddings)


@primitive("SpaceToBatch")
def _space_to_batch(input_x: Tensor, *, block_size: _Side, paddings: _Margins) -> Tensor:
    return space_to_batch_nd(input_x, _square_block(input_x, block_size), paddings)


@primitive("BatchToSpace")
def _batch_to_space(input_x: Tensor, *, block_size: _Side, crops: _Margins) -> Tensor:
    return batch_to_space_nd(input_x, _square_block(input_x, block_size), crops)
