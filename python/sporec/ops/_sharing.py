"""Tensor's methods that give a view or a copy, or ask how the elements lie."""

import math
from collections.abc import Iterator
from typing import Any

from sporec._scopes import Scope
from sporec._sites import current_site
from sporec._state import state
from sporec._tape import public
from sporec._terms import Term
from sporec._views import View, _offset, linked
from sporec.common.tensor import Tensor
from sporec.ops._arguments import axis_of, integers
from sporec.ops._indexing import getitem, keeps_order
from sporec.ops._keys import is_basic
from sporec.ops._logic import select
from sporec.ops._operands import Operand
from sporec.ops._shapes import broadcast_to, unpacked
from sporec.ops._spellings import export, method
from sporec_dialects.tensors import Ints


@method("__getitem__")
def _item(x: Tensor, key: Any) -> Tensor:
    """Ints, slices, None and the ellipsis give a view, and any other key a copy."""
    result = getitem(x, key)
    if state.site or not is_basic(key):
        return result
    parts = key if isinstance(key, tuple) else (key,)
    bounds = [end for p in parts if isinstance(p, slice) for end in (p.start, p.stop, p.step)]
    if any(isinstance(end, Tensor) for end in bounds):
        key = tuple(map(_settled, parts))
    return linked(result, x, lambda base: getitem(base, key), lambda: keeps_order(x.shape, key))


def _settled(part: Any) -> Any:
    """A slice whose bounds no later write can move."""
    if not isinstance(part, slice):
        return part
    ends = (part.start, part.stop, part.step)
    return slice(*(type(x)._of(x._read()) if isinstance(x, Tensor) else x for x in ends))


@method("__iter__")
def _rows(self: Tensor) -> Iterator[Tensor]:
    return (_item(self, row) for row in range(len(self)))


@method("select")
def _select(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Both select(dim, index) and select(condition, y)."""
    if "condition" in kwargs or (args and isinstance(args[0], Tensor)):
        return _where(self, *args, **kwargs)
    return _item(self, _key_at(self, *args, **kwargs))


@method("where")
def _where(self: Tensor, condition: Tensor, y: Operand) -> Tensor:
    return select(condition, self, y)


@public("Select")
def _key_at(x: Tensor, dim: int, index: int) -> tuple[Any, ...]:
    return (*[slice(None)] * axis_of(dim, x.ndim), index)


class _Repeating(View):
    """Several of its elements are one of the base's, so a write has no single meaning."""

    def write(self, value: Tensor) -> None:
        raise RuntimeError(
            f"{current_site('a write')} cannot change an expanded tensor, whose elements repeat; "
            "clone it first"
        )


@export("Expand", method=True)
def expand(input_x: Tensor, *sizes: Any, size: Any = ()) -> Tensor:
    shape = _expanded_shape(unpacked(sizes) if sizes else size)
    result = broadcast_to(input_x, shape)
    if not state.site:
        repeats = result.size > input_x.size
        result._view = (_Repeating if repeats else View)(
            input_x, lambda base: broadcast_to(base, shape), lambda: not repeats, input_x._read()
        )
    return result


@public("Expand")
def _expanded_shape(size: Any) -> Ints:
    return integers(size, "size")


@method("copy", "clone", "__pos__")
def _copy(self: Tensor) -> Tensor:
    return Tensor(self)


@method("value")
def _value(self: Tensor) -> Tensor:
    return self


@method("flush_from_cache")
def _flush_from_cache(self: Tensor) -> None:
    """No cache ever stands between a tensor and its elements."""


@method("is_contiguous")
def _is_contiguous(self: Tensor) -> bool:
    return not self._view or self._view.is_contiguous


@method("contiguous")
def _contiguous(self: Tensor) -> Tensor:
    return self if _is_contiguous(self) else Tensor(self)


def _position(x: Tensor, axis: int | None = None) -> int:
    """Where the first element lies in the tensor that x views, or the next one along `axis`."""
    with Scope(is_tracing=True).entered() as scope:
        root = Tensor._of(Term(x._root()._type, scope=scope))
        term = (x._view._chain(root) if x._view else root)._read()
    if (position := _offset(term, [int(a == axis) for a in range(x.ndim)])) is None:
        raise NotImplementedError("a view at run-time positions has no fixed layout")
    return position


@method("storage_offset")
def _storage_offset(self: Tensor) -> int:
    return _position(self)


@method("stride")
def _stride(self: Tensor, dim: int | None = None) -> int | list[int]:
    steps = [
        _position(self, axis) - _position(self) if size > 1 else math.prod(self.shape[axis + 1 :])
        for axis, size in enumerate(self.shape)
    ]
    return steps if dim is None else steps[axis_of(dim, self.ndim)]


def _strides(self: Tensor) -> Ints:
    """In bytes, and as if the tensor were contiguous."""
    return tuple(self.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim))


setattr(Tensor, "strides", property(_strides))  # noqa: B010
