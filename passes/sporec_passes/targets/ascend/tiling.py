"""Cuts a kernel's box into tiles that a core can copy with strides.

A box is first refined until few of its variables stand in a division or a guard. Those that still
do are stepped one by one, and the others make the tile, as far as the buffer allows.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sporec_dialects.elements import Element, Guarded, Load, Scalar
from sporec_dialects.index import Index, Indices, Quotient, Remainder, Variable
from sporec_passes.kernel import Store, indices_in, indices_of, walk
from sporec_passes.targets.emitter import Bindings

_MOST_BOXES = 12  # each is a loop nest of its own
_ROW = 16  # elements, to a multiple of which a buffer pads its rows


class Box(NamedTuple):
    """Some points of the results, and the terms of each."""

    outer: tuple[Variable, ...]
    point: Indices
    inner: tuple[Variable, ...]
    term: Indices

    @staticmethod
    def of(shape: Sequence[int], extents: Sequence[int]) -> "Box":
        outer, inner = tuple(map(Variable, shape)), tuple(map(Variable, extents))
        return Box(outer, indices_of(outer), inner, indices_of(inner))

    def _with(self, old: Variable, index: Index, *new: Variable) -> "Box":
        outer, inner = (
            tuple(x for v in each for x in (new if v is old else [v]))
            for each in (self.outer, self.inner)
        )
        point, term = (
            tuple(x.substitute({old: index}) for x in each) for each in (self.point, self.term)
        )
        return Box(outer, point, inner, term)

    def factored(self, variable: Variable, unit: int) -> list["Box"]:
        major, minor = Variable(variable.extent // unit), Variable(unit)
        return [self._with(variable, Index.of(major) * unit + Index.of(minor), major, minor)]

    def cut(self, variable: Variable, at: int) -> list["Box"]:
        parts = (0, Variable(at)), (at, Variable(variable.extent - at))
        return [self._with(variable, Index.of(part) + start, part) for start, part in parts]


class Work(NamedTuple):
    stores: Sequence[Store]
    terms: Sequence[Element]  # one for each reduction, or the cube's two factors

    @property
    def elements(self) -> list[Element]:
        return [*self.terms, *(store.element for store in self.stores)]

    @property
    def indices(self) -> list[Index]:
        return [*(store.offset for store in self.stores), *indices_in(self.elements)]

    @property
    def guards(self) -> list[Guarded]:
        return [x for x in walk(self.elements) if isinstance(x, Guarded)]


def refined(box: Box, work_in: Callable[[Box], Work]) -> list[tuple[Box, Work]]:
    done, pending = list[tuple[Box, Work]](), [box]
    while pending:
        work = work_in(box := pending.pop())
        may_cut = box.outer if len(done) + len(pending) + 1 < _MOST_BOXES else ()
        if parts := next(_refinements(box, work, may_cut), None):
            pending += reversed(parts)
        else:
            done.append((box, work))
    return done


def _divisions(indices: Iterable[Index]) -> Iterator[Quotient | Remainder]:
    for atom in (atom for index in indices for atom in index.terms):
        if not isinstance(atom, Variable):
            yield from _divisions([atom.dividend])
            yield atom


def _longest(variables: Iterable[object]) -> Variable | None:
    own = (x for x in variables if isinstance(x, Variable))
    return max(own, key=lambda x: x.extent, default=None)


def _refinements(box: Box, work: Work, may_cut: Collection[object]) -> Iterator[list[Box]]:
    for division in _divisions(work.indices):
        terms, divisor = division.dividend.terms, division.divisor
        if (x := _longest(terms)) and 1 < (
            unit := divisor // math.gcd(terms[x], divisor)
        ) < x.extent:
            if x.extent % unit == 0:
                yield box.factored(x, unit)
            elif x in may_cut:
                yield box.cut(x, x.extent // unit * unit)
    for guard in work.guards:
        for index, limit in guard.conditions:
            is_clipped = is_copy(guard) and len(index.terms) == 1
            if index.terms and not is_clipped and all(x in may_cut for x in index.terms):
                x = max(index.variables(), key=lambda x: abs(index.terms[x]))
                step = index.terms[x]
                rest = index - Index.of(x) * step
                # Where the first and the last of the other variables' values cross each end.
                gaps = [end - bound for end in (0, limit) for bound in rest.bounds]
                turns = [-(-gap // step) if step > 0 else gap // step + 1 for gap in gaps]
                yield from (box.cut(x, at) for at in sorted(turns) if 0 < at < x.extent)


def is_copy(guard: Guarded) -> bool:
    """Whether filling a tile, and then copying part of it, does the guard."""
    return isinstance(guard.inside, Load) and isinstance(guard.outside, Scalar)


def stepped(work: Work, bindings: Bindings) -> set[Variable]:
    """The variables that no tile can hold. A copy can be clipped by one in each condition."""
    divisions = _divisions(index.substitute(bindings) for index in work.indices)
    found = {x for division in divisions for x in division.dividend.variables()}
    for guard in work.guards:
        copied = (
            next(indices_in([guard.inside])).substitute(bindings).terms if is_copy(guard) else ()
        )
        for index, _ in guard.conditions:
            free = [x for x in index.substitute(bindings).variables() if x not in found]
            found |= {*free} - {_longest(x for x in free if x in copied)}
    return found


class Tiling(NamedTuple):
    """Says what some variables are, in those of its loops and those of its tile."""

    loops: list[Variable]
    lanes: dict[Variable, Variable]  # by the variable that each is part of
    bindings: dict[Variable, Index]

    def joined(self, other: "Tiling") -> "Tiling":
        return Tiling(
            self.loops + other.loops, self.lanes | other.lanes, self.bindings | other.bindings
        )


def chunks(
    variables: Sequence[Variable], budget: int, rows: Collection[Variable] = ()
) -> dict[Variable, int]:
    """How much of each a tile holds: the first ones whole, then part of one. Rows are padded."""
    found = {}
    for x in variables:
        size = -(-x.extent // _ROW) * _ROW if x in rows else x.extent
        if size > budget:
            most = budget // _ROW * _ROW if x in rows and budget > _ROW else min(budget, x.extent)
            even = (n for n in range(most, most // 2, -1) if x.extent % n == 0)
            found[x] = next(even, most)
            break
        found[x], budget = x.extent, budget // size
    return {x: size for x, size in found.items() if size > 1}


def tilings(variables: Sequence[Variable], sizes: dict[Variable, int]) -> list[Tiling]:
    """Several, where a chunk leaves a shorter tail."""
    found = [Tiling([], {}, {})]
    for x in variables:
        (count, rest), options = divmod(x.extent, size := sizes.get(x, 1)), []
        for start, steps, length in ((0, count, size), (count * size, 1, rest)):
            if length:
                loop, lane = Variable(steps), Variable(length)
                index = Index.of(loop) * size + Index.of(lane) + start
                options.append(
                    Tiling([loop][: steps > 1], {x: lane} if length > 1 else {}, {x: index})
                )
        found = [each.joined(option) for each in found for option in options]
    return found
