"""Item access, and the Tensor methods that write to their tensor."""

from collections.abc import Callable
from typing import Any

from sporec._state import state
from sporec._tape import public
from sporec._views import linked
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._indexing import getitem, keeps_order, updated
from sporec.ops._keys import is_basic
from sporec.ops._operands import dtype_of, fitted, promoted
from sporec_dialects import DTypeError
from sporec_dialects.tensors import BOOL, FLOATS


def item(x: Tensor, key: Any) -> Tensor:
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


@public("SetItem")
def _set_item(x: Tensor, key: Any, value: Any) -> None:
    x._assign(updated(x, key, value))


def _in_place(name: str, function: Callable[..., Any], casts: bool = False) -> Callable[..., Any]:
    """Unless it `casts`, a result of a higher kind than the tensor's is refused."""

    @public(name, assigns=True)
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result, dtype = function(self, *args, **kwargs), dtype_of(self)
        found = promoted(result)
        if not casts and dtype not in FLOATS and (found in FLOATS or found != BOOL == dtype):
            raise DTypeError(f"cannot store its {found} result in {self._type}")
        self._assign(fitted(result, dtype, self.shape))
        return self

    return method


def copy(x: Tensor) -> Tensor:
    return Tensor(x)


def _scaled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, other, *, alpha=1: function(x, other if alpha == 1 else other * alpha)


_SAME_AS_FUNCTIONS = (
    "abs clamp div exp floor floor_divide log masked_fill mul neg remainder sigmoid tanh"
)
METHODS: dict[str, Callable[..., Any]] = {
    **{f"{name}_": _in_place(f"{name}_", getattr(F, name)) for name in _SAME_AS_FUNCTIONS.split()},
    "add_": _in_place("add_", _scaled(F.add)),
    "sub_": _in_place("sub_", _scaled(F.sub)),
    "copy_": _in_place("copy_", lambda self, src, non_blocking=False: src, casts=True),
    "fill_": _in_place("fill_", lambda self, value: value, casts=True),
    "zero_": _in_place("zero_", lambda self: False),
    "assign_value": _in_place("assign_value", lambda self, value: value, casts=True),
    "copy": copy,
    "clone": copy,
    "contiguous": lambda self: (
        Tensor(self) if self._view and not self._view.is_contiguous else self
    ),
    "__getitem__": item,
    "__setitem__": _set_item,
}
