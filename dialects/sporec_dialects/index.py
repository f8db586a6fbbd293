"""Symbolic indices: sums of loop variables, quotients and remainders, with known bounds.

Views are functions on these. Bounds let a reshape's divisions cancel, which is what leaves most
memory accesses with a constant stride.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Variable:
    """An integer in [0, extent)."""

    extent: int

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.extent - 1


@dataclass(frozen=True)
class Quotient:
    dividend: "Index"
    divisor: int

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.dividend.bounds
        return low // self.divisor, high // self.divisor


@dataclass(frozen=True)
class Remainder:
    dividend: "Index"
    divisor: int

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.divisor - 1


Atom = Variable | Quotient | Remainder


class Index:
    """`constant + sum(coefficient * atom)`. Division rounds down, as in Python."""

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = constant
        has_zeros = terms and 0 in terms.values()
        self.terms = {a: f for a, f in terms.items() if f} if terms and has_zeros else terms or {}

    @staticmethod
    def of(variable: Variable) -> "Index":
        return Index(0, {variable: 1} if variable.extent > 1 else None)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        ends = [sorted(factor * end for end in atom.bounds) for atom, factor in self.terms.items()]
        return self.constant + sum(e[0] for e in ends), self.constant + sum(e[1] for e in ends)

    @cached_property
    def _key(self) -> tuple[int, frozenset[tuple[Atom, int]]]:
        return self.constant, frozenset(self.terms.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __add__(self, other: "Index | int") -> "Index":
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(self.constant + other.constant, terms)

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __mul__(self, scale: int) -> "Index":
        return Index(self.constant * scale, {a: f * scale for a, f in self.terms.items()})

    def __floordiv__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[1]

    def __divmod__(self, divisor: int) -> tuple["Index", "Index"]:
        whole, rest = self._split(divisor)
        low, high = rest.bounds
        if low // divisor == high // divisor:
            return whole + low // divisor, rest - low // divisor * divisor
        # (unit * major + minor) // divisor ignores a minor part that stays below the unit.
        for unit in sorted({math.gcd(f, divisor) for f in rest.terms.values()} - {1}, reverse=True):
            major, minor = rest._split(unit)
            if minor.bounds[0] >= 0 and minor.bounds[1] < unit:
                quotient, remainder = divmod(major, divisor // unit)
                return whole + quotient, remainder * unit + minor
        return whole + Index(0, {Quotient(rest, divisor): 1}), Index(
            0, {Remainder(rest, divisor): 1}
        )

    def _split(self, unit: int) -> tuple["Index", "Index"]:
        """(a, b) with `self == unit * a + b`, where b has the terms that unit does not divide."""
        whole = {a: f // unit for a, f in self.terms.items() if f % unit == 0}
        rest = {a: f for a, f in self.terms.items() if f % unit}
        return Index(self.constant // unit, whole), Index(self.constant % unit, rest)

    def without_remainders(self) -> "Index":
        """Spells `x % n` as `x - n * (x // n)`, so that a split index that is rejoined cancels."""
        if Remainder not in map(type, self.terms):
            return self
        total = Index(self.constant)
        for atom, factor in self.terms.items():
            if isinstance(atom, Remainder):
                multiple = Index(0, {Quotient(atom.dividend, atom.divisor): atom.divisor})
                total += (atom.dividend.without_remainders() - multiple) * factor
            else:
                total += Index(0, {atom: factor})
        return total

    def substitute(self, values: Mapping[Variable, "Index"]) -> "Index":
        constant, terms = self.constant, dict[Atom, int]()
        for atom, factor in self.terms.items():
            if not isinstance(atom, Variable):
                parts = divmod(atom.dividend.substitute(values), atom.divisor)
                value = parts[isinstance(atom, Remainder)]
            elif atom in values:
                value = values[atom]
            else:
                terms[atom] = terms.get(atom, 0) + factor
                continue
            constant += value.constant * factor
            for inner, scale in value.terms.items():
                terms[inner] = terms.get(inner, 0) + scale * factor
        return Index(constant, terms)

    def variables(self) -> Iterator[Variable]:
        for atom in self.terms:
            yield from [atom] if isinstance(atom, Variable) else atom.dividend.variables()

    def stride(self, variable: Variable) -> int | None:
        """How far one step of the variable moves this index; None if that varies."""
        for atom in self.terms:
            if not isinstance(atom, Variable) and variable in atom.dividend.variables():
                return None
        return self.terms.get(variable, 0)


Indices = tuple[Index, ...]


def flatten(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    """The row-major offset of an element."""
    offset = Index()
    for index, size in zip(indices, shape, strict=True):
        offset = offset * size + index
    return offset.without_remainders()


def unflatten(offset: Index, shape: Sequence[int]) -> Indices:
    """The element at a row-major offset, which must lie within the shape."""
    outermost = next((axis for axis, size in enumerate(shape) if size > 1), len(shape))
    indices = [Index()] * len(shape)
    for axis in range(len(shape) - 1, outermost, -1):
        offset, indices[axis] = divmod(offset, shape[axis])
    if outermost < len(shape):
        indices[outermost] = offset
    return tuple(indices)
