"""The base of the operator classes."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, ClassVar, Self

from sporec import context
from sporec._annotations import Annotations
from sporec._capture import depend_on
from sporec._hosting import guard_mark, on_host
from sporec._parallel.marks import Marks, paired
from sporec._sites import current_site, locate
from sporec._state import state
from sporec.ops._user_primitives import call_own, call_registered

# In MindSpore, the first part of these ops' strategies describes the result.
_STRATEGY_OF_OUTPUT = frozenset({"OneHot", "Tile", "DropoutDoMask"})


def _with_device(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: "Primitive", /, *args: Any, **kwargs: Any) -> Any:
        guard_mark(self, "primitive_target")
        if self.primitive_target != "CPU":
            return method(self, *args, **kwargs)
        with on_host(args):
            return method(self, *args, **kwargs)

    return call


def _with_strategy(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: "Primitive", /, *args: Any, **kwargs: Any) -> Any:
        if state.partitioning:
            depend_on(self, "in_strategy")
            depend_on(self, "out_strategy")
            if self.in_strategy is not None:
                marks = Marks(self.name, is_one_op=True)
                if self.name in _STRATEGY_OF_OUTPUT:
                    operands, first = paired((args, kwargs), None, marks.site), self.in_strategy[:1]
                    return marks.call(MethodType(method, self), args, kwargs, operands, first)
                operands = paired((args, kwargs), self.in_strategy, marks.site)
                return marks.call(
                    MethodType(method, self), args, kwargs, operands, self.out_strategy
                )
        return method(self, *args, **kwargs)

    return call


class Primitive:
    """An op as an object: attributes go to the constructor, and tensors to the call."""

    _attr_names: tuple[str, ...]
    in_strategy: Any = None
    out_strategy: Any = None
    primitive_target: str | None = None

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            self.name = name

    def __init_subclass__(cls) -> None:
        method = vars(cls).get("__call__")
        if method and cls.__module__.partition(".")[0] != "sporec":

            @functools.wraps(method)
            def call(self: Primitive, *args: Any, **kwargs: Any) -> Any:
                self._check_inputs(args)
                return call_own(self, method, args, kwargs)

            cls.__call__ = call  # type: ignore[method-assign]
        if method:
            cls.__call__ = _with_strategy(_with_device(cls.__call__))  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._check_inputs(args)
        return call_registered(self, args, **kwargs)

    def _check_inputs(self, args: Sequence[Any]) -> None:
        """Comes before each call of a user's primitive."""

    @property
    def name(self) -> str:
        return str(vars(self).get("_name", type(self).__name__))

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def attrs(self) -> dict[str, Any]:
        """Those that `add_prim_attr` set."""
        return {name: getattr(self, name) for name in vars(self).get("_attr_names", ())}

    def add_prim_attr(self, name: str, value: Any) -> Self:
        setattr(self, name, value)
        self._attr_names = (*self.attrs, name)
        return self

    def del_prim_attr(self, name: str) -> Self:
        if name in self.attrs:
            self._attr_names = tuple(other for other in self.attrs if other != name)
            delattr(self, name)
        return self

    def shard(self, in_strategy: Any = None, out_strategy: Any = None) -> Self:
        """The slices along each axis of each input, in the modes that partition."""
        return self.add_prim_attr("in_strategy", in_strategy).add_prim_attr(
            "out_strategy", out_strategy
        )

    set_strategy = shard  # its earlier name

    def recompute(self, mode: bool = True) -> Self:
        """A hint, which changes nothing: fusion decides whether one op is computed again."""
        return self.add_prim_attr("recompute_mode", mode)

    def set_device(self, device_target: str) -> Self:
        context._check_device(device_target)
        return self.add_prim_attr("primitive_target", device_target)

    def set_prim_instance_name(self, instance_name: str) -> Self:
        self.instance_name = instance_name
        return self

    def init_prim_io_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.add_prim_attr("input_names", inputs).add_prim_attr("output_names", outputs)

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


class Plain(Primitive):
    """A primitive with no attributes, which is just a function."""

    _function: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None) -> None:
        super().__init_subclass__()
        if function:
            cls._function = function

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            raise TypeError(f"{current_site(self.name)} takes no settings: call it with its inputs")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return type(self)._function(*args, **kwargs)


class Prepared(Primitive):
    """One whose constructor digests its arguments, and so runs again when one is set."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self._arguments = args, kwargs
        return self

    def add_prim_attr(self, name: str, value: Any) -> Self:
        initialize, (args, kwargs) = MethodType(type(self).__init__, self), self._arguments
        if name in (signature := inspect.signature(initialize)).parameters:
            given = signature.bind(*args, **kwargs)
            given.arguments[name] = value
            initialize(*given.args, **given.kwargs)
            self._arguments = given.args, given.kwargs
        return super().add_prim_attr(name, value)


def keyword_only(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]


def primitive_class(
    name: str, function: Callable[..., Any], attributes: Sequence[str] = ()
) -> type[Primitive]:
    """A primitive that calls `function`, with the `attributes` that its constructor was given."""
    members: dict[str, Any] = {"__module__": "sporec.ops.operations", "__doc__": function.__doc__}
    if not attributes:
        return type(name, (Plain,), members, function=function)
    parameters = inspect.signature(function).parameters
    signature = inspect.Signature(
        [
            parameters[key].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
            for key in attributes
        ]
    )
    annotations = functools.cache(lambda: Annotations(function))

    def initialize(self: Primitive, *args: Any, **kwargs: Any) -> None:
        try:
            given = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{current_site(name)}: {error}") from None
        try:
            annotations().check((), given.arguments)
        except (TypeError, ValueError) as error:
            locate(error, current_site(name))
            raise
        given.apply_defaults()
        vars(self).update(given.arguments, _attr_names=tuple(attributes))

    def call(self: Primitive, *args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs, **{key: getattr(self, key) for key in attributes})

    members |= {"__init__": initialize, "__call__": call, "__signature__": signature}
    return type(name, (Primitive,), members)
