"""The layout and padding that convolution and pooling share."""

from collections.abc import Sequence
from typing import NamedTuple

from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, choice, integers, pair
from sporec.ops._operands import tensor
from sporec.ops._shapes import transpose
from sporec_dialects import ShapeError
from sporec_dialects.tensors import Ints


def channels_last(x: Tensor, data_format: str) -> Tensor:
    """The dialect's layout. The passes cancel these transposes between layers."""
    choice(data_format, "data_format", ("NCHW", "NHWC"))
    if tensor(x).ndim != 4:
        raise ShapeError(f"needs a 4-dimensional {data_format} input, got {x._type}")
    return transpose(x, (0, 2, 3, 1)) if data_format == "NCHW" else x


def in_format(x: Tensor, data_format: str) -> Tensor:
    return transpose(x, (0, 3, 1, 2)) if data_format == "NCHW" else x


class Window(NamedTuple):
    """A window that slides over height and width."""

    sizes: Ints
    strides: Ints
    dilations: Ints
    pad_mode: str
    low: Ints
    high: Ints

    @staticmethod
    def of(
        kernel_size: Sizes, stride: Sizes, pad_mode: str, padding: Sizes = 0, dilation: Sizes = 1
    ) -> "Window":
        """`padding` is one width, (height, width), or (top, bottom, left, right)."""
        mode, widths = str(pad_mode).lower(), integers(padding, "padding")
        choice(mode, "pad_mode", ("same", "valid", "pad"))
        if len(widths) not in (1, 2, 4) or min(widths) < 0:
            raise ShapeError(f"needs 1, 2 or 4 widths of at least 0 for 'padding', got {padding}")
        if mode != "pad" and any(widths):
            raise ShapeError(f"needs 'padding' of 0 when 'pad_mode' is {mode!r}, got {padding}")
        sides = tuple(width for width in widths for _ in range(4 // len(widths)))
        sizes, strides = pair(kernel_size, "kernel_size"), pair(stride, "stride")
        return Window(sizes, strides, pair(dilation, "dilation"), mode, sides[::2], sides[1::2])

    def padding(self, space: Sequence[int], ceil_mode: bool = False) -> tuple[Ints, Ints]:
        """The widths before and after each axis of an image of size `space`."""
        low, high = list(self.low), list(self.high)
        for axis, size in enumerate(space):
            stride, span = self.strides[axis], (self.sizes[axis] - 1) * self.dilations[axis] + 1
            if self.pad_mode == "same":
                total = max((-(-size // stride) - 1) * stride + span - size, 0)
                low[axis], high[axis] = total // 2, total - total // 2
            elif ceil_mode:
                slack = low[axis] + size + high[axis] - span
                last = -(-slack // stride) * stride
                if last < low[axis] + size:  # a window may not start in the padding after
                    high[axis] += last - slack
        return tuple(low), tuple(high)
