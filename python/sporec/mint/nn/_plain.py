"""The layers without parameters."""

from functools import partial

from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in
from sporec.mint.nn import functional as F
from sporec.nn import _padding, _shapes
from sporec.nn._functions import layer_class
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._dropout import probability

_AVERAGING = "kernel_size stride padding ceil_mode count_include_pad"
_PATCHES = "kernel_size dilation padding stride"
# Each layer's function, and the parameters of that which its constructor takes.
_CALLS = {
    "ELU": (F.elu, "alpha inplace"),
    "GELU": (F.gelu, "approximate"),
    "GLU": (F.glu, "dim"),
    "Hardshrink": (F.hardshrink, "lambd"),
    "Hardsigmoid": (F.hardsigmoid, ""),
    "Hardswish": (F.hardswish, ""),
    "Hardtanh": (F.hardtanh, "min_val max_val inplace"),
    "LogSigmoid": (F.logsigmoid, ""),
    "LogSoftmax": (F.log_softmax, "dim"),
    "Mish": (F.mish, ""),
    "ReLU": (F.relu, "inplace"),
    "ReLU6": (F.relu6, "inplace"),
    "SELU": (F.selu, ""),
    "SiLU": (F.silu, "inplace"),
    "Sigmoid": (F.sigmoid, ""),
    "Softmax": (F.softmax, "dim"),
    "Softshrink": (F.softshrink, "lambd"),
    "Tanh": (F.tanh, ""),
    "Threshold": (F.threshold, "threshold value inplace"),
    "AdaptiveAvgPool1d": (F.adaptive_avg_pool1d, "output_size"),
    "AdaptiveAvgPool2d": (F.adaptive_avg_pool2d, "output_size"),
    "AdaptiveAvgPool3d": (F.adaptive_avg_pool3d, "output_size"),
    "AdaptiveMaxPool1d": (F.adaptive_max_pool1d, "output_size return_indices"),
    "AdaptiveMaxPool2d": (F.adaptive_max_pool2d, "output_size return_indices"),
    "AvgPool1d": (F.avg_pool1d, _AVERAGING),
    "AvgPool2d": (F.avg_pool2d, f"{_AVERAGING} divisor_override"),
    "AvgPool3d": (F.avg_pool3d, f"{_AVERAGING} divisor_override"),
    "MaxPool2d": (F.max_pool2d, "kernel_size stride padding dilation return_indices ceil_mode"),
    "Flatten": (partial(F.flatten, start_dim=1), "start_dim end_dim"),
    "Fold": (F.fold, f"output_size {_PATCHES}"),
    "Unfold": (F.unfold, _PATCHES),
    "PixelShuffle": (F.pixel_shuffle, "upscale_factor"),
    "Upsample": (F.interpolate, "size scale_factor mode align_corners recompute_scale_factor"),
    "UpsamplingNearest2d": (F.interpolate, "size scale_factor"),
    "UpsamplingBilinear2d": (
        partial(F.interpolate, mode="bilinear", align_corners=True),
        "size scale_factor",
    ),
    "BCELoss": (F.binary_cross_entropy, "weight reduction"),
    "BCEWithLogitsLoss": (F.binary_cross_entropy_with_logits, "weight reduction pos_weight"),
    "CosineEmbeddingLoss": (F.cosine_embedding_loss, "margin reduction"),
    "CrossEntropyLoss": (F.cross_entropy, "weight ignore_index reduction label_smoothing"),
    "KLDivLoss": (F.kl_div, "reduction log_target"),
    "L1Loss": (F.l1_loss, "reduction"),
    "MSELoss": (F.mse_loss, "reduction"),
    "NLLLoss": (F.nll_loss, "weight ignore_index reduction"),
    "SmoothL1Loss": (F.smooth_l1_loss, "reduction beta"),
    "SoftMarginLoss": (F.soft_margin_loss, "reduction"),
}
globals().update({name: layer_class(name, *call, module=__name__) for name, call in _CALLS.items()})


class _Dropout(Cell):
    @public("Dropout")
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = probability(p, "p"), inplace


class Dropout(_Dropout):
    @replayed
    def construct(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    @replayed
    def construct(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Identity(_shapes.Identity):
    def __init__(self, *args: object, **kwargs: object) -> None:
        """It takes any arguments, so that it can stand in for any layer."""
        super().__init__()


class ZeroPad1d(_padding.ZeroPad2d):
    _rank = 1


class ZeroPad3d(_padding.ZeroPad2d):
    _rank = 3


__all__ = list(_CALLS)
__all__ += list(defined_in(globals()))
