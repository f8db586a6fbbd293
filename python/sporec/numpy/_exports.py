"""Enters functions in `sporec.numpy`, and converts their arguments as the annotations say."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

from sporec._public import public
from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec.numpy._dtypes import as_dtype, as_tensor

_F = TypeVar("_F", bound=Callable[..., Any])

# The function receives the first, and its caller may give whatever the second takes.
ArrayLike = Annotated[Tensor, as_tensor]
DTypeLike = Annotated[Type, as_dtype]

NAMES: dict[str, Any] = {}


def _converter(annotation: Any) -> Callable[[Any], Any]:
    if annotation in (ArrayLike | None, DTypeLike | None):
        convert = _converter(get_args(annotation)[0])
        return lambda value: None if value is None else convert(value)
    return get_args(annotation)[1] if annotation in (ArrayLike, DTypeLike) else lambda value: value


def enter(name: str, definition: Callable[..., Any]) -> Any:
    signature = inspect.signature(definition)
    converters = {key: _converter(p.annotation) for key, p in signature.parameters.items()}

    @functools.wraps(definition)
    def converting(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        for key, value in bound.arguments.items():
            bound.arguments[key] = converters[key](value)
        return definition(*bound.args, **bound.kwargs)

    assert name not in NAMES, f"numpy.{name} is defined twice"
    converting.__name__ = converting.__qualname__ = name
    NAMES[name] = public(f"numpy.{name}")(converting)
    return NAMES[name]


def export(*also: str) -> Callable[[_F], _F]:
    """Enters a function under its own name, less a leading underscore, and under the others."""

    def decorate(definition: _F) -> _F:
        function = enter(definition.__name__.lstrip("_"), definition)
        NAMES.update(dict.fromkeys(also, function))
        return function

    return decorate
