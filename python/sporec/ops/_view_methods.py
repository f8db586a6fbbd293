"""Tensor's methods that give a view, or ask about one."""

from collections.abc import Callable
from typing import Any

from sporec._sites import current_site
from sporec._state import state
from sporec._tape import public
from sporec._views import View
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of, integer, integers
from sporec.ops._in_place import item
from sporec.ops._operands import Operand


class _Repeating(View):
    """Several of its elements are one of the base's, so a write has no single meaning."""

    def write(self, value: Tensor) -> None:
        raise RuntimeError(
            f"{current_site('a write')} cannot change an expanded tensor, whose elements repeat; "
            "clone it first"
        )


def _expand(self: Tensor, *size: Any) -> Tensor:
    shape = _expanded_shape(size)
    result = F.broadcast_to(self, shape)
    if not state.site:
        repeats = result.size > self.size
        result._view = (_Repeating if repeats else View)(
            self, lambda base: F.broadcast_to(base, shape), lambda: not repeats, self._read()
        )
    return result


@public("Expand")
def _expanded_shape(size: tuple[Any, ...]) -> tuple[int, ...]:
    return integers(size[0] if len(size) == 1 else size, "size")


def _select(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Both select(dim, index) and select(condition, y)."""
    is_by_condition = "condition" in kwargs or (bool(args) and isinstance(args[0], Tensor))
    function: Callable[..., Tensor] = _select_where if is_by_condition else _select_at
    return function(self, *args, **kwargs)


def _select_where(x: Tensor, condition: Tensor, y: Operand) -> Tensor:
    return F.select(condition, x, y)


def _select_at(x: Tensor, dim: int, index: int) -> Tensor:
    return item(x, _key_at(x, dim, index))


@public("Select")
def _key_at(x: Tensor, dim: int, index: int) -> tuple[Any, ...]:
    return (*[slice(None)] * axis_of(dim, x.ndim), integer(index, "index"))


METHODS: dict[str, Callable[..., Any]] = {
    "select": _select,
    "expand": _expand,
    "is_contiguous": lambda self: not self._view or self._view.is_contiguous,
}
