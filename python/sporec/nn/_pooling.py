"""Pooling layers."""

from typing import Any

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, choice
from sporec.ops._pooling import avg_pool, max_pool, max_pool_with_argmax
from sporec.ops._windows import Window
from sporec_dialects import ShapeError

__all__ = ["AvgPool2d", "MaxPool2d"]


class _Pool(Cell):
    def __init__(self, window: Window, data_format: str, **needs_pad: bool) -> None:
        super().__init__()
        choice(data_format, "data_format", ("NCHW", "NHWC"))
        for name, is_given in needs_pad.items():
            if is_given and window.pad_mode != "pad":
                raise ShapeError(f"takes '{name}' only when 'pad_mode' is 'pad'")
        self._window, self.format = window, data_format


class MaxPool2d(_Pool):
    @public("MaxPool2d")
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        window = Window.of(kernel_size, stride, pad_mode, padding, dilation)
        super().__init__(
            window, data_format, dilation=window.dilations != (1, 1), ceil_mode=ceil_mode
        )
        self.ceil_mode, self.return_indices = ceil_mode, return_indices

    @replayed
    def construct(self, x: Tensor) -> Any:
        pool = max_pool_with_argmax if self.return_indices else max_pool
        return pool(x, self._window, self.format, self.ceil_mode)


class AvgPool2d(_Pool):
    @public("AvgPool2d")
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        window = Window.of(kernel_size, stride, pad_mode, padding)
        super().__init__(
            window, data_format, ceil_mode=ceil_mode, divisor_override=divisor_override is not None
        )
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad
        self.divisor_override = divisor_override

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return avg_pool(
            x,
            self._window,
            self.format,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )
