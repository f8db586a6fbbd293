"""The base of the operator classes."""

from collections.abc import Callable
from typing import Any, ClassVar


class Primitive:
    """An op as an object: attributes go to the constructor, and tensors to the call."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


class Plain(Primitive):
    """A primitive with no attributes, which is just a function."""

    _function: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, function: Callable[..., Any]) -> None:
        cls._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return type(self)._function(*args, **kwargs)
