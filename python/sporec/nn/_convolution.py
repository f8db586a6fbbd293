"""Convolution layers."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.tensor import Tensor
from sporec.nn._linear import weight_named
from sporec.nn._pooling import Spatial
from sporec.nn._replay import replayed
from sporec.nn._sharding import INPUT, OUTPUT, Part
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, choice, integers, positive
from sporec.ops._convolution import convolve, convolve_transposed, extra_output
from sporec.ops._patches import image_patches
from sporec.ops._regions import merged
from sporec.ops._shapes import expand_dims
from sporec.ops._windows import Window, padded
from sporec_dialects import ShapeError

__all__ = [
    "Conv1d",
    "Conv1dTranspose",
    "Conv2d",
    "Conv2dTranspose",
    "Conv3d",
    "Conv3dTranspose",
    "Unfold",
]


class _Conv(Spatial):
    """With one spatial axis, the weight and the attributes have a height of 1, as in MindSpore."""

    _is_transposed: ClassVar[bool] = False
    _extra_output: Sizes = 0

    @public("Conv")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str | None = None,
        dtype: Any = float32,
    ) -> None:
        super().__init__()
        self.in_channels = positive(in_channels, "in_channels")
        self.out_channels = positive(out_channels, "out_channels")
        self.group = positive(group, "group")
        if in_channels % group or out_channels % group:
            raise ShapeError(
                f"cannot split {in_channels} and {out_channels} channels in {group} groups"
            )
        geometry = kernel_size, stride, pad_mode, padding, dilation
        self._window = window = Window.of(self._rank, *geometry, data_format=data_format)
        height = (1,) * (self._rank == 1)
        self.kernel_size, self.stride, self.dilation = (
            height + sizes for sizes in (window.sizes, window.strides, window.dilations)
        )
        self.pad_mode, self.padding, self.has_bias = pad_mode, padding, has_bias
        self.weight_init, self.bias_init = weight_init, bias_init
        self.data_format = data_format or ("NCDHW" if self._rank == 3 else "NCHW")
        filters, depth = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        shape = [filters, *self.kernel_size]
        shape.insert(window.channel_axis, depth // group)
        if height and isinstance(weight_init, Tensor) and weight_init.ndim == 3:
            weight_init = expand_dims(weight_init, 2)
        fan_in = math.prod(shape[1:])
        self.weight = weight_named("weight", weight_init, tuple(shape), fan_in, dtype)
        self.bias = (
            weight_named("bias", bias_init, (out_channels,), fan_in, dtype) if has_bias else None
        )

    def __init_subclass__(cls, rank: int | None = None) -> None:
        super().__init_subclass__(rank)
        if rank:
            named = public(cls.__name__.replace("d", "D"))  # as the primitive is
            cls._convolve = named(cls._convolve)  # type: ignore[method-assign]

    def _convolve(self, x: Tensor) -> Tensor:
        weight = merged(self.weight, 2, 2) if self._rank == 1 else self.weight
        operands = x, weight, self.bias, self._window, self.group
        if self._is_transposed:
            return convolve_transposed(*operands, self._extra_output)
        return convolve(*operands)

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return self._convolve(x)

    def extend_repr(self) -> str:
        names = "kernel_size", "stride", "pad_mode", "padding", "dilation", "group", "has_bias"
        sizes = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return sizes + "".join(f", {name}={getattr(self, name)}" for name in names)


class Conv1d(_Conv, rank=1): ...


class Conv2d(_Conv, rank=2):
    conv2d, bias_add = Part("Conv2D", INPUT, "weight"), Part("BiasAdd", OUTPUT, "bias")


class Conv3d(_Conv, rank=3): ...


class Conv1dTranspose(_Conv, rank=1):
    _is_transposed = True


class Conv2dTranspose(_Conv, rank=2):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """The other arguments are those of `Conv2d`, from `dilation`."""
        geometry = kernel_size, stride, pad_mode, padding
        super().__init__(in_channels, out_channels, *geometry, *args, **kwargs)
        self.output_padding = output_padding

    def _convolve(self, x: Tensor) -> Tensor:
        """Unlike the other transposes, MindSpore's fills its `output_padding` with zeros."""
        window, y = self._window, super()._convolve(x)
        extra = extra_output(self.output_padding, window)
        return window.in_format(padded(window.channels_last(y), (0, 0), extra)) if any(extra) else y


class Conv3dTranspose(_Conv, rank=3):
    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        pad_mode: str = "same",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        group: int = 1,
        output_padding: Sizes = 0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """The other arguments are those of `Conv3d`, from `has_bias`."""
        geometry = kernel_size, stride, pad_mode, padding, dilation
        super().__init__(in_channels, out_channels, *geometry, group, *args, **kwargs)
        self.output_padding = self._extra_output = extra_output(output_padding, self._window)


class Unfold(Cell):
    """Each of the sizes is (1, height, width, 1), though the input is NCHW."""

    @public("Unfold")
    def __init__(
        self,
        ksizes: Sequence[int],
        strides: Sequence[int],
        rates: Sequence[int],
        padding: str = "valid",
    ) -> None:
        super().__init__()
        choice(padding.lower(), "padding", ("same", "valid"))
        given = [integers(sizes, "sizes") for sizes in (ksizes, strides, rates)]
        if any(len(sizes) != 4 or sizes[::3] != (1, 1) or min(sizes) < 1 for sizes in given):
            raise ShapeError(f"needs sizes of the form (1, height, width, 1), got {given}")
        self._sizes, self.padding = tuple(sizes[1:3] for sizes in given), padding

    @replayed
    def construct(self, input_x: Tensor) -> Tensor:
        ksizes, strides, rates = self._sizes
        return image_patches(
            input_x, ksizes=ksizes, strides=strides, rates=rates, padding=self.padding
        )
