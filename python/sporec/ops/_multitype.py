"""One name for several functions, chosen by the types of the arguments."""

from collections.abc import Callable
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from sporec._capture import converted, depend_on
from sporec._numbers import sample
from sporec._sites import current_site
from sporec.common.dtype import Kind, Type
from sporec.common.row_tensor import RowTensor
from sporec.common.sparse_tensor import COOTensor, CSRTensor
from sporec.common.tensor import Tensor

_INTS, _FLOATS = (int, np.integer), (float, np.floating)
_CLASSES: dict[str, Any] = {
    "Tensor": Tensor,
    "Number": (*_INTS, *_FLOATS, np.bool_),
    "Bool": (bool, np.bool_),
    "Int": _INTS,
    "Int64": _INTS,
    "Float": _FLOATS,
    "Float32": _FLOATS,
    "Float64": _FLOATS,
    "Tuple": tuple,
    "List": list,
    "Dictionary": dict,
    "String": str,
    "Slice": slice,
    "Ellipsis": EllipsisType,
    "None": NoneType,
    "NoneType": NoneType,
    "TypeType": Type,
    "Function": Callable,
    "RowTensor": RowTensor,
    "IndexedSlices": RowTensor,
    "COOTensor": COOTensor,
    "CSRTensor": CSRTensor,
    "MapTensor": (),  # libraries register it beside the dense form, but no value here is one
}


class MultitypeFuncGraph:
    """Calls the first registered function whose types fit, or the only one that there is."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name, self.read_value = name, read_value  # a Parameter is a Tensor either way
        self.entries: tuple[tuple[tuple[str, ...], Callable[..., Any]], ...] = ()
        self.default_func: Callable[..., Any] | None = None

    def register(self, *type_names: str | Type | Kind) -> Callable[[Any], Any]:
        names = tuple(map(str, type_names))
        for name in set(names) - _CLASSES.keys():
            raise RuntimeError(
                f"{current_site('register')} got the type name {name!r}; "
                f"it knows {', '.join(_CLASSES)}"
            )

        def add(function: Any) -> Any:
            self.entries += ((names, function),)
            return function

        return add

    def register_default(self) -> Callable[[Any], Any]:
        def add(function: Any) -> Any:
            self.default_func = function
            return function

        return add

    def __call__(self, *args: Any) -> Any:
        depend_on(self, "entries")
        depend_on(self, "default_func")
        for names, function in self.entries:
            is_only = len(self.entries) == 1 and not self.default_func
            if is_only or (len(names) == len(args) and all(map(_fits, args, names))):
                return converted(function)(*args)
        # Most functions for a Tensor only scale it, which a RowTensor allows.
        as_dense = [x.values if isinstance(x, RowTensor) else x for x in args]
        for names, function in self.entries:
            if len(names) == len(args) and all(map(_fits, as_dense, names)):
                return converted(function)(*args)
        if self.default_func:
            return converted(self.default_func)(*args)
        given = ", ".join(type(sample(x)).__name__ for x in args)
        known = ", ".join(f"({', '.join(names)})" for names, _ in self.entries) or "none"
        raise ValueError(f"{current_site(self.name)} has no function for ({given}); it has {known}")


def _fits(value: Any, name: str) -> bool:
    value = sample(value)
    return isinstance(value, _CLASSES[name]) and not (isinstance(value, bool) and "Int" in name)
