"""Rules for the gradients in an exported training step, beyond those of `_private.grad_ops`."""

from collections.abc import Callable
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._private.pullbacks import pulled


def _layer_norm(
    x: Tensor,
    dy: Tensor,
    variance: Tensor,
    mean: Tensor,
    gamma: Tensor,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float = 1e-12,
) -> Any:
    norm = P.LayerNorm(begin_norm_axis, begin_params_axis, epsilon)
    return pulled(norm, dy, x, gamma, F.zeros_like(gamma))


def _group_norm(
    dy: Tensor, x: Tensor, mean: Tensor, factor: Tensor, gamma: Tensor, groups: int, *wanted: bool
) -> Any:
    """It has the forward op's moments, and not its epsilon."""
    rows, factor = (len(x), groups, -1), factor[..., None]
    standard = (x.reshape(rows) - mean[..., None]) * factor
    scaled = (dy.reshape(*x.shape[:2], -1) * gamma[:, None]).reshape(rows)
    dx = scaled - scaled.mean(2, True) - standard * (scaled * standard).mean(2, True)
    sums = (y.sum((0, *range(2, x.ndim))) for y in (dy * standard.reshape(x.shape), dy))
    return (dx * factor).reshape(x.shape), *sums


RULES: dict[str, Callable[..., Any]] = {
    "SoftmaxBackward": lambda dy, y, dim: y * (dy - (y * dy).sum(dim, keepdims=True)),
    "LayerNormGrad": _layer_norm,
    "GroupNormGrad": _group_norm,
}
