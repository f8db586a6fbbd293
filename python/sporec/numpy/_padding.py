"""numpy's padding, which treats one axis after another."""

from typing import Any, Literal, get_args

import numpy as np

from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_tensor, cast
from sporec.numpy._exports import export
from sporec.numpy._grids import linspace
from sporec.ops import functional as F
from sporec.ops._arguments import integers
from sporec_dialects import ShapeError

_STATISTICS = {"maximum": F.amax, "minimum": F.amin, "mean": F.mean}
_Repeating = Literal["edge", "wrap", "reflect", "symmetric"]
_Mode = Literal[_Repeating, "constant", "empty", "linear_ramp", "maximum", "minimum", "mean"]


def _pairs(given: Any, rank: int, name: str) -> list[tuple[int, ...]]:
    """A count for each side of each axis."""
    pairs = [integers(row, name) for row in np.broadcast_to(given, (rank, 2)).tolist()]
    if any(min(pair) < 0 for pair in pairs):
        raise ShapeError(f"needs '{name}' of at least 0, got {given}")
    return pairs


def _repeated(x: Tensor, widths: Any, mode: Any, is_odd: bool) -> Tensor:
    """Along the first axis. An odd reflection turns the line about its end, and so it climbs."""
    even = x[Tensor(np.pad(np.arange(len(x)), widths, mode))]
    if not is_odd or mode in ("edge", "wrap"):
        return even
    period = max(len(x) - (mode == "reflect"), 1)
    turns = (F.arange(len(even)) - widths[0]).reshape(-1, *[1] * (x.ndim - 1)) // period
    rise = cast(turns - turns % 2, x.dtype) * (x[-1] - x[0])
    return F.where(turns % 2 == 1, 2 * x[-1] - even, even) + rise


def _margin(inward: Tensor, width: int, mode: str, value: Tensor, reach: int) -> Tensor:
    """What goes before the first axis. `inward` starts at the edge that is padded."""
    if mode == "linear_ramp":
        return linspace(value, inward[0], width, endpoint=False, dtype=inward.dtype)
    if mode in _STATISTICS:
        value = _STATISTICS[mode](inward[:reach], 0)
    return F.broadcast_to(value, (width, *inward.shape[1:]))


@export()
def pad(
    arr: Tensor,
    pad_width: Any,
    mode: _Mode = "constant",
    stat_length: Any = None,
    constant_values: Any = 0,
    end_values: Any = 0,
    reflect_type: Literal["even", "odd"] = "even",
) -> Tensor:
    given = end_values if mode == "linear_ramp" else constant_values
    values = F.broadcast_to(as_tensor(given, arr.dtype), (arr.ndim, 2))
    reaches = _pairs(arr.size if stat_length is None else stat_length, arr.ndim, "stat_length")
    for axis, widths in enumerate(_pairs(pad_width, arr.ndim, "pad_width")):
        if not any(widths):
            continue
        x = F.moveaxis(arr, axis, 0)
        if mode in get_args(_Repeating):
            x = _repeated(x, widths, mode, reflect_type == "odd")
        else:
            before, after = (
                _margin(inward, widths[side], mode, values[axis, side], reaches[axis][side])
                for side, inward in enumerate([x, x[::-1]])
            )
            x = F.concat([before, x, after[::-1]])
        arr = F.moveaxis(x, 0, axis)
    return arr
