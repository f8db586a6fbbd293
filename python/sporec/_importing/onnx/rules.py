"""The table of operators.

A rule's parameters are its operator's inputs, and its keywords are the attributes. One that may be
either, as `axes` is in different opsets, is an input with the attribute's name. A rule may also ask
for the keywords `opset` and `outputs`, which is how many the node has.
"""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from sporec._importing.onnx.constants import value_of
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array

NEWEST_OPSET = 29

Fixed = Annotated[Tensor, "fixed"]
"""An input that training must leave alone."""
Ints = Annotated[tuple[int, ...], lambda x: tuple(map(int, x.reshape(-1)))]
Int = Annotated[int, lambda x: int(x.item())]
Float = Annotated[float, lambda x: float(x.item())]
Known = Annotated[Array, lambda x: x]
"""These four are inputs whose values are needed while the model is traced."""

_F = TypeVar("_F", bound=Callable[..., Any])
_CONTEXT = ("opset", "outputs")


class Rule:
    def __init__(self, function: Callable[..., Any], passes_to: Callable[..., Any] | None) -> None:
        self._function, self._signature = function, inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._marks = [_mark(x.annotation) for x in parameters if x.kind < x.VAR_POSITIONAL]
        self._names = [x.name for x in parameters if x.kind < x.VAR_POSITIONAL]
        passed = inspect.signature(passes_to).parameters.values() if passes_to else ()
        self._attributes = {x.name for x in (*parameters, *passed) if x.kind == x.KEYWORD_ONLY}

    def needs_value(self, position: int) -> bool:
        return position < len(self._marks) and callable(self._marks[position])

    def is_fixed(self, position: int) -> bool:
        return position < len(self._marks) and self._marks[position] is not None

    def lacks(self, attributes: Mapping[str, Any]) -> list[str]:
        known = {*self._names, *self._attributes}.difference(_CONTEXT)
        return [name for name in attributes if name not in known]

    def __call__(
        self, inputs: Sequence[Any], attributes: Mapping[str, Any], opset: int, outputs: int
    ) -> Sequence[Any]:
        given = [
            self._marks[at](value_of(x)) if x is not None and self.needs_value(at) else x
            for at, x in enumerate(inputs)
        ]
        context = zip(_CONTEXT, (opset, outputs), strict=True)
        keywords = {name: x for name, x in context if name in self._signature.parameters}
        keywords |= attributes
        if len(given) <= len(self._names):  # so that one that is left out takes its default
            pairs = zip(self._names, given, strict=False)
            keywords, given = {name: x for name, x in pairs if x is not None} | keywords, []
        try:
            self._signature.bind(*given, **keywords)
        except TypeError as error:
            raise ValueError(f"its inputs and attributes do not fit: {error}") from None
        result = self._function(*given, **keywords)
        return result if isinstance(result, tuple) else (result,)


def _mark(annotation: Any) -> Any:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    own = typing.get_args(annotation)[0] if is_union else annotation
    return own.__metadata__[0] if typing.get_origin(own) is Annotated else None


RULES: dict[str, Rule] = {}


def rule(*names: str, passes_to: Callable[..., Any] | None = None) -> Callable[[_F], _F]:
    """A rule that hands its other keywords on says to which function."""

    def register(function: _F) -> _F:
        RULES.update(dict.fromkeys(names, Rule(function, passes_to)))
        return function

    return register


def choice(value: Any, name: str, known: Sequence[Any] | Mapping[Any, Any]) -> None:
    if value not in known:
        raise ValueError(f"sporec does not support {name}={value!r}")
