"""Index notation: which dimensions of an op's operands and result move together."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    PARALLEL = auto()  # parts of it give the same parts of the result
    REDUCED = auto()  # parts of it give partial results, which `Factor.combiner` joins
    WINDOWED = auto()  # a window's position or tap: parts of it overlap
    INDEXED = auto()  # data says which parts of it are read or written
    UNSPLITTABLE = auto()


@dataclass(frozen=True, eq=False)
class Factor:
    size: int
    kind: Kind = Kind.PARALLEL
    combiner: str | None = None
    indexed_by: int | None = None  # an operand's position; an index out of range finds nothing


Dimension = tuple[Factor, ...]
"""A product of factors, major first; or a window's position and tap."""
Dimensions = tuple[Dimension, ...]


def dimensions(
    shape: Sequence[int], kind: Kind = Kind.PARALLEL, combiner: str | None = None
) -> Dimensions:
    """One new factor for each dimension."""
    return tuple((Factor(size, kind, combiner),) for size in shape)


def kept_where(shape: Sequence[int], is_kept: Sequence[bool]) -> Dimensions:
    """Parallel dimensions where an op leaves the axis alone, unsplittable ones elsewhere."""
    kinds = [Kind.PARALLEL if kept else Kind.UNSPLITTABLE for kept in is_kept]
    return tuple((Factor(size, kind),) for size, kind in zip(shape, kinds, strict=True))


def slid(positions: Dimensions, taps: Dimensions) -> Dimensions:
    """The dimensions that windows slide over."""
    return tuple(position + tap for position, tap in zip(positions, taps, strict=True))


class Notation(NamedTuple):
    operands: tuple[Dimensions, ...]
    result: Dimensions

    def rereads(self, position: int) -> bool:
        """Whether one element of that operand can feed several elements of the result."""
        operand = self.operands[position]
        own = {factor for dimension in operand for factor in dimension}
        if any(f.size > 1 and f not in own for dimension in self.result for f in dimension):
            return True
        return any(len(d) > 1 and d[-1].kind is Kind.WINDOWED and d[-1].size > 1 for d in operand)


class Ports(NamedTuple):
    """For an op with many results: values with one number must be laid out alike.

    A sequence may share a number with its elements. None marks a captured value.
    """

    operands: Sequence[int | None]
    results: Sequence[int]
    arguments: Sequence[int | None] = ()  # of each body
    returned: Sequence[int] = ()
