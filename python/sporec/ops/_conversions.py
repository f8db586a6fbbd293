"""Tensor's methods that change its dtype, or its device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._state import state
from sporec._tape import apply, public
from sporec._terms import Term
from sporec._views import linked
from sporec.common import dtype as dtypes
from sporec.common.dtype import Type, _from_numpy, _to_numpy
from sporec.common.tensor import Tensor
from sporec.ops._effects import stop_gradient
from sporec.ops._logic import cast
from sporec.ops._shapes import reshape, unpacked
from sporec.ops._spellings import method, op
from sporec_dialects import ops as core

_BY_NAME: dict[object, Type] = {str(dtype): dtype for dtype in dtypes.all_types}


@method("astype")
def _astype(self: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """Without `copy`, a tensor that has the dtype is its own result."""
    if isinstance(dtype, str | np.dtype | type):
        dtype = _BY_NAME.get(dtype) or _from_numpy(np.dtype(dtype))
    return cast(self, dtype) if copy or dtype != self.dtype else self


@op(method=True)
def type_as(input: Tensor, other: Tensor) -> Tensor:
    return cast(input, other.dtype)


@method("type")
def _type(self: Tensor, dtype: Type | None = None) -> Tensor | str:
    return str(self.dtype) if dtype is None else cast(self, dtype)


@method("to")
def _to(
    self: Tensor, *targets: Any, non_blocking: bool = False, copy: bool = False, **named: Any
) -> Tensor:
    """A target is a device, a dtype or a tensor. The result is always a copy, made in order."""
    if unknown := named.keys() - {"device", "dtype", "other"}:
        raise TypeError(f"Tensor.to takes no {sorted(unknown)}")
    dtype, device = self.dtype, None
    for target in (*targets, *named.values()):
        if isinstance(target, str):
            device = target
        elif not isinstance(target, bool | None):
            dtype = target.dtype if isinstance(target, Tensor) else target
    return cast(self, dtype) if device is None else moved(self, dtype, device)


def moved(x: Tensor, dtype: Type, device: str) -> Tensor:
    """A mere move runs no kernel, and so is not left to the context's target."""
    is_move = dtype == x.dtype and not state.scope and (device, x.device) != ("CPU", "CPU")
    return (Tensor(x) if is_move else cast(x, dtype))._move(device)


@op(method=True)
def move_to(input: Tensor, to: str = "CPU", blocking: bool = True) -> Tensor:
    return _to(input, to)


def _cast_to(dtype: Type) -> Callable[[Tensor], Tensor]:
    return lambda self: cast(self, dtype)


_CASTS = {"byte": "uint8", "int": "int32", "long": "int64", "float": "float32"}
for _name in (*_CASTS, "bool", "short", "half", "bfloat16", "double"):
    method(_name)(_cast_to(getattr(dtypes, _CASTS.get(_name, _name))))
method("cpu")(lambda self: _to(self, "CPU"))
method("detach")(stop_gradient)


def _data(self: Tensor) -> Tensor:
    """The same elements, with no gradient. Outside a transform, a Parameter stays one."""
    return linked(stop_gradient(self), self, stop_gradient, lambda: True) if state.scope else self


setattr(Tensor, "data", property(_data, lambda self, x: self.assign_value(x)))  # noqa: B010


@method("set_dtype")
def _set_dtype(self: Tensor, dtype: Type) -> Type:
    """Converts the tensor itself, which a graph or a view cannot follow."""
    if state.scope or self._view:
        raise NotImplementedError("set_dtype cannot change a view, or a tensor in a graph")
    Tensor._any_changed_type = True
    self._store(Term.of(cast(self, dtype).asnumpy()))
    return dtype


@method("view")
def _view(self: Tensor, *shape: Any, dtype: Type | None = None) -> Tensor:
    """Another shape, or a copy of the same bits as another dtype."""
    if len(shape) == 1 and isinstance(shape[0], Type):
        dtype = shape[0]
    return reshape(self, unpacked(shape)) if dtype is None else _same_bits(self, dtype)


@public("View")
def _same_bits(x: Tensor, dtype: Type) -> Tensor:
    return apply(core.Bitcast(_to_numpy(dtype)), x)
