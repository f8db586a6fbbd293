"""Pooling layers."""

from collections.abc import Sequence
from typing import Any, ClassVar

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn._sharding import Part
from sporec.nn.cell import Cell
from sporec.ops._adaptive_pooling import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    fractional_max_pool,
)
from sporec.ops._arguments import Sizes, positive
from sporec.ops._pooling import averages, lp_pool, max_pool, max_pool_with_argmax
from sporec.ops._unpooling import max_unpool
from sporec.ops._windows import Window, any_batch
from sporec_dialects import ShapeError

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class Spatial(Cell):
    """One of several layers that differ only in `rank`, their number of spatial axes."""

    _rank: ClassVar[int]

    def __init_subclass__(cls, rank: int | None = None) -> None:
        super().__init_subclass__()
        if rank:
            cls._rank = rank


class _Pool(Spatial):
    def __init__(self, window: Window, kernel_size: Sizes, stride: Sizes) -> None:
        super().__init__()
        self._window, self.pad_mode = window, window.pad_mode.upper()
        self.kernel_size, self.stride = kernel_size, stride

    def extend_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, pad_mode={self.pad_mode}"


class _MaxPool(_Pool):
    @public("MaxPool")
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str | None = None,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, dilation, ceil_mode
        window = Window.of(self._rank, *geometry, data_format)
        if window.pad_mode != "pad" and (max(window.dilations) > 1 or return_indices or ceil_mode):
            raise ShapeError(
                "takes 'dilation', 'return_indices' and 'ceil_mode' only when 'pad_mode' is 'pad'"
            )
        super().__init__(window, kernel_size, stride)
        self.return_indices = return_indices

    @replayed
    def construct(self, x: Tensor) -> Any:
        pool = max_pool_with_argmax if self.return_indices else max_pool
        return any_batch(pool, self._rank, x, self._window)


class _AvgPool(_Pool):
    @public("AvgPool")
    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str | None = None,
    ) -> None:
        geometry = kernel_size, stride, pad_mode, padding, 1, ceil_mode
        super().__init__(Window.of(self._rank, *geometry, data_format), kernel_size, stride)
        if divisor_override is not None:
            positive(divisor_override, "divisor_override")
        self._divisors = count_include_pad, divisor_override

    @replayed
    def construct(self, x: Tensor) -> Any:
        return any_batch(averages, self._rank, x, self._window, *self._divisors)


class _LPPool(Spatial):
    @public("LPPool")
    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return lp_pool(self._rank, x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveAvgPool(Spatial):
    @public("AdaptiveAvgPool")
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = _checked(output_size)

    @replayed
    def construct(self, input: Tensor) -> Any:
        return adaptive_avg_pool(self._rank, input, self.output_size)


class _AdaptiveMaxPool(Spatial):
    @public("AdaptiveMaxPool")
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = _checked(output_size), return_indices

    @replayed
    def construct(self, input: Tensor) -> Any:
        return adaptive_max_pool(self._rank, input, self.output_size, self.return_indices)


def _checked(output_size: OutputSize) -> OutputSize:
    for size in output_size if isinstance(output_size, Sequence) else [output_size]:
        if size is not None:
            positive(size, "output_size")
    return output_size


class _FractionalMaxPool(Spatial):
    @public("FractionalMaxPool")
    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        self._arguments = kernel_size, output_size, output_ratio, return_indices, _random_samples

    def construct(self, input: Tensor) -> Any:
        return fractional_max_pool(self._rank, input, *self._arguments)


class _MaxUnpool(Spatial):
    @public("MaxUnpool")
    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    @replayed
    def construct(
        self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        geometry = self.kernel_size, self.stride, self.padding
        return max_unpool(self._rank, x, indices, *geometry, output_size)


class MaxPool1d(_MaxPool, rank=1): ...


class MaxPool2d(_MaxPool, rank=2):
    max_pool = Part("MaxPool")


class MaxPool3d(_MaxPool, rank=3): ...


class AvgPool1d(_AvgPool, rank=1): ...


class AvgPool2d(_AvgPool, rank=2):
    avg_pool = Part("AvgPool")


class AvgPool3d(_AvgPool, rank=3): ...


class LPPool1d(_LPPool, rank=1): ...


class LPPool2d(_LPPool, rank=2): ...


class AdaptiveAvgPool1d(_AdaptiveAvgPool, rank=1): ...


class AdaptiveAvgPool2d(_AdaptiveAvgPool, rank=2): ...


class AdaptiveAvgPool3d(_AdaptiveAvgPool, rank=3): ...


class AdaptiveMaxPool1d(_AdaptiveMaxPool, rank=1): ...


class AdaptiveMaxPool2d(_AdaptiveMaxPool, rank=2): ...


class AdaptiveMaxPool3d(_AdaptiveMaxPool, rank=3): ...


class FractionalMaxPool2d(_FractionalMaxPool, rank=2): ...


class FractionalMaxPool3d(_FractionalMaxPool, rank=3): ...


class MaxUnpool1d(_MaxUnpool, rank=1): ...


class MaxUnpool2d(_MaxUnpool, rank=2): ...


class MaxUnpool3d(_MaxUnpool, rank=3): ...
