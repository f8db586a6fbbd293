"""Convolutions that round their weights with a BatchNorm folded in, as they will be deployed."""

from typing import Any, Self

import numpy as np

from sporec._tape import public
from sporec.common.dtype import QuantDtype
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._convolution import Conv2d
from sporec.nn._normalization import BatchNorm2d
from sporec.nn._quantized_layers import ConvQuant, check_replaceable
from sporec.nn._quantized_observer import QuantConfig, quant_config_default
from sporec.nn._replay import replayed
from sporec.ops._arguments import Sizes, non_negative
from sporec.ops._arithmetic import sqrt
from sporec.ops._effects import assign, assign_add, stop_gradient
from sporec.ops._logic import where
from sporec.ops._normalization import batch_norm_with_moments, moments, track
from sporec.ops._operands import convert, dtype_of, real, spread
from sporec_dialects import ShapeError

__all__ = ["Conv2dBnFoldQuant", "Conv2dBnFoldQuantOneConv"]

_LEAST_FACTOR = 1e-12  # to divide by: a gradient may square it
_MOST_STEPS = np.iinfo(np.int32).max


def _along(per_channel: Tensor, axis: int, x: Tensor) -> Tensor:
    return spread(per_channel, (axis,), x.shape)


class _Folding(ConvQuant):
    """`momentum` is the weight of the old moving statistics.

    The arithmetic runs under the name BatchNorm, which mixed precision leaves in f32.
    """

    def _fold(self, batchnorm: BatchNorm2d, fake: bool) -> None:
        check_replaceable(batchnorm, BatchNorm2d)
        own = self.weight.shape[0], "NCHW" if self._window.channel_axis == 1 else "NHWC"
        if (given := (batchnorm.num_features, batchnorm.format)) != own:
            raise ShapeError(f"needs a BatchNorm2d of the channels and format {own}, got {given}")
        self.gamma, self.beta = batchnorm.gamma, batchnorm.beta
        self.moving_mean, self.moving_variance = batchnorm.moving_mean, batchnorm.moving_variance
        self.eps, self.momentum, self.fake = batchnorm.eps, 1 - batchnorm.momentum, fake
        self.format, self.use_batch_statistics = batchnorm.format, batchnorm.use_batch_statistics

    def _uses_batch(self) -> bool:
        return self.training if self.use_batch_statistics is None else self.use_batch_statistics

    def _moving(self) -> tuple[Tensor, Tensor]:
        mean, variance = stop_gradient((real(self.moving_mean), real(self.moving_variance)))
        return mean, variance

    def _shift(self, mean: Tensor, factor: Tensor) -> Tensor:
        """What is added to the convolution, once that is scaled by the factor."""
        return real(self.beta) + (-mean if self.bias is None else real(self.bias) - mean) * factor

    @public("BatchNorm")
    def _folded(self) -> tuple[Tensor, Tensor, Tensor]:
        """The weight and the bias with the moving statistics folded in, and their factor."""
        mean, variance = self._moving()
        factor, dtype = real(self.gamma) / sqrt(variance + self.eps), dtype_of(self.weight)
        weight = real(self.weight) * _along(factor, 0, self.weight)
        return convert(weight, dtype), convert(self._shift(mean, factor), dtype), factor

    def _rounded(self, weight: Tensor) -> Tensor:
        return self.fake_quant_weight(weight) if self.fake else weight

    def extend_repr(self) -> str:
        return f"{super().extend_repr()}, fake={self.fake}, momentum={self.momentum:g}"


