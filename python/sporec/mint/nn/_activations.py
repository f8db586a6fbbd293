"""Activations and dropout, most of which can write their result to their input."""

from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in, op
from sporec.ops import functional as F


def _stored(result: Tensor, input: Tensor, inplace: bool) -> Tensor:
    return input.copy_(result) if inplace else result


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return _stored(F.relu6(input), input, inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _stored(F.silu(input), input, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return _stored(F.elu(input, alpha), input, inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """An element at a bound has no gradient, where in `ops` it has half."""
    result = F.hardtanh(input, min_val, max_val)
    is_at_bound = (input == min_val) | (input == max_val)
    return _stored(F.where(is_at_bound, F.stop_gradient(result), result), input, inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    return _stored(F.threshold(input, threshold, value), input, inplace)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    return _stored(F.dropout(input, p, training), input, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    return _stored(F.dropout2d(input, p, training), input, inplace)


def relu_(input: Tensor) -> Tensor:
    return F.relu(input, inplace=True)


def sigmoid_(input: Tensor) -> Tensor:
    return input.sigmoid_()


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    return elu(input, alpha, inplace=True)


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    return hardtanh(input, min_val, max_val, inplace=True)


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    return input.copy_(F.threshold(input, threshold, value))


@op
def leaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """At 0 it has the negative slope, where that of `ops` has the mean of both."""
    return F.where(input > 0, input, input * F.cast(negative_slope, input.dtype))


@op
def glu(input: Tensor, dim: int = -1) -> Tensor:
    return F.glu(input, dim)


def _class_axis(x: Tensor, dim: int | None) -> int:
    """By default that of the channels, which come first in one or three dimensions."""
    return int(x.ndim not in (0, 1, 3)) if dim is None else dim


@op
def softmax(input: Tensor, dim: int | None = None, dtype: Type | None = None) -> Tensor:
    return F.softmax(input, _class_axis(input, dim), dtype=dtype)


@op
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Type | None = None) -> Tensor:
    return F.log_softmax(input.astype(dtype or input.dtype), _class_axis(input, dim))


__all__ = list(defined_in(globals()))
