"""Checks a user's arguments against the annotations of the function that takes them."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from sporec.common.dtype import Type
from sporec.common.tensor import Tensor
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects.tensors import BOOL


class _Kind(NamedTuple):
    words: str
    classes: tuple[type, ...]
    also: Callable[[Any], bool] = lambda value: False  # for a value of none of the classes


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Tensor) and value.size == 1


def _is_integer(value: Any) -> bool:
    if _is_scalar(value):
        return bool(value._type.dtype.kind in "iu")
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


_SEQUENCE = _Kind("a tuple or list", (tuple, list, range), lambda x: getattr(x, "ndim", 0) > 0)
_KINDS: dict[Any, _Kind] = {
    Tensor: _Kind("a Tensor", (Tensor,)),
    Type: _Kind("a dtype", (Type,)),
    bool: _Kind("a bool", (bool, np.bool_), lambda x: _is_scalar(x) and x._type.dtype == BOOL),
    int: _Kind("an int", (), _is_integer),
    float: _Kind("a float", (float, int, np.floating, np.integer), _is_scalar),
    str: _Kind("a str", (str,)),
    type(None): _Kind("None", (type(None),)),
    Sequence: _SEQUENCE,
    tuple: _SEQUENCE,
    list: _SEQUENCE,
}


def within(interval: str, **values: Any) -> None:
    """Checks that each number lies in an interval such as "[0, 1)" or "(0, inf)"."""
    low, high = map(float, interval[1:-1].split(","))
    for name, value in values.items():
        is_above = value >= low if interval[0] == "[" else value > low
        if not (is_above and (value <= high if interval[-1] == "]" else value < high)):
            raise ShapeError(f"needs '{name}' in {interval}, got {value}")


class _Parameter:
    def __init__(
        self, name: str, kinds: Sequence[_Kind], choices: Sequence[Any], interval: str | None
    ) -> None:
        self.name, self.kinds, self.choices, self.interval = name, kinds, choices, interval
        self.classes = tuple(cls for kind in kinds for cls in kind.classes)
        self.sufficient = () if interval else self.classes  # a value of these needs no check

    def check(self, value: Any) -> None:
        self._check_kind(value)
        if self.interval:
            for number in value if isinstance(value, tuple | list) else [value]:
                if isinstance(number, int | float):
                    within(self.interval, **{self.name: number})

    def _check_kind(self, value: Any) -> None:
        if isinstance(value, self.classes) or any(kind.also(value) for kind in self.kinds):
            return
        if any(isinstance(value, type(choice)) for choice in self.choices):
            if value in self.choices:
                return
            raise ShapeError(f"needs '{self.name}' to be one of {self.choices}, got {value!r}")
        wanted = " or ".join([*map(repr, self.choices), *(kind.words for kind in self.kinds)])
        raise DTypeError(f"needs {wanted} for '{self.name}', got {type(value).__name__}")


def _parameter(name: str, annotation: Any) -> _Parameter | None:
    """None if the annotation allows a kind of value that is not checked."""
    interval = None
    if typing.get_origin(annotation) is Annotated:
        annotation, interval = typing.get_args(annotation)
        if not isinstance(interval, str):  # a converter, which takes other kinds too
            return None
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    kinds: dict[_Kind, None] = {}
    choices: list[Any] = []
    for member in typing.get_args(annotation) if is_union else [annotation]:
        origin = typing.get_origin(member) or (type(None) if member is None else member)
        if origin is Literal:
            choices += typing.get_args(member)
        elif origin in _KINDS:
            kinds[_KINDS[origin]] = None
        else:
            return None
    return _Parameter(name, list(kinds), choices, interval)


class Annotations:
    """A wrong type is a TypeError. A wrong choice of a `Literal` is a ValueError, and so is a
    number outside the interval of an `Annotated[float, "[0, 1)"]`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._positional: list[_Parameter | None] = []
        self._named: dict[str, _Parameter] = {}
        for name, given in inspect.signature(function, eval_str=True).parameters.items():
            if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
                continue
            if parameter := _parameter(name, given.annotation):
                self._named[name] = parameter
            if given.kind != given.KEYWORD_ONLY:
                self._positional.append(parameter)

    def check(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        for parameter, value in zip(self._positional, args, strict=False):
            if parameter and not isinstance(value, parameter.sufficient):
                parameter.check(value)
        for name, value in kwargs.items():
            if name in self._named:
                self._named[name].check(value)
