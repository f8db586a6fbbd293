"""Operators that combine the elements along axes."""

import math
from collections.abc import Callable

from sporec._importing.onnx.operators.shapes import flatten
from sporec._importing.onnx.rules import Int, Ints, rule
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import axis_of
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._reductions import restored
from sporec.ops._sorting import order_of, picked
from sporec_dialects import ops as core
from sporec_dialects.tensors import F64, FLOATS, I64

Axes = tuple[int, ...]


def _combined(kind: str, x: Tensor, axes: Axes) -> Tensor:
    """Unlike our own ops, it gives the identity for no elements."""
    return apply(core.Reduce(kind, axes), x) if axes else x


def _sum(x: Tensor, axes: Axes) -> Tensor:
    return _combined("sum", x, axes)


def _real(x: Tensor) -> Tensor:
    return x if dtype_of(x) in FLOATS else convert(x, F64)


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    largest = F.stop_gradient(_combined("max", x := _real(x), axes))
    shift = F.where(F.isfinite(largest), largest, 0)
    return F.log(_sum(F.exp(x - restored(shift, axes, x)), axes)) + shift


_REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "Sum": _sum,
    "Prod": lambda x, axes: _combined("prod", x, axes),
    "Max": lambda x, axes: _combined("max", x, axes),
    "Min": lambda x, axes: _combined("min", x, axes),
    "Mean": lambda x, axes: _sum(_real(x), axes) / math.prod(x.shape[axis] for axis in axes),
    "L1": lambda x, axes: _sum(F.abs(x), axes),
    "L2": lambda x, axes: F.sqrt(_sum(F.square(_real(x)), axes)),
    "SumSquare": lambda x, axes: _sum(x * x, axes),
    "LogSum": lambda x, axes: F.log(_sum(_real(x), axes)),
    "LogSumExp": _log_sum_exp,
}


def _reduction(combine: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor, axes: Ints = (), *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        given = axes if axes or noop_with_empty_axes else range(x.ndim)
        chosen = tuple(sorted({axis_of(axis, x.ndim) for axis in given}))
        y = convert(combine(widened(x), chosen), dtype_of(x))
        kept = [1 if axis in chosen else size for axis, size in enumerate(x.shape)]
        return F.reshape(y, kept) if keepdims else y

    return reduce


for _name, _combine in _REDUCTIONS.items():
    rule(f"Reduce{_name}")(_reduction(_combine))


@rule("GlobalAveragePool")
def _global_average_pool(x: Tensor) -> Tensor:
    return _reduction(_REDUCTIONS["Mean"])(x, range(2, x.ndim), noop_with_empty_axes=1)


@rule("GlobalMaxPool")
def _global_max_pool(x: Tensor) -> Tensor:
    return _reduction(_REDUCTIONS["Max"])(x, range(2, x.ndim), noop_with_empty_axes=1)


def _position(find: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def position(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        at = convert(
            find(F.flip(x, (axis,)) if select_last_index else x, axis, bool(keepdims)), I64
        )
        return x.shape[axis] - 1 - at if select_last_index else at

    return position


rule("ArgMax")(_position(F.argmax))
rule("ArgMin")(_position(F.argmin))


def _along_lines(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    def along(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
        """Before opset 13, a line was all the axes from `axis` on."""
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        if axis_of(axis := 1 if axis is None else axis, x.ndim) == x.ndim - 1:
            return function(x, -1)
        return F.reshape(function(flatten(x, axis=axis), -1), x.shape)

    return along


def _hardmax(x: Tensor, axis: int) -> Tensor:
    positions = apply(core.Iota(axis_of(axis, x.ndim), x.shape, I64))
    return convert(positions == F.argmax(x, axis, True), dtype_of(x))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """The largest term is taken out of the sum, so that a probability near 1 keeps its digits."""
    axes = (axis_of(axis, x.ndim),)
    wide = widened(x)
    wide = wide - restored(F.stop_gradient(_combined("max", wide, axes)), axes, x)
    ones = convert(wide == 0, dtype_of(wide))
    others = _sum(F.exp(wide) - ones, axes) + (_sum(ones, axes) - 1)
    return convert(wide - restored(F.log1p(others), axes, x), dtype_of(x))


rule("Softmax")(_along_lines(F.softmax))
rule("LogSoftmax")(_along_lines(_log_softmax))
rule("Hardmax")(_along_lines(_hardmax))


def _running(primitive: Callable[..., Callable[..., Tensor]]) -> Callable[..., Tensor]:
    def running(x: Tensor, axis: Int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        return primitive(bool(exclusive), bool(reverse))(x, axis)

    return running


rule("CumSum")(_running(P.CumSum))
rule("CumProd")(_running(P.CumProd))


@rule("TopK")
def _top_k(
    x: Tensor, k: Int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    """Always sorted, which is one of the orders that `sorted=0` allows."""
    axis = axis_of(axis, x.ndim)
    positions = order_of(x, axis, bool(largest), k)
    return picked(x, axis, positions), convert(positions, I64)
