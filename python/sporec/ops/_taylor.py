"""Derivatives along a curve, by nested forward mode."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._capture import converted
from sporec._gradients import Watched
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._arguments import positive
from sporec.ops._operands import convert, dtype_of, fitted, floating
from sporec.ops._shapes import stack
from sporec.ops._spellings import export
from sporec_dialects import ShapeError
from sporec_dialects.tensors import F64

_Tensors = Tensor | Sequence[Tensor]


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, tuple | list) else [given]


@export()
def linearize(fn: Callable[..., Any], inputs: _Tensors) -> tuple[Any, Callable[[Any], Any]]:
    """`fn`'s result, and a function from the inputs' tangents to its tangent."""
    call = Watched(fn, _several(inputs), {}, range(len(_several(inputs))), None)
    call.outlive_updates()
    return call.result, call.push


def _one_order_more(orders: Callable[[Tensor], list[Any]], time: Tensor) -> list[Any]:
    call = Watched(orders, [time], {}, 0, None)
    return [*call.result, call.push(1)[-1]]


def _along_curve(
    fn: Callable[..., Any], primals: _Tensors, series: Sequence[Any], order: int
) -> list[Any]:
    """`fn`'s result and derivatives at time 0, on the curves that have those derivatives."""

    def position(start: Tensor, derivatives: Any, time: Tensor) -> Tensor:
        dtype = floating(dtype_of(start))
        point, power = convert(start, dtype), convert(time, dtype)
        for k in range(len(derivatives)):
            point = point + convert(derivatives[k], dtype) * power / math.factorial(k + 1)
            power = power * convert(time, dtype)
        return point

    def on_curve(time: Tensor) -> list[Any]:
        pairs = zip(_several(primals), series, strict=True)
        return [converted(fn)(*(position(*pair, time) for pair in pairs))]

    orders: Callable[[Tensor], list[Any]] = on_curve
    for _ in range(order):
        orders = functools.partial(_one_order_more, orders)
    return orders(fitted(0, F64, ()))


@export()
def jet(fn: Callable[..., Any], primals: _Tensors, series: _Tensors) -> tuple[Any, Any]:
    """`fn`'s result and its derivatives, which like the inputs' are stacked from the first."""
    series = _several(series)
    shapes = [(len(series[0]), *x.shape) for x in _several(primals)]
    if (given := [x.shape for x in series]) != shapes:
        raise ShapeError(f"jet needs series of the shapes {shapes}, got {given}")
    result, *derivatives = _along_curve(fn, primals, series, len(series[0]))
    by_output = zip(*(_trees.flatten(d, is_tensor)[0] for d in derivatives), strict=True)
    return result, _trees.unflatten(_trees.flatten(result, is_tensor)[1], map(stack, by_output))


@export()
def derivative(fn: Callable[..., Any], primals: _Tensors, order: int) -> tuple[Any, Any]:
    """`fn`'s result and its derivative of that order, as every input grows at the rate 1."""
    found = _along_curve(fn, primals, [[1]] * len(_several(primals)), positive(order, "order"))
    return found[0], found[-1]
