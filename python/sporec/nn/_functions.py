"""Makes the layers that only call a function."""

from collections.abc import Callable
from typing import Any

from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn._sharding import Part
from sporec.nn.cell import Cell
from sporec.ops._primitive import primitive_class


def layer_class(
    name: str,
    function: Callable[..., Any],
    settings: str = "",
    base: type[Cell] = Cell,
    inputs: str = "",
    module: str = "sporec.nn",
    parts: str = "",
) -> type[Cell]:
    """The constructor takes the function's parameters that `settings` lists, as attributes.

    A call gives the others. `inputs` are more names for the first of them. `module` is where
    `pickle` finds the class, and `parts` the attributes that take a strategy for the first input.
    """
    keys = settings.split()
    configured: Any = primitive_class(name, function, keys)

    def initialize(self: Cell, *args: Any, **kwargs: Any) -> None:
        base.__init__(self)
        for key, value in configured(*args, **kwargs).attrs.items():
            setattr(self, key, value)

    def construct(self: Cell, *args: Tensor, **kwargs: Any) -> Any:
        args += tuple(kwargs.pop(key) for key in inputs.split()[len(args) :] if key in kwargs)
        return function(*args, **{key: getattr(self, key) for key in keys} | kwargs)

    members: dict[str, Any] = {
        "__module__": module,
        "__doc__": function.__doc__,
        "__init__": initialize,
    }
    members |= {part: Part(name) for part in parts.split()}
    return type(name, (base,), members | {"construct": replayed(construct)})


def layers_in(namespace: dict[str, Any]) -> dict[str, type[Cell]]:
    """What a module of such layers exports."""
    classes = {name: value for name, value in namespace.items() if isinstance(value, type)}
    return {name: kind for name, kind in classes.items() if Cell in kind.__mro__[1:]}
