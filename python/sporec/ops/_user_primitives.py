"""How a Primitive that a user wrote is run and differentiated."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._bprop import Bprop, without_effects
from sporec._capture import converted, depend_on
from sporec._scopes import Body, NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term
from sporec.common.tensor import Tensor, is_tensor
from sporec.ops._python_ops import PythonOp


class Registry:
    """For each primitive's class or name, a function from the primitive to some function of it."""

    def __init__(self) -> None:
        self._getters: dict[type | str, Callable[..., Any]] = {}

    def register(self, prim: type | str) -> Callable[[Any], Any]:
        from sporec.ops import operations  # which is built on this module

        name = getattr(prim, "__name__", prim)
        if not isinstance(prim, type | str) or getattr(operations, str(name), None) is prim:
            site = current_site("register")
            raise TypeError(f"{site} needs a Primitive class of your own or its name, got {prim!r}")

        def add(getter: Any) -> Any:
            self._getters[prim] = getter
            return getter

        return add

    def function_for(self, primitive: Any) -> Callable[..., Any] | None:
        depend_on(self, "_getters")
        for key in (type(primitive), primitive.name, *type(primitive).__mro__):
            if key in self._getters:
                function: Callable[..., Any] = converted(self._getters[key])(primitive)
                return function
        return None


bprop_getters = Registry()
vm_impl_registry = Registry()


def call_own(primitive: Any, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A class's own `__call__` is traced, unless it needs values and declares its outputs."""

    def function(*values: Any) -> Any:
        return converted(method)(primitive, *values, **kwargs)

    if not state.scope:
        return function(*args)
    bprop, site = bprop_getters.function_for(primitive), current_site(primitive.name)
    if _declares_outputs(primitive) and not _can_trace(function, args, [primitive, method]):
        return _run(primitive, function, args, bprop)
    if not bprop:
        return function(*args)
    rule = Bprop(bprop, args, site, owners=[primitive])
    return rule.attached(function(*args))


def call_registered(primitive: Any, args: Sequence[Any], /, **kwargs: Any) -> Any:
    for name in kwargs:
        raise TypeError(f"{current_site(primitive.name)} takes inputs by position, got {name}=")
    function = vm_impl_registry.function_for(primitive)
    if infer_value := getattr(primitive, "infer_value", None):
        constants = [None if _trees.flatten(x, is_tensor)[0] else x for x in args]
        if (value := converted(infer_value)(*constants)) is not None:
            return value
        function = function or infer_value
    site = current_site(primitive.name)
    if not function:
        raise NotImplementedError(
            f"{site} has no implementation; define __call__, or use vm_impl_registry.register"
        )
    if not _declares_outputs(primitive):
        raise NotImplementedError(f"{site} needs the methods infer_shape and infer_dtype")
    return _run(primitive, function, args, bprop_getters.function_for(primitive))


def _declares_outputs(primitive: Any) -> bool:
    return hasattr(primitive, "infer_shape") and hasattr(primitive, "infer_dtype")


def _run(primitive: Any, function: Callable[..., Any], args: Sequence[Any], bprop: Any) -> Any:
    op = PythonOp(function, args, current_site(primitive.name))
    return op.run(converted(primitive.infer_shape), converted(primitive.infer_dtype), bprop)


def _can_trace(function: Callable[..., Any], args: Any, owners: Sequence[object]) -> bool:
    try:
        with Body().entered() as body, without_effects(owners):
            function(*_trees.mapped(lambda x: _stand_in(x, body), tuple(args), is_tensor))
    except NeedsValues:
        return False
    return True


def _stand_in(x: Tensor, body: Body) -> Tensor:
    return (type(x) if x._is_number else Tensor)._of(Term(x._type, scope=body))
