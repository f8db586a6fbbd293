"""Mathematical functions as layers."""

from sporec._tape import public
from sporec.common.dtype import float32, int32
from sporec.common.tensor import Tensor
from sporec.nn._functions import layer_class, layers_in
from sporec.ops import functional as F
from sporec.ops._arguments import Axes


@public("Norm")
def _norm(x: Tensor, axis: Axes = (), keep_dims: bool = False) -> Tensor:
    return F.vector_norm(x, 2, axis, keep_dims)


@public("ReduceLogSumExp")
def _log_sum_exp(x: Tensor, axis: Axes, keep_dims: bool = False) -> Tensor:
    return F.logsumexp(x, axis, keep_dims)


@public("Range")
def _range(start: float, limit: float | None = None, delta: float = 1) -> Tensor:
    is_whole = not any(isinstance(number, float) for number in (start, limit, delta))
    bounds = (0, start) if limit is None else (start, limit)
    return F.arange(*bounds, delta, dtype=int32 if is_whole else float32)


@public("MatMul")
def _matmul(
    x1: Tensor, x2: Tensor, transpose_x1: bool = False, transpose_x2: bool = False
) -> Tensor:
    left = x1.mT if transpose_x1 and x1.ndim > 1 else x1
    return F.matmul(left, x2.mT if transpose_x2 and x2.ndim > 1 else x2)


@public("LBeta")
def _log_beta(x: Tensor, y: Tensor) -> Tensor:
    return F.lgamma(x) + F.lgamma(y) - F.lgamma(x + y)


DiGamma = layer_class("DiGamma", F.digamma, inputs="x")
IGamma = layer_class("IGamma", F.igamma, inputs="a x")
LBeta = layer_class("LBeta", _log_beta)
LGamma = layer_class("LGamma", F.lgamma, inputs="x")
MatMul = layer_class("MatMul", _matmul, "transpose_x1 transpose_x2")
Norm = layer_class("Norm", _norm, "axis keep_dims")
Range = layer_class("Range", _range, "start limit delta")
ReduceLogSumExp = layer_class("ReduceLogSumExp", _log_sum_exp, "axis keep_dims")

__all__ = list(layers_in(globals()))
