"""Gives Tensor its operators and methods, which it cannot import: they are built on it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sporec._numbers import Number
from sporec.common.dtype import _from_numpy, bool_, float16, float32, int32, int64
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.ops import (
    _in_place,
    _indexing_methods,
    _logic,
    _put_methods,
    _view_methods,
)
from sporec.ops import functional as F
from sporec.ops._number_methods import number_methods

_Method = Callable[..., Any]


def _operator(function: _Method, reflected: bool = False) -> _Method:
    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, np.ndarray | list | tuple):
            other = Tensor(other)
        if not isinstance(other, Tensor | int | float | np.number | np.bool_):
            return NotImplemented
        return function(other, self) if reflected else function(self, other)

    return method


def _assigning(function: _Method) -> _Method:
    return lambda self, other: F.assign(self, function(self, other))


def _rows(self: Tensor) -> Iterator[Tensor]:
    return (_in_place.item(self, row) for row in range(len(self)))


def _unpacked(sizes: tuple[Any, ...]) -> Any:
    """f(2, 3) and f((2, 3)) mean the same."""
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes


def _reshape(self: Tensor, *shape: Any) -> Tensor:
    return F.reshape(self, _unpacked(shape))


def _transpose(self: Tensor, *axes: Any) -> Tensor:
    """Two ints name axes to swap, even for a matrix. Anything else is the new order."""
    if len(axes) == 2:
        return F.swapaxes(self, *axes)
    return F.transpose(self, _unpacked(axes) or tuple(reversed(range(self.ndim))))


def _flatten(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    names = ("order",) if args and isinstance(args[0], str) else ("start_dim", "end_dim")
    given = dict(zip(names[: len(args)], args, strict=True))
    return F.flatten(self, **{"start_dim": 0, **given, **kwargs})


def _astype(self: Tensor, dtype: Any, copy: bool = True) -> Tensor:
    """Without `copy`, a tensor that has the dtype is its own result."""
    is_numpy = isinstance(dtype, str | np.dtype | type)
    dtype = _from_numpy(np.dtype(dtype)) if is_numpy else dtype
    return F.cast(self, dtype) if copy or dtype != self.dtype else self


_REFLECTED: dict[str, _Method] = {
    "add": F.add,
    "sub": F.sub,
    "mul": F.mul,
    "truediv": F.div,
    "floordiv": F.floor_divide,
    "mod": F.remainder,
    "pow": F.pow,
    "matmul": F.matmul,
    "and": F.bitwise_and,
    "or": F.bitwise_or,
    "xor": F.bitwise_xor,
}
_COMPARISONS = {"eq": F.eq, "ne": F.ne, "lt": F.lt, "le": F.le, "gt": F.gt, "ge": F.ge}
_METHODS: dict[str, Any] = {
    **_indexing_methods.METHODS,
    **_in_place.METHODS,
    **_put_methods.METHODS,
    **_view_methods.METHODS,
    **{f"__{name}__": _operator(f) for name, f in (_REFLECTED | _COMPARISONS).items()},
    **{f"__r{name}__": _operator(f, reflected=True) for name, f in _REFLECTED.items()},
    "__neg__": F.neg,
    "__pos__": _in_place.copy,
    "__abs__": F.abs,
    "__invert__": _logic.invert,
    "__iter__": _rows,
    "T": property(_transpose),
    "reshape": _reshape,
    "view": _reshape,
    "transpose": _transpose,
    "permute": lambda self, *axes: F.transpose(self, _unpacked(axes)),
    "flatten": _flatten,
    "squeeze": F.squeeze,
    "tile": F.tile,
    "broadcast_to": F.broadcast_to,
    "expand_as": lambda self, other: F.broadcast_to(self, other.shape),
    "astype": _astype,
    "to": F.cast,
    "bool": lambda self: F.cast(self, bool_),
    "half": lambda self: F.cast(self, float16),
    "float": lambda self: F.cast(self, float32),
    "int": lambda self: F.cast(self, int32),
    "long": lambda self: F.cast(self, int64),
}

for _name, _method in _METHODS.items():
    assert _name not in vars(Tensor), f"Tensor.{_name} is defined twice"
    setattr(Tensor, _name, _method)

# Otherwise `self.count += 1` would put a plain Tensor in the Parameter's place.
for _name, _method in _REFLECTED.items():
    setattr(Parameter, f"__i{_name}__", _assigning(_method))

for _name, _method in number_methods(_REFLECTED, _COMPARISONS).items():
    setattr(Number, _name, _method)
