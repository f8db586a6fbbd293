"""Builds and takes apart the functions that ops hold."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from sporec_dialects import ops
from sporec_dialects.graph import Function, Value
from sporec_dialects.op import Transform
from sporec_dialects.tensors import TensorType

_T = TypeVar("_T")


def traced(
    types: Iterable[TensorType], build: Callable[[list[Value]], Sequence[Value]]
) -> Function:
    """`build` must read nothing but its arguments, since a body is closed."""
    arguments = [Value(type_) for type_ in types]
    return Function("body", arguments, list(build(list(arguments))))


def with_watches(function: Function) -> Function:
    """Puts a `Watch` on each argument that is a variable, so that any value may take its place."""
    transforms = [(n.op, n.operands) for n in function.nodes() if isinstance(n.op, Transform)]
    variables = {x for op, operands in transforms for x in op.variables(*operands) if not x.node}
    if not variables:
        return function
    watched = [ops.Watch()(x) if x in variables else x for x in function.arguments]
    return replace(function, results=function.inline(watched))


def types_of(values: Iterable[Value]) -> list[TensorType]:
    return [value.type for value in values]


def split(items: Sequence[_T], *counts: int) -> list[list[_T]]:
    """Runs of these lengths, and then the rest."""
    cuts = [0, *itertools.accumulate(counts), len(items)]
    return [list(items[start:end]) for start, end in itertools.pairwise(cuts)]


def marked(flags: Iterable[object]) -> list[int]:
    """The positions of the true flags, or of the values that are not None."""
    return [position for position, flag in enumerate(flags) if flag]


def picked(items: Sequence[_T], positions: Iterable[int]) -> list[_T]:
    return [items[position] for position in positions]


def placed(values: Iterable[Value], positions: Iterable[int], count: int) -> list[Value | None]:
    """The inverse of `picked`, with None elsewhere."""
    found = dict(zip(positions, values, strict=True))
    return [found.get(position) for position in range(count)]


def present(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in values if value]
