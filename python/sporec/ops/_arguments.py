"""Checks of the arguments that are not tensors: axes, sizes and choices."""

import operator
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from sporec._annotations import within as within
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import Ints

Axes = int | Sequence[int] | None
Sizes = int | Sequence[int]
# The ranges that a primitive's or a layer's constructor checks, as a function's call does.
Count = Annotated[int, "[0, inf)"]
PositiveInt = Annotated[int, "[1, inf)"]
PositiveSizes = Annotated[Sizes, "[1, inf)"]
Widths = Annotated[Sizes, "[0, inf)"]
Probability = Annotated[float, "[0, 1]"]
PositiveFloat = Annotated[float, "(0, inf)"]


def integer(value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise DTypeError(f"needs an int for '{name}', got {value!r}")
    return operator.index(value)


def is_several(value: Any) -> bool:
    """Whether `integers` reads it as a sequence, which can have one item, or as one number."""
    return isinstance(value, tuple | list) or getattr(value, "ndim", 0) == 1


def integers(value: Any, name: str) -> Ints:
    if getattr(value, "ndim", 0) == 1:  # a tensor or an array
        value = value.tolist()
    return tuple(integer(v, name) for v in (value if isinstance(value, tuple | list) else [value]))


def positive(value: Any, name: str) -> int:
    if (number := integer(value, name)) < 1:
        raise ShapeError(f"needs '{name}' of at least 1, got {value}")
    return number


def non_negative(value: Any, name: str) -> int:
    if (number := integer(value, name)) < 0:
        raise ShapeError(f"needs '{name}' of at least 0, got {value}")
    return number


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= integer(axis, "axis") < rank:
        raise ShapeError(f"needs an axis in [{-rank}, {rank}), got {axis}")
    return int(axis) % rank


def axes_of(axes: Axes, rank: int) -> Ints:
    """Sorted and non-negative. None and () both mean every axis."""
    given = () if axes is None else integers(axes, "axis")
    if not given or (rank == 0 and given in ((0,), (-1,))):
        return tuple(range(rank))
    found = sorted({axis_of(axis, rank) for axis in given})
    if len(found) != len(given):
        raise ShapeError(f"needs distinct axes, got {axes}")
    return tuple(found)


def choice(value: Any, name: str, known: Iterable[Any]) -> None:
    if value not in (known := list(known)):
        raise ShapeError(f"needs '{name}' to be one of {known}, got {value!r}")


def refuse(owner: str, **given: bool) -> None:
    """Refuses by name each argument that was given but that sporec cannot honour."""
    for name, is_given in given.items():
        if is_given:
            raise NotImplementedError(f"{owner} does not support this value of '{name}'")
