"""Tensor's methods that give a view, or ask about one."""

from collections.abc import Callable
from typing import Any

from sporec._sites import current_site
from sporec._state import state
from sporec._tape import public
from sporec._views import View, viewing
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of, integer, integers
from sporec.ops._in_place import item
from sporec.ops._indexing import getitem
from sporec.ops._operands import Operand, tensor
from sporec_dialects import ShapeError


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


@viewing(reorders=True)
@public("Diagonal")
def _diagonal(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The diagonal becomes the last axis."""
    pair = axis_of(axis1, self.ndim), axis_of(axis2, self.ndim)
    if pair[0] == pair[1]:
        raise ShapeError(f"needs two distinct axes, got {axis1} and {axis2}")
    last = F.transpose(self, [*(axis for axis in range(self.ndim) if axis not in pair), *pair])
    *others, rows, columns = last.shape
    row, column = max(-integer(offset, "offset"), 0), max(offset, 0)
    count = max(min(rows - row, columns - column), 0)
    start, stride = row * columns + column, columns + 1
    flat = F.reshape(last, (*others, rows * columns))
    return getitem(flat, (..., slice(start, start + count * stride, stride)))


def _t(self: Tensor) -> Tensor:
    if self.ndim > 2:
        raise ValueError(f"{current_site('t')} needs at most 2 dimensions, got {self._type}")
    return F.transpose(self, tuple(reversed(range(self.ndim))))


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
    "t": _t,
    "view_as": lambda self, other: F.reshape(self, tensor(other).shape),
    "select": _select,
    "expand": _expand,
    "diagonal": _diagonal,
    "is_contiguous": lambda self: not self._view or self._view.is_contiguous,
}
