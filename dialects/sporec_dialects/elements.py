"""One element of a tensor as an expression, which is how ops describe themselves to kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from sporec_dialects.index import Index, Indices, Variable
from sporec_dialects.tensors import DType, Literal

if TYPE_CHECKING:
    from sporec_dialects.graph import Value
    from sporec_dialects.op import Elementwise


@dataclass(frozen=True, eq=False)
class Element:
    dtype: DType


@dataclass(frozen=True, eq=False)
class Scalar(Element):
    literal: Literal


@dataclass(frozen=True, eq=False)
class Position(Element):
    """The value of an index."""

    index: Index


@dataclass(frozen=True, eq=False)
class Load(Element):
    buffer: int  # position among the kernel's buffers
    offset: Index


@dataclass(frozen=True, eq=False)
class Apply(Element):
    op: Elementwise
    operands: tuple[Element, ...]


class Within(NamedTuple):
    """The condition `0 <= index < limit`."""

    index_: Index
    limit: int


@dataclass(frozen=True, eq=False)
class Guarded(Element):
    """`inside`, which may touch memory only where all conditions hold; `outside` elsewhere."""

    conditions: tuple[Within, ...]
    inside: Element
    outside: Element


@dataclass(frozen=True, eq=False)
class Lookup(Element):
    """`inside`, with `variable` set to the integer `position`; zero if that is out of its range."""

    position: Element
    variable: Variable
    inside: Element


@dataclass(frozen=True, eq=False)
class Summed(Element):
    """The sum of `inside` over the values of `variable` that lie in [start, end)."""

    start: Element
    end: Element
    variable: Variable
    inside: Element


@dataclass(frozen=True, eq=False)
class Contracted(Summed):
    """A sum of products, whose factors a schedule may multiply in a way of its own."""

    lhs: Element
    rhs: Element


Read = Callable[["Value", Indices], Element]


def guarded(conditions: Sequence[Within], inside: Callable[[], Element], other: Element) -> Element:
    """A `Guarded`, less the conditions whose outcome the bounds settle."""
    undecided = []
    for condition in conditions:
        low, high = condition.index_.bounds
        if high < 0 or low >= condition.limit or condition.limit <= 0:
            return other
        if low < 0 or high >= condition.limit:
            undecided.append(condition)
    return Guarded(other.dtype, tuple(undecided), inside(), other) if undecided else inside()
