"""Operators that rearrange elements."""

import itertools
import math

import numpy as np

from sporec._importing.onnx.constants import constant, literal_of
from sporec._importing.onnx.rules import Fixed, Ints, choice, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import common_shape
from sporec.ops._regions import along, taken, whole, window
from sporec_dialects import ops as core
from sporec_dialects.tensors import I64


@rule("Reshape")
def _reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return F.reshape(x, [n if n or allowzero else x.shape[at] for at, n in enumerate(shape)])


@rule("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"{x._type} has no axis {axis}")
    return F.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@rule("Squeeze")
def _squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    gone = {axis_of(axis, x.ndim) for axis in (ones if axes is None else axes)}
    if not gone <= {*ones}:
        raise ValueError(f"cannot squeeze the axes {axes} of {x._type}")
    return F.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


@rule("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    shape = [*x.shape]
    for axis in sorted(axis_of(axis, x.ndim + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return F.reshape(x, shape)


@rule("Transpose")
def _transpose(x: Tensor, *, perm: tuple[int, ...] | None = None) -> Tensor:
    return F.transpose(x, tuple(reversed(range(x.ndim))) if perm is None else perm)


@rule("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    choice(mode, "mode", ("DCR", "CRD"))
    (n, channels, h, w), b = x.shape, blocksize
    c = channels // (b * b)
    if mode == "DCR":
        blocks = F.transpose(F.reshape(x, (n, b, b, c, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = F.transpose(F.reshape(x, (n, c, b, b, h, w)), (0, 1, 4, 2, 5, 3))
    return F.reshape(blocks, (n, c, h * b, w * b))


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    choice(mode, "mode", orders := {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    (n, c, h, w), b = x.shape, blocksize
    blocks = F.transpose(F.reshape(x, (n, c, h // b, b, w // b, b)), orders[mode])
    return F.reshape(blocks, (n, c * b * b, h // b, w // b))


@rule("Expand")
def _expand(x: Tensor, shape: Ints) -> Tensor:
    return F.broadcast_to(x, common_shape(x.shape, shape))


@rule("Tile")
def _tile(x: Tensor, repeats: Ints) -> Tensor:
    return F.tile(x, repeats)


@rule("Concat")
def _concat(*inputs: Tensor, axis: int) -> Tensor:
    return F.concat(inputs, axis)


@rule("Split")
def split(
    x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> tuple[Tensor, ...]:
    axis, count = axis_of(axis, x.ndim), num_outputs or outputs
    size = x.shape[axis]
    if split is None:
        ends = [min(-(-size // count) * at, size) for at in range(count + 1)]
    elif (ends := [0, *itertools.accumulate(split)])[-1] != size or min(split) < 0:
        raise ValueError(f"cannot split axis {axis} of {x._type} into {list(split)}")
    return tuple(along(x, axis, range(*pair)) for pair in itertools.pairwise(ends))


@rule("Slice")
def _slice(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    ranges, count = whole(x.shape), len(starts)
    bounds = zip(starts, ends, steps or (1,) * count, strict=True)
    end: int | None
    for axis, (start, end, step) in zip(axes or range(count), bounds, strict=True):
        size = x.shape[axis_of(axis, x.ndim)]
        # Unlike Python's, a reversed slice that starts before the axis takes its first element.
        # The largest integers stand for no end, as ONNX Runtime has it.
        end = None if end in (2**31 - 1, 2**63 - 1) else end
        ranges[axis] = range(size)[max(start, -size) : end : step]
    return window(x, ranges)


@rule("Pad")
def _pad(
    x: Tensor,
    pads: Ints,
    value: Fixed | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    choice(mode, "mode", ("constant", "edge", "reflect", "wrap"))
    chosen = range(x.ndim) if axes is None else [axis_of(axis, x.ndim) for axis in axes]
    widths = [(0, 0)] * x.ndim
    for axis, *pair in zip(chosen, pads[: len(chosen)], pads[len(chosen) :], strict=True):
        widths[axis] = pair[0], pair[1]
    if mode == "constant":
        known = literal_of(value)
        fill = 0 if value is None else F.reshape(value, ()) if known is None else known.item()
        flat = [width for pair in reversed(widths) for width in pair]
        grown = F.pad(x, [max(width, 0) for width in flat], value=fill)
        return F.pad(grown, [min(width, 0) for width in flat])  # which may cut into that padding
    for axis, (low, high) in enumerate(widths):
        x = along(x, axis, range(max(-low, 0), x.shape[axis] - max(-high, 0)))
        if low > 0 or high > 0:
            places = np.pad(np.arange(x.shape[axis]), (max(low, 0), max(high, 0)), mode)  # type: ignore[call-overload]
            x = taken(x, axis, constant(places, I64))
    return x


@rule("Trilu")
def _trilu(x: Tensor, k: Tensor | int = 0, *, upper: int = 1) -> Tensor:
    rows, columns = (apply(core.Iota(axis, x.shape[-2:], I64)) for axis in (0, 1))
    is_kept = columns - rows >= k if upper else columns - rows <= k
    return F.where(is_kept, x, F.zeros_like(x))
