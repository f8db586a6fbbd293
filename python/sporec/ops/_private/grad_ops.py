"""`_grad_ops`: the gradient primitives. These read results of the forward op, or differ from it."""

from collections.abc import Sequence
from typing import Any, Literal

from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._activations import SELU_ALPHA, SELU_SCALE
from sporec.ops._arguments import Sizes, integers
from sporec.ops._convolution import Conv2DTranspose
from sporec.ops._operands import (
    common_shape,
    convert,
    dtype_of,
    floating,
    in_floats,
    tensor,
)
from sporec.ops._private import normalization_grads, pullbacks, second_grads
from sporec.ops._private.namespace import Namespace
from sporec.ops._private.pullbacks import pulled, stand_in
from sporec.ops._regions import merged

_Reduction = Literal["none", "mean", "sum"]

_names = Namespace(globals())
_primitive = _names.primitive
_names.include(pullbacks, normalization_grads, second_grads)

_FORMULAS: dict[str, Any] = {
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "SqrtGrad": lambda y, dy: dy / (y * 2),
    "RsqrtGrad": lambda y, dy: dy * y * y * y * -0.5,
    "ReciprocalGrad": lambda y, dy: -dy * y * y,
    "InvGrad": lambda y, dy: -dy * y * y,
    "AsinhGrad": lambda y, dy: dy / F.cosh(y),
    "AcoshGrad": lambda y, dy: dy / F.sinh(y),
    "SoftmaxGrad": lambda y, dy: y * (dy - F.sum(y * dy, -1, True)),
    "EluGrad": lambda dy, y: F.where(y < 0, dy * (y + 1), dy),
    "SeluGrad": lambda dy, y: dy * F.where(y < 0, y + SELU_ALPHA * SELU_SCALE, SELU_SCALE),
    "SiLUGrad": lambda dy, x: pulled(F.silu, dy, x),
    "CholeskyGrad": lambda y, dy: pulled(F.cholesky, dy, y @ F.swapaxes(y, -1, -2)),
}


def _enter_formula(name: str) -> None:
    @_primitive(name)
    def gradient(first: Tensor, second: Tensor) -> Tensor:
        return convert(in_floats(_FORMULAS[name])(first, second), dtype_of(first))


for _name in _FORMULAS:
    _enter_formula(_name)


@_primitive("LogSoftmaxGrad")
@in_floats
def _log_softmax(y: Tensor, dy: Tensor, *, axis: int = -1) -> Tensor:
    return dy - F.exp(y) * F.sum(dy, axis, True)


@_primitive("DropoutGrad")
@in_floats
def _dropout(dy: Tensor, mask: Tensor, *, keep_prob: float = 0.5) -> Tensor:
    return dy * mask / keep_prob


def _enter_extreme(name: str, forward: Any) -> None:
    @_primitive(name)
    def gradient(
        x: Tensor, y: Tensor, dy: Tensor, *, grad_x: bool = True, grad_y: bool = True
    ) -> Any:
        """Gives both, as MindSpore does. The flags only say which will be read."""
        return pulled(forward, dy, x, y)


_enter_extreme("MaximumGrad", F.maximum)
_enter_extreme("MinimumGrad", F.minimum)


class _Conv2DBackpropFilter(Conv2DTranspose):
    """<conv(x, w), dy> is <x, transposed(dy, w)>, so the two have one gradient for w."""

    @public("Conv2DBackpropFilter")
    def __call__(self, dy: Tensor, x: Tensor, filter_sizes: Sequence[int]) -> Any:
        transposed = super().__call__
        return pulled(lambda w: transposed(dy, w, x.shape), x, stand_in(filter_sizes, dy))


_Conv2DBackpropFilter.__name__ = "Conv2DBackpropFilter"
_names.enter("Conv2DBackpropFilter", _Conv2DBackpropFilter)


@_primitive("AvgPool3DGrad")
def _avg_pool3d(
    shape: Sizes | Tensor,
    dy: Tensor,
    *,
    kernel_size: Sizes = 1,
    strides: Sizes = 1,
    pads: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int = 0,
    data_format: Literal["NCDHW"] = "NCDHW",
    pad_mode: str = "pad",
) -> Any:
    counting = ceil_mode, count_include_pad, divisor_override
    pool = P.AvgPool3D(kernel_size, strides, pad_mode, pads, *counting, data_format)
    return pulled(pool, dy, stand_in(shape, dy))


