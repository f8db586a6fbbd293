"""A layer or function that a tensor chooses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sporec._capture import converted
from sporec._scopes import NeedsValues


@dataclass(eq=False)
class Switch:
    """Stands for `options[index]`. Calling it calls each option in a branch of its own."""

    options: Sequence[Callable[..., Any]]
    index: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from sporec._flow.branches import among  # which itself makes switches

        return among(self.index, self.options, lambda option: converted(option)(*args, **kwargs))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NeedsValues(f"Python reads {name!r} of a layer that a tensor chose")

    def __eq__(self, other: object) -> bool:
        raise NeedsValues("Python compares a layer that a tensor chose")

    __hash__ = object.__hash__


def options_of(value: Any) -> Sequence[Callable[..., Any]]:
    return value.options if isinstance(value, Switch) else [value]


def index_among(value: Any, options: Sequence[Callable[..., Any]]) -> Any:
    """The position of a function, or of what a switch has chosen."""
    positions = [[x is option for x in options].index(True) for option in options_of(value)]
    if not isinstance(value, Switch):
        return positions[0]
    return sum((value.index == own) * position for own, position in enumerate(positions))
