"""Padding with a constant, or with a tensor's own elements."""

import typing
from collections.abc import Sequence
from typing import Any

from sporec._tape import apply, full
from sporec.common.tensor import Tensor
from sporec.ops._arguments import PositiveInt, integers
from sporec.ops._logic import where
from sporec.ops._operands import Operand, dtype_of, fitted
from sporec.ops._regions import along, window
from sporec.ops._shapes import concat, reshape
from sporec.ops._spellings import op, primitive
from sporec_dialects import Literal, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import BOOL, Ints

Widths = Sequence[Ints]  # before and after each axis


def _cropped(x: Tensor, widths: Widths) -> Tensor:
    """Applies the negative widths."""
    ranges = [
        range(max(-low, 0), size - max(-high, 0))
        for size, (low, high) in zip(x.shape, widths, strict=True)
    ]
    if any(kept.start > kept.stop for kept in ranges):
        raise ShapeError(f"cannot cut more than there is from {x._type}, got {list(widths)}")
    return window(x, ranges)


def _filled(x: Tensor, widths: Widths, value: Operand) -> Tensor:
    low, high = (tuple(max(pair[side], 0) for pair in widths) for side in (0, 1))
    if not isinstance(value, Tensor):
        return apply(core.Pad(low, high, (0,) * x.ndim, Literal.splat(value, dtype_of(x))), x)
    inside = _filled(full(True, BOOL, x.shape), widths, False)
    return where(inside, _filled(x, widths, 0), fitted(reshape(value, ()), dtype_of(x), ()))


def _margin(x: Tensor, axis: int, width: int, mode: str, is_low: bool) -> Tensor:
    size = x.shape[axis]
    inward = range(size) if is_low else range(size)[::-1]
    # The positions that the margin repeats, going outward from the edge.
    outward = {
        "replicate": inward[:1],
        "reflect": inward[1 : 1 + width],
        "symmetric": inward[:width],
        "circular": inward[::-1][:width],
    }[mode]
    if len(outward) != (1 if mode == "replicate" else width):
        raise ShapeError(f"cannot pad axis {axis} of {x._type} by {width} in the mode {mode!r}")
    part = along(x, axis, outward[::-1] if is_low else outward)
    return fitted(part, dtype_of(x), (*x.shape[:axis], width, *x.shape[axis + 1 :]))


def _extended(x: Tensor, widths: Widths, mode: str) -> Tensor:
    for axis, (low, high) in enumerate(widths):
        before = [_margin(x, axis, low, mode, is_low=True)] if low > 0 else []
        after = [_margin(x, axis, high, mode, is_low=False)] if high > 0 else []
        if before or after:
            x = concat([*before, x, *after], axis)
    return x


@op()
def pad(
    input_x: Tensor,
    padding: Sequence[int] | Tensor,
    mode: typing.Literal["constant", "reflect", "replicate", "circular"] = "constant",
    value: Operand | None = None,
) -> Tensor:
    """`padding` has two widths for the last axis, then two for the one before, and so on."""
    flat, rank = integers(padding, "padding"), input_x.ndim
    if len(flat) % 2 or len(flat) > 2 * rank:
        raise ShapeError(f"needs pairs of widths for at most {rank} axes, got {list(flat)}")
    widths = [flat[2 * at : 2 * at + 2] or (0, 0) for at in reversed(range(rank))]
    if mode == "constant":
        return _filled(_cropped(input_x, widths), widths, 0 if value is None else value)
    if value is not None:
        raise ShapeError(f"takes no 'value' in the mode {mode!r}, got {value}")
    if mode == "circular":
        return _extended(_cropped(input_x, widths), widths, mode)
    return _cropped(_extended(input_x, widths, mode), widths)


@primitive("PadV3")
def _pad_v3(
    x: Tensor,
    paddings: Sequence[int] | Tensor,
    constant_value: Operand | None = None,
    *,
    mode: typing.Literal["constant", "reflect", "edge", "circular"] = "constant",
    paddings_contiguous: bool = True,
) -> Tensor:
    """Unless `paddings_contiguous`, all the widths before come first, and then those after."""
    flat = integers(paddings, "paddings")
    if not paddings_contiguous:
        before, after = flat[: len(flat) // 2], flat[len(flat) // 2 :]
        flat = tuple(width for pair in zip(before, after, strict=True) for width in pair)
    if mode == "constant":
        return pad(x, flat, mode, constant_value)
    return pad(x, flat, "replicate" if mode == "edge" else mode)


def pairs_of(paddings: Any, rank: int | None = None) -> Widths:
    """A pair of widths for each axis, from the first."""
    rows = paddings.tolist() if isinstance(paddings, Tensor) else paddings
    widths = [integers(row, "paddings") for row in rows]
    if rank not in (None, len(widths)) or any(len(pair) != 2 or min(pair) < 0 for pair in widths):
        raise ShapeError(f"needs two widths of at least 0 for each axis, got {rows}")
    return widths


@primitive("Pad")
def pad_axes(x: Tensor, *, paddings: Sequence[Sequence[int]]) -> Tensor:
    return _filled(x, pairs_of(paddings, x.ndim), 0)


@op("MirrorPad", attributes=["mode"])
def mirror_pad(
    input_x: Tensor,
    paddings: Sequence[Sequence[int]] | Tensor,
    mode: typing.Literal["REFLECT", "SYMMETRIC"] = "REFLECT",
) -> Tensor:
    return _extended(input_x, pairs_of(paddings, input_x.ndim), mode.lower())


@op("Padding", attributes=["pad_dim_size"])
def padding(x: Tensor, pad_dim_size: PositiveInt = 8) -> Tensor:
    if x.ndim < 2 or x.shape[-1] != 1:
        raise ShapeError(f"needs at least 2 dimensions, the last of size 1, got {x._type}")
    return pad(x, (0, pad_dim_size - 1))