def _enter_adaptive(rank: int) -> None:
    @_primitive(f"AdaptiveAvgPool{rank}DGrad")
    def average(dy: Tensor, shape: Sizes | Tensor) -> Any:
        pool = getattr(P, f"AdaptiveAvgPool{rank}D")(dy.shape[-rank:])
        return pulled(pool, dy, stand_in(shape, dy))

    @_primitive(f"AdaptiveMaxPool{rank}DGrad")
    def largest(dy: Tensor, x: Tensor, argmax: Tensor) -> Tensor:
        """`argmax` counts within a channel."""
        flat = [merged(v, v.ndim - rank, rank) for v in (F.zeros_like(x), argmax, dy)]
        return F.reshape(F.tensor_scatter_elements(*flat, -1, "add"), x.shape)


_enter_adaptive(2)
_enter_adaptive(3)


@_primitive("MirrorPadGrad")
def _mirror_pad(dy: Tensor, paddings: Tensor, *, mode: str = "REFLECT") -> Any:
    widths = integers(paddings.sum(1), "paddings")
    shape = [size - width for size, width in zip(dy.shape, widths, strict=True)]
    return pulled(lambda x: P.MirrorPad(mode)(x, paddings), dy, stand_in(shape, dy))


@_primitive("ROIAlignGrad")
def _roi_align(
    dy: Tensor,
    rois: Tensor,
    shape: Sizes | Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
) -> Any:
    align = P.ROIAlign(pooled_height, pooled_width, spatial_scale, sample_num)
    return pulled(lambda x: align(x, rois), dy, stand_in(shape, dy))


@_primitive("NLLLossGrad")
def _nll_loss(
    logits: Tensor,
    dy: Tensor,
    labels: Tensor,
    weight: Tensor,
    total_weight: Tensor,
    *,
    reduction: _Reduction = "mean",
    ignore_index: int = -100,
) -> Any:
    loss = P.NLLLoss("none" if reduction == "none" else "sum", ignore_index)
    dy = dy / total_weight if reduction == "mean" else dy
    return pulled(lambda x: loss(x, labels, weight), dy, logits)


@_primitive("PadV3Grad")
def _pad_v3(
    dy: Tensor,
    paddings: Sizes | Tensor,
    *,
    mode: Literal["reflect", "edge", "circular"] = "reflect",
    paddings_contiguous: bool = True,
) -> Any:
    widths, shape = integers(paddings, "paddings"), list(dy.shape)
    for at, width in enumerate(widths):
        shape[-1 - (at // 2 if paddings_contiguous else at % (len(widths) // 2))] -= width
    pad = P.PadV3(mode, paddings_contiguous)
    return pulled(lambda x: pad(x, widths), dy, stand_in(shape, dy))


@_primitive("AffineGridGrad")
def _affine_grid(dy: Tensor, size: Sizes | Tensor, *, align_corners: bool = False) -> Any:
    theta = stand_in((len(dy), dy.shape[-1], dy.shape[-1] + 1), dy)
    return pulled(lambda x: F.affine_grid(x, size, align_corners), dy, theta)


@_primitive("MedianGrad")
def _median(
    dy: Tensor,
    x: Tensor,
    y: Tensor,
    indices: Tensor | None = None,
    *,
    global_median: bool = False,
    axis: int = 0,
    keep_dims: bool = False,
) -> Tensor:
    """The elements that equal a global median share its gradient."""
    dy = convert(dy, floating(dtype_of(x)))
    if global_median:
        return F.where(x == y, dy / convert((x == y).sum(), dtype_of(dy)), 0)
    at, dy = (v if keep_dims else F.expand_dims(v, axis) for v in (tensor(indices), dy))
    return F.tensor_scatter_elements(stand_in(x.shape, dy), at, dy, axis)


@_primitive("IgammaGradA")
def _igamma(a: Tensor, x: Tensor) -> Any:
    a = F.broadcast_to(a, common_shape(a.shape, x.shape))
    return pulled(lambda a: F.igamma(a, x), F.ones_like(a), a)


@_primitive("ConcatOffset")
def _concat_offset(inputs: Sequence[Tensor], *, N: int = 2, axis: int = 0) -> Tensor:
    """Where each input starts in the concatenation. `N` is the count, which is seen here."""
    rank, start, rows = F.concat(inputs, axis).ndim, 0, []
    for x in inputs:
        rows.append([start * (at == axis % rank) for at in range(rank)])
        start += x.shape[axis]
    return Tensor(rows)