class Conv2dBnFoldQuantOneConv(_Folding):
    """BatchNorm(conv(x, fake_quant(weight * factor)) / factor + bias).

    The factor is gamma over the moving standard deviation.
    """

    @public("Conv2dBnFoldQuantOneConv")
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
        eps: float = 1e-5,
        momentum: float = 0.997,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        beta_init: Any = "zeros",
        gamma_init: Any = "ones",
        mean_init: Any = "zeros",
        var_init: Any = "ones",
        fake: bool = True,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        inits = gamma_init, beta_init, mean_init, var_init
        self._adopt(conv, quant_config, quant_dtype)
        self._fold(BatchNorm2d(out_channels, eps, momentum, True, *inits), fake)
        self.update_parameters_name()

    @classmethod
    @public("Conv2dBnFoldQuantOneConv")
    def from_float(
        cls,
        conv: Conv2d,
        batchnorm: BatchNorm2d,
        *,
        fake: bool = True,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
    ) -> Self:
        """One with the two layers' settings and their very parameters."""
        self = cls._blank()
        self._adopt(conv, quant_config, quant_dtype)
        self._fold(batchnorm, fake)
        return self

    @public("BatchNorm")
    def _unfolded(self, rounded: Tensor, factor: Tensor) -> Tensor:
        """Dividing the weight costs less than dividing the convolution.

        A channel whose gamma is 0 gives beta with any weight. It takes the float one, so that its
        statistics stay true and its gamma has a gradient to leave 0 by.
        """
        is_off = abs(factor) < _LEAST_FACTOR
        weight = real(rounded) * _along(1 / where(is_off, 1, factor), 0, rounded)
        weight = where(_along(is_off, 0, weight), real(self.weight), weight)
        return convert(weight, dtype_of(rounded))

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        weight, bias, factor = self._folded()
        if not self._uses_batch():
            return self._convolve(x, self._rounded(weight), bias)
        return batch_norm_with_moments(
            self._convolve(x, self._unfolded(self._rounded(weight), factor), self.bias),
            *(self.gamma, self.beta, self.moving_mean, self.moving_variance),
            is_training=True,
            epsilon=self.eps,
            momentum=1 - self.momentum,
            data_format=self.format,
        )[0]


class Conv2dBnFoldQuant(_Folding):
    """Takes the batch's statistics from a second, float convolution.

    After `freeze_bn` training calls, which `step` counts, it keeps to the moving ones.
    """

    @public("Conv2dBnFoldQuant")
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
        eps: float = 1e-5,
        momentum: float = 0.997,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        beta_init: Any = "zeros",
        gamma_init: Any = "ones",
        mean_init: Any = "zeros",
        var_init: Any = "ones",
        fake: bool = True,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
        freeze_bn: int = 100000,
    ) -> None:
        super().__init__()
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        conv = Conv2d(in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)
        inits = gamma_init, beta_init, mean_init, var_init
        self._adopt(conv, quant_config, quant_dtype)
        self._fold(BatchNorm2d(out_channels, eps, momentum, True, *inits), fake)
        self._freeze_at(freeze_bn)
        self.update_parameters_name()

    @classmethod
    @public("Conv2dBnFoldQuant")
    def from_float(
        cls,
        conv: Conv2d,
        batchnorm: BatchNorm2d,
        *,
        fake: bool = True,
        quant_config: QuantConfig = quant_config_default,
        quant_dtype: QuantDtype | None = None,
        freeze_bn: int = 100000,
    ) -> Self:
        """One with the two layers' settings and their very parameters."""
        self = cls._blank()
        self._adopt(conv, quant_config, quant_dtype)
        self._fold(batchnorm, fake)
        self._freeze_at(freeze_bn)
        return self

    def _freeze_at(self, freeze_bn: int) -> None:
        self.freeze_bn = non_negative(freeze_bn, "freeze_bn")
        self.step = Parameter(np.zeros(1, np.int32), "step", requires_grad=False)

    @public("BatchNorm")
    def _corrected(self, y: Tensor, plain: Tensor) -> Tensor:
        """Trades the moving statistics in y for those of `plain`, the float convolution."""
        axis, (old_mean, old_variance) = self._window.channel_axis, self._moving()
        is_live = self.step < min(self.freeze_bn, _MOST_STEPS)
        mean, variance = moments(real(plain), tuple(a for a in range(y.ndim) if a != axis))
        moved = Tensor(self.moving_mean), Tensor(self.moving_variance)
        track(moved, mean, variance, plain.size // mean.size, 1 - self.momentum)
        for moving, new in zip((self.moving_mean, self.moving_variance), moved, strict=True):
            assign(moving, where(is_live, new, moving))
        deviation = sqrt(where(is_live, variance, old_variance) + self.eps)
        scale = sqrt(old_variance + self.eps) / deviation
        shift = self._shift(where(is_live, mean, old_mean), real(self.gamma) / deviation)
        return convert(real(y) * _along(scale, axis, y) + _along(shift, axis, y), dtype_of(y))

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        weight, bias, _ = self._folded()
        if self._uses_batch() and self.freeze_bn:
            plain = self._convolve(x, self.weight, self.bias)
            y = self._corrected(self._convolve(x, self._rounded(weight), None), plain)
        else:
            y = self._convolve(x, self._rounded(weight), bias)
        if self.training:
            assign_add(self.step, 1)
        return y

    def extend_repr(self) -> str:
        return f"{super().extend_repr()}, freeze_bn={self.freeze_bn}"
