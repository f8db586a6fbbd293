"""The bases and decorators with which users define operators of their own."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sporec._capture import converted
from sporec.ops._primitive import Primitive
from sporec.ops._queries import is_tensor, typeof

__all__ = [
    "Primitive",
    "PrimitiveWithCheck",
    "PrimitiveWithInfer",
    "constexpr",
    "prim_attr_register",
]


class PrimitiveWithInfer(Primitive):
    """A primitive whose methods `infer_shape` and `infer_dtype` declare its outputs.

    It is computed by its `__call__` or by what `vm_impl_registry` has for it, and differentiated by
    what `bprop_getters` has. `infer_value` may give the result from the arguments that are not
    tensors; it gets None for the others.
    """


class PrimitiveWithCheck(Primitive):
    """A primitive whose methods `check_dtype` and `check_shape` may refuse its inputs."""

    def check_dtype(self, *dtypes: Any) -> None:
        """Gets each input's dtype."""

    def check_shape(self, *shapes: Any) -> None:
        """Gets each input's shape as a list, which is empty for what is no tensor."""

    def _check_inputs(self, args: Sequence[Any]) -> None:
        if type(self).check_dtype is not PrimitiveWithCheck.check_dtype:  # typeof may refuse
            converted(self.check_dtype)(*(x.dtype if is_tensor(x) else typeof(x) for x in args))
        converted(self.check_shape)(*(list(x.shape) if is_tensor(x) else [] for x in args))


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
