"""The gradients of gradient primitives."""

import functools
from collections.abc import Sequence
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import Sizes
from sporec.ops._operands import (
    check_alike,
    widened,
)
from sporec.ops._private.namespace import Namespace
from sporec.ops._private.normalization_grads import Format, batch_norm_grad, layer_norm_grad
from sporec.ops._private.pullbacks import pulled, stand_in
from sporec.ops._regions import merged
from sporec_dialects import ShapeError

_primitive = Namespace(globals()).primitive


def _pulled_back(function: Any, cotangents: Sequence[Tensor], *operands: Tensor) -> Any:
    """For a function with several results."""

    def product(*values: Tensor) -> Tensor:
        pairs = zip(function(*values), cotangents, strict=True)
        total: Tensor = F.addn([(widened(y) * widened(dy)).sum() for y, dy in pairs])
        return total

    return pulled(product, stand_in((), widened(operands[0])) + 1, *operands)


@_primitive("LayerNormGradGrad")
def _layer_norm_twice(
    x: Tensor,
    dy: Tensor,
    variance: Tensor,
    mean: Tensor,
    gamma: Tensor,
    *cotangents: Tensor,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
) -> Any:
    """For x, dy and gamma."""
    axes = {"begin_norm_axis": begin_norm_axis, "begin_params_axis": begin_params_axis}
    return _pulled_back(
        lambda x, dy, gamma: layer_norm_grad(x, dy, variance, mean, gamma, **axes),
        cotangents,
        x,
        dy,
        gamma,
    )


@_primitive("BatchNormGradGrad")
def _batch_norm_twice(
    x: Tensor,
    dy: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *cotangents: Tensor,
    is_training: bool = False,
    epsilon: float = 1e-5,
    data_format: Format = "NCHW",
) -> Any:
    """For x, dy and the scale."""
    once = functools.partial(
        batch_norm_grad, is_training=is_training, epsilon=epsilon, data_format=data_format
    )
    return _pulled_back(
        lambda x, dy, scale: once(dy, x, scale, mean, variance, mean), cotangents, x, dy, scale
    )


def _enter_extreme_twice(name: str, wins: Any) -> None:
    @_primitive(name)
    def gradient(
        x: Tensor, y: Tensor, ddx: Tensor, ddy: Tensor, *, grad_x: bool = True, grad_y: bool = True
    ) -> tuple[Tensor, ...]:
        """For x, y and dy. As in MindSpore, the flags only say which will be read."""
        check_alike(x, ddx)
        check_alike(y, ddy)
        return F.zeros_like(x), F.zeros_like(y), F.where(wins(x, y), ddx, ddy)


_enter_extreme_twice("MaximumGradGrad", F.greater_equal)
_enter_extreme_twice("MinimumGradGrad", F.less_equal)


def _enter_pool_twice(name: str) -> None:
    @_primitive(f"{name}GradGrad")
    def gradient(
        x: Tensor,
        y: Tensor,
        ddx: Tensor,
        *,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        pad_mode: str = "VALID",
    ) -> Any:
        pool = getattr(P, name)(kernel_size, strides, pad_mode)
        return pulled(lambda dy: pulled(pool, dy, x), ddx, y)


_enter_pool_twice("MaxPool")
_enter_pool_twice("MaxPool3D")


@_primitive("MaxPoolGradGradWithArgmax")
def _pool_twice_with_argmax(
    x: Tensor,
    ddx: Tensor,
    argmax: Tensor,
    *,
    kernel_size: Sizes = 1,
    strides: Sizes = 1,
    pad_mode: str = "VALID",
) -> Tensor:
    """`argmax` counts within a sample."""
    if (shape := P.MaxPool(kernel_size, strides, pad_mode)(x).shape) != argmax.shape:
        raise ShapeError(f"needs an 'argmax' of shape {list(shape)}, got {argmax._type}")
    return F.reshape(F.gather_elements(merged(ddx, 1, 3), 1, merged(argmax, 1, 3)), shape)
