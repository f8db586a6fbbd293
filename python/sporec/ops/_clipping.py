"""Scales gradients by their norms."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from sporec import _trees
from sporec._tape import public
from sporec.common.row_tensor import Gradient, dense, is_gradient
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Axes, within
from sporec.ops._float_status import all_finite
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._reductions import root
from sporec.ops._spellings import op, primitive
from sporec.ops._updating import Scalar
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import FLOATS

_Tensors = Gradient | Sequence[Gradient]


def _norm(tensors: _Tensors, power: float = 2) -> Tensor:
    """Of all their elements together."""
    leaves = [widened(dense(x)) for x in _trees.flatten(tensors, is_gradient)[0]]
    if not leaves:
        raise DTypeError("needs at least one Tensor")
    if math.isinf(power):
        reduce, join = (F.amax, F.maximum) if power > 0 else (F.amin, F.minimum)
        extremes = [reduce(abs(x)) for x in leaves if x.size]
        return functools.reduce(join, extremes) if extremes else leaves[0].sum()
    sums = [(x * x if power == 2 else abs(x) ** power).sum() for x in leaves]
    return functools.reduce(operator.add, sums) ** (1 / power)


def _scaled(tensors: _Tensors, factor: Tensor) -> Any:
    scaled = _trees.mapped(lambda x: (x * factor).astype(x.dtype), tensors, is_gradient)
    return tuple(scaled) if isinstance(scaled, list) else scaled


@op()
def clip_by_global_norm(x: _Tensors, clip_norm: float = 1.0, use_norm: Any = None) -> Any:
    if use_norm is not None:
        raise ShapeError(f"needs None for 'use_norm', got {use_norm}")
    if not isinstance(clip_norm, Tensor):
        within("(0, inf]", clip_norm=clip_norm)
    norm = _norm(x)
    return _scaled(x, F.where(norm <= clip_norm, 1, clip_norm / norm))


@op()
def clip_by_norm(
    x: _Tensors, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    if norm_type == 0:
        raise ShapeError("needs a 'norm_type' other than 0, since no scale changes a count")
    norm = _norm(x, norm_type)
    if error_if_nonfinite and not all_finite(norm):
        raise RuntimeError(f"clip_by_norm cannot clip gradients whose norm is {norm}")
    factor = max_norm / (norm + 1e-6)
    return _scaled(x, F.where(factor < 1, factor, 1))


@public("ClipByNorm")
def clip_along(x: Tensor, clip_norm: Tensor, axis: Axes) -> Tensor:
    """Limits the norm of each slice along `axis`."""
    if dtype_of(x) not in FLOATS or dtype_of(clip_norm) not in FLOATS:
        raise DTypeError(f"needs floats, got {x._type} and {clip_norm._type}")
    wide = widened(x)
    norm = root(F.sum(wide * wide, axis, True))
    return wide * clip_norm / F.maximum(norm, clip_norm)


@primitive("LARSUpdate")
def _lars_gradient(
    weight: Tensor,
    gradient: Tensor,
    norm_weight: Tensor,
    norm_gradient: Tensor,
    weight_decay: Scalar,
    learning_rate: Scalar,
    *,
    epsilon: float = 1e-5,
    hyperpara: float = 0.001,
    use_clip: bool = False,
) -> Tensor:
    """The decayed gradient, scaled to the weight's norm. The norms come squared."""
    norm = F.sqrt(norm_weight)
    trust = norm * hyperpara / (F.sqrt(norm_gradient) + norm * weight_decay + epsilon)
    if use_clip:
        trust = F.where(trust < learning_rate, trust / learning_rate, 1)
    return convert((gradient + weight * weight_decay) * trust, dtype_of(gradient))
