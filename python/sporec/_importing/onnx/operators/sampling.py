"""Operators that read an image at points that are data."""

import math
from typing import Any

from sporec._importing.onnx.operators.windows import Sizes, window_of
from sporec._importing.onnx.rules import choice, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._operands import convert, dtype_of, spread, widened

_MODES = {"linear": "bilinear", "cubic": "bicubic"} | {
    x: x for x in ("bilinear", "bicubic", "nearest")
}


@rule("GridSample")
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: Any = "zeros",
) -> Tensor:
    choice(mode, "mode", _MODES)
    choice(x.ndim - 2, "a rank", (2, 3))
    return F.grid_sample(x, grid, _MODES[mode], padding_mode, bool(align_corners))


@rule("RoiAlign")
def _roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    opset: int,
) -> Tensor:
    choice(mode, "mode", ("avg",))
    choice(coordinate_transformation_mode, "the coordinates", ("half_pixel", "output_half_pixel"))
    corners = widened(rois) * spatial_scale
    if is_shifted := opset >= 16 and coordinate_transformation_mode == "half_pixel":
        corners = corners - Tensor([0.5, 0.5, 1.5, 1.5])  # our own ends are then inclusive
    regions = F.concat([convert(F.expand_dims(batch_indices, 1), dtype_of(corners)), corners], 1)
    y = P.ROIAlign(output_height, output_width, 1.0, sampling_ratio, int(is_shifted))(x, regions)
    if is_shifted and sampling_ratio <= 0:  # a region with no area then has no points to sample
        y = F.where(spread(F.all(rois[:, 2:] > rois[:, :2], 1), (0,), y.shape), y, 0)
    return y


@rule("DeformConv")
def _deform_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sizes = (),
    group: int = 1,
    kernel_shape: Sizes = (),
    offset_group: int = 1,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    choice(x.ndim - 2, "a rank", (2,))
    window = window_of(None, kernel_shape or w.shape[2:], "NOTSET", pads, strides, dilations)
    taps = offset_group * math.prod(window.sizes)
    down, across = F.unstack(F.reshape(offset, (len(x), taps, 2, *offset.shape[2:])), 2)
    offsets = F.concat([across, down, F.ones_like(down) if mask is None else mask], 1)
    geometry = window.sizes, window.strides, window.widths, b, window.dilations
    return F.deformable_conv2d(x, w, offsets, *geometry, group, offset_group)
