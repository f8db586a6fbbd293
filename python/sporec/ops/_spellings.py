"""Makes one definition an op's function, its primitive and its Tensor method."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.ops import functional, operations
from sporec.ops._keywords import as_function, as_method
from sporec.ops._primitive import keyword_only, primitive_class

_F = TypeVar("_F", bound=Callable[..., Any])


def op(
    primitive: str | None = None,
    *,
    method: bool = False,
    also: Sequence[str] = (),
    classic: Sequence[str] = (),
    attributes: Sequence[str] = (),
    assigns: bool = False,
) -> Callable[[_F], _F]:
    """Makes a function `public`, and exports it."""

    def decorate(function: Any) -> Any:
        named = public(primitive or function.__name__, assigns)(function)
        enter = export(primitive, method=method, also=also, classic=classic, attributes=attributes)
        return enter(named)

    return decorate


def export(
    primitive: str | None = None,
    *,
    method: bool = False,
    also: Sequence[str] = (),
    classic: Sequence[str] = (),
    attributes: Sequence[str] = (),
) -> Callable[[_F], _F]:
    """Puts a function in `ops` as it is, under its own name and those in `also`.

    A capitalized name in `also` is another name of the primitive, whose constructor takes the
    parameters in `attributes`. The names in `classic` are functions, but never methods.
    """

    def decorate(function: _F) -> _F:
        for name in (function.__name__, *filter(str.islower, also), *classic):
            _enter(functional, name, as_function(name, function))
            if method and name not in classic:
                _attach(name, function)
        if primitive:
            made = primitive_class(primitive, function, attributes)
            for name in (primitive, *(name for name in also if not name.islower())):
                _enter(operations, name, made)
        return function

    return decorate


def primitive(name: str, *also: str, assigns: bool = False) -> Callable[[_F], _F]:
    """Exports a Primitive class, or makes one whose attributes are a function's keyword-only
    parameters."""

    def decorate(definition: Any) -> Any:
        made = definition
        if not isinstance(definition, type):
            definition = public(name, assigns)(definition)
            made = primitive_class(name, definition, keyword_only(definition))
        for spelling in (name, *also):
            _enter(operations, spelling, made)
        return definition

    return decorate


def method(*names: str) -> Callable[[_F], _F]:
    """Makes a function, as it is, a method of Tensor."""

    def decorate(function: _F) -> _F:
        for name in names:
            _attach(name, function)
        return function

    return decorate


def _attach(name: str, function: Callable[..., Any]) -> None:
    assert name not in vars(Tensor), f"Tensor.{name} is defined twice"
    setattr(Tensor, name, as_method(name, function))


def _enter(module: ModuleType, name: str, value: object) -> None:
    assert name not in module.__all__, f"ops.{name} is defined twice"
    setattr(module, name, value)
    module.__all__.append(name)
