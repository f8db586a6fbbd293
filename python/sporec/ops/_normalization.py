"""Batch normalization."""

from sporec._tape import apply
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add, div, mul, sqrt, sub
from sporec.ops._effects import assign, stop_gradient
from sporec.ops._operands import convert, dtype_of, spread, tensor, widened
from sporec.ops._reductions import reduce
from sporec.ops._spellings import op
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import FLOATS


def _track(running: Tensor, batch: Tensor, momentum: float, correction: float = 1) -> None:
    if not isinstance(running, Parameter):
        raise DTypeError("needs Parameters for the running statistics when training")
    moved = add(mul(running, 1 - momentum), mul(batch, momentum * correction))
    assign(running, convert(stop_gradient(moved), dtype_of(running)))


@op()
def batch_norm(
    input_x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of [N, C, ...]. `momentum` is the weight of the new batch."""
    if dtype_of(input_x) not in FLOATS:
        raise DTypeError(f"needs a floating-point input, got {input_x._type}")
    for given in (running_mean, running_var, weight, bias):
        if input_x.ndim < 2 or tensor(given).shape != input_x.shape[1:2]:
            raise ShapeError(f"needs an input of {given.size} channels, got {input_x._type}")
    x = widened(input_x)
    if training:
        axes, count = (0, *range(2, x.ndim)), x.size // x.shape[1]
        mean, variance = div(reduce("sum", x, axes), count), apply(core.Variance(axes), x)
        _track(running_mean, mean, momentum)
        _track(running_var, variance, momentum, count / max(count - 1, 1))
    else:
        mean, variance = stop_gradient((widened(running_mean), widened(running_var)))
    scale = div(weight, sqrt(add(variance, eps)))
    mean, scale, bias = (spread(v, (1,), x.shape) for v in (mean, scale, bias))
    return convert(add(mul(sub(x, mean), scale), bias), dtype_of(input_x))
