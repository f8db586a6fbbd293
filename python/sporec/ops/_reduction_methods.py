"""Tensor's methods that reduce over axes."""

from collections.abc import Callable
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops import _reductions
from sporec.ops._arguments import Axes
from sporec.ops._spellings import method as attach

_Method = Callable[..., Any]


def _reduction(function: _Method) -> _Method:
    """A method that takes each of the spellings that MindSpore has for the axes and for keeping."""

    def method(self: Tensor, axis: Axes = None, keepdims: bool = False, **kwargs: Any) -> Any:
        keepdims = kwargs.pop("keepdim", kwargs.pop("keep_dims", keepdims))
        return function(self, kwargs.pop("dim", axis), keepdims, **kwargs)

    return method


def _sum(self: Tensor, axis: Axes = None, *args: Any, **kwargs: Any) -> Tensor:
    """Both sum(axis, dtype, keepdims) and sum(dim, keepdim)."""
    if args and not isinstance(args[0], bool):
        kwargs["dtype"], args = args[0], args[1:]
    return _reduction(_reductions.sum)(self, axis, *args, **kwargs)


def _extreme(value_only: _Method, with_index: _Method) -> _Method:
    def method(self: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any) -> Any:
        # As in MindSpore, max(1) and max(dim=1) give indices too, and max(axis=1) does not.
        by_dim = "dim" in kwargs or (args and isinstance(args[0], int) and "keepdims" not in kwargs)
        if return_indices or by_dim:
            return _reduction(with_index)(self, *args, **kwargs)
        if isinstance(args[0] if args else kwargs.get("axis"), int):
            return _reduction(with_index)(self, *args, **kwargs)[0]  # for its gradient at ties
        return _reduction(value_only)(self, *args, **kwargs)

    return method


for _name in ("mean", "prod", "all", "any", "argmax", "argmin"):
    attach(_name)(_reduction(getattr(_reductions, _name)))
attach("sum")(_sum)
attach("max")(_extreme(_reductions.amax, _reductions.max))
attach("min")(_extreme(_reductions.amin, _reductions.min))
