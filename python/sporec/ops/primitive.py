"""The bases and decorators with which users define operators of their own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from sporec._capture import converted
from sporec.ops._primitive import Primitive

__all__ = ["Primitive", "PrimitiveWithInfer", "constexpr", "prim_attr_register"]


class PrimitiveWithInfer(Primitive):
    """A primitive whose methods `infer_shape` and `infer_dtype` declare its outputs.

    It is computed by its `__call__` or by what `vm_impl_registry` has for it, and differentiated by
    what `bprop_getters` has. `infer_value` may give the result from the arguments that are not
    tensors; it gets None for the others.
    """


def prim_attr_register(fn: Callable[..., None]) -> Callable[..., None]:
    """Decorates a primitive's `__init__`, whose arguments then become attributes."""
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def initialize(self: Primitive, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name, value in list(bound.arguments.items())[1:]:
            self.add_prim_attr(name, value)
        fn(self, *args, **kwargs)

    return initialize


def constexpr(
    fn: Callable[..., Any] | None = None,
    get_instance: bool = True,
    name: str | None = None,
    reuse_result: bool = True,
    check: bool = True,
) -> Any:
    """Makes a primitive of a function on Python values, or without `get_instance` its class.

    Like any Python, the function runs when a graph is traced, and not when the graph runs. Nothing
    is reused between traces, so `reuse_result` and `check` have nothing to steer.
    """
    if fn is None:
        return functools.partial(constexpr, get_instance=get_instance, name=name)

    def call(self: Primitive, *args: Any, **kwargs: Any) -> Any:
        return converted(fn)(*args, **kwargs)

    members = {"__call__": call, "__doc__": fn.__doc__, "fn": staticmethod(fn)}
    kind = type(name or fn.__name__, (Primitive,), members)
    return kind() if get_instance else kind


_primexpr = constexpr
