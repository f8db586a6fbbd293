"""Fills a module with primitives."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from sporec._public import public
from sporec.ops._primitive import Primitive, keyword_only, primitive_class

_F = TypeVar("_F", bound=Callable[..., Any])


class Namespace:
    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names
        names["__all__"] = []

    def enter(self, name: str, made: type[Primitive]) -> None:
        assert name not in self._names, f"{name} is defined twice"
        if vars(sys.modules[made.__module__]).get(made.__qualname__) is not made:
            made.__module__, made.__qualname__ = self._names["__name__"], name  # for `pickle`
        self._names[name] = made
        self._names["__all__"].append(name)

    def include(self, *modules: ModuleType) -> None:
        for module in modules:
            for name in module.__all__:
                self.enter(name, getattr(module, name))

    def primitive(self, *names: str) -> Callable[[_F], _F]:
        """Makes a primitive whose attributes are a function's keyword-only parameters."""

        def decorate(function: _F) -> _F:
            attributes = keyword_only(function)
            for name in names:
                self.enter(name, primitive_class(name, public(name)(function), attributes))
            return function

        return decorate
