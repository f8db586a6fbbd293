"""Tensor's reductions whose signatures differ from the functions'. Some have two."""

from collections.abc import Callable, Set
from numbers import Integral
from typing import Any

from sporec import context
from sporec._state import state
from sporec._tape import public
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Axes, integers
from sporec.ops._keywords import with_synonyms
from sporec.ops._operands import Operand, common_shape, convert, dtype_of, floating
from sporec.ops._reductions import amax, amin, max, min, reduce, std, sum, var
from sporec.ops._shapes import reshape, unpacked
from sporec.ops._spellings import method
from sporec_dialects import ShapeError

_Method = Callable[..., Any]


@with_synonyms
@public("sum")
def _sum_by_axis(
    x: Tensor,
    axis: Axes = None,
    dtype: Type | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
) -> Tensor:
    total = sum(x, axis, keepdims, dtype=dtype)
    return total if initial is None else total + convert(initial, dtype_of(total))


@method("sum")
def _sum(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Both sum(axis, dtype, keepdims, initial) and sum(dim, keepdim)."""
    is_by_dim = len(args) == 2 and isinstance(args[1], bool)
    return (sum if is_by_dim else _sum_by_axis)(self, *args, **kwargs)


def _gives_indices(keywords: Set[str]) -> bool:
    """As in MindSpore: max(dim=1) does, max(axis=1) does not, and max(1) does outside a graph."""
    if keywords:
        return keywords <= {"dim", "keepdim"}
    is_graph_mode = context.get_context("mode") == context.GRAPH_MODE
    return not (is_graph_mode and (state.is_tracing or state.is_eager))


def _extreme(value_only: _Method, with_index: _Method) -> _Method:
    def extreme(self: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any) -> Any:
        if not isinstance(args[0] if args else kwargs.get("axis", kwargs.get("dim")), Integral):
            return (with_index if return_indices else value_only)(self, *args, **kwargs)
        both = with_index(self, *args, **kwargs)  # also for its gradient at ties
        return both if return_indices or _gives_indices(kwargs.keys()) else both[0]

    return extreme


def _deviation(function: _Method, *unbiasing: str) -> _Method:
    """`correction` is another name of `ddof`. The keywords in `unbiasing` make its default 1."""

    def deviation(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if kwargs.keys() & {"correction", *unbiasing} and "ddof" not in kwargs:
            kwargs["ddof"] = kwargs.pop("correction", 1)
        return function(convert(self, floating(dtype_of(self))), *args, **kwargs)

    return deviation


method("max")(_extreme(with_synonyms(amax), with_synonyms(max)))
method("min")(_extreme(with_synonyms(amin), with_synonyms(min)))
method("var")(_deviation(with_synonyms(var), "dim", "keepdim"))
method("std")(_deviation(with_synonyms(std)))


@method("argmax_with_value")
def _argmax_with_value(self: Tensor, axis: int | None = 0, keep_dims: bool = False) -> Any:
    return max(self, axis, keep_dims)


@method("argmin_with_value")
def _argmin_with_value(self: Tensor, axis: int | None = 0, keep_dims: bool = False) -> Any:
    return min(self, axis, keep_dims)


@method("ptp")
@public("ptp")
def _ptp(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    return amax(self, axis, keepdims) - amin(self, axis, keepdims)


@method("sum_to_size")
@public("sum_to_size")
def _sum_to_size(self: Tensor, *size: Any) -> Tensor:
    shape = integers(unpacked(size), "size")
    if common_shape(shape, self.shape) != self.shape:
        raise ShapeError(f"needs a size that broadcasts to {self._type}, got {list(shape)}")
    axes = [a for a in range(-self.ndim, 0) if a < -len(shape) or shape[a] == 1]
    return reshape(reduce("sum", self, axes) if axes else self, shape)
