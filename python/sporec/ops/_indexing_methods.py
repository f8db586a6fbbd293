"""Tensor's methods that gather, scatter and slice."""

from collections.abc import Callable
from typing import Any

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._gathers import take_along

_Method = Callable[..., Any]


def _with_dim(function: _Method) -> _Method:
    """A method that takes `dim` for `axis`."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if "dim" in kwargs and "axis" not in kwargs:
            kwargs["axis"] = kwargs.pop("dim")
        return function(self, *args, **kwargs)

    return method


def _by_dim(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call is spelled (dim, index, ...) rather than (indices, ...)."""
    return "dim" in kwargs or (bool(args) and isinstance(args[0], int))


def _gather(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return (F.gather_elements if _by_dim(args, kwargs) else F.gather)(self, *args, **kwargs)


def _index_add_by_dim(
    x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Any:
    return F.index_add(x, index, source if alpha == 1 else F.mul(source, alpha), dim)


def _index_add(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    function: _Method = _index_add_by_dim if _by_dim(args, kwargs) else F.index_add
    return function(self, *args, **kwargs)


def _scatter_add_by_dim(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return F.tensor_scatter_elements(x, index, src, dim, "add")


def _scatter_add(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    function: _Method = _scatter_add_by_dim if _by_dim(args, kwargs) else F.tensor_scatter_add
    return function(self, *args, **kwargs)


def _split(self: Tensor, *args: Any, **kwargs: Any) -> Any:
    if "split_size" in kwargs:
        args = (kwargs.pop("split_size"), *args)
    return F.split(self, *args, **kwargs)


METHODS: dict[str, _Method] = {
    **{
        name: _with_dim(getattr(F, name)) for name in ("chunk", "index_select", "narrow", "scatter")
    },
    **{
        f"scatter_{kind}": getattr(F, f"tensor_scatter_{kind}")
        for kind in ("sub", "mul", "div", "min", "max")
    },
    "gather": _gather,
    "index_add": _index_add,
    "scatter_add": _scatter_add,
    "split": _with_dim(_split),
    "take": take_along,
    "where": lambda self, condition, y: F.select(condition, self, y),
}
