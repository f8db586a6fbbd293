"""Float tensors that exist only as integers, and as the coefficients that give those a meaning."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sporec_dialects import Op, Value, ops
from sporec_dialects.tensors import F32, U8, Ints
from sporec_passes.layout import recency
from sporec_passes.quant.coefficients import along, joined, number, rearranged, spread

_ADD, _MUL, _DIV = ops.Add(), ops.Mul(), ops.Div()


class Term(NamedTuple):
    elements: Value
    scale: Value


@dataclass(frozen=True)
class Affine:
    """The sum of the terms and the shift, held from `low` to `high`."""

    terms: tuple[Term, ...]
    shift: Value
    low: Value | None = None
    high: Value | None = None

    @staticmethod
    def of(elements: Value, scale: Value | None = None) -> Affine:
        rank = elements.type.rank
        return Affine((Term(elements, scale or number(1, rank)),), number(-0.0, rank))

    @property
    def shape(self) -> Ints:
        return self.terms[0].elements.shape

    def _unbounded(self) -> Affine:
        return Affine.of(self.floats()) if self.low or self.high else self

    def scaled(self, op: ops.Mul | ops.Div, factor: Value) -> Affine:
        own = self._unbounded()
        terms = tuple(Term(x, joined(op, scale, factor)) for x, scale in own.terms)
        return Affine(terms, joined(op, own.shift, factor))

    def shifted(self, shift: Value) -> Affine:
        own = self._unbounded()
        return replace(own, shift=joined(_ADD, own.shift, shift))

    def __add__(self, other: Affine) -> Affine:
        own, other = self._unbounded(), other._unbounded()
        return Affine(own.terms + other.terms, joined(_ADD, own.shift, other.shift))

    def __neg__(self) -> Affine:
        return self.scaled(_MUL, number(-1, len(self.shape)))

    def bounded(self, op: ops.Maximum | ops.Minimum, bound: Value) -> Affine:
        if isinstance(op, ops.Minimum):
            return replace(self, high=joined(op, self.high or bound, bound))
        high = self.high and joined(op, self.high, bound)
        return replace(self, low=joined(op, self.low or bound, bound), high=high)

    def viewed(self, view: Op, shape: Ints) -> Affine | None:
        old = [*(scale for _, scale in self.terms), self.shift, self.low, self.high]
        new = {x: y for x in old if x and (y := rearranged(x, view, self.shape, shape))}
        if not all(x in new for x in old if x):
            return None
        terms = tuple(Term(view(x), new[scale]) for x, scale in self.terms)
        low, high = (x and new[x] for x in (self.low, self.high))
        return Affine(terms, new[self.shift], low, high)

    def _applied(self, op: Callable[..., Value], *limits: Value) -> Value:
        """On the latest term and in its layout, to join its kernel. The rest is the offset."""
        *others, (x, scale) = sorted(self.terms, key=lambda term: recency(term.elements))
        if isinstance(x.op, ops.Transpose):
            back = x.op.inverse(x.type)
            terms = tuple(Term(*map(back, term)) for term in self.terms)
            return x.op(Affine(terms, back(self.shift))._applied(op, *map(back, limits)))
        offset = spread(self.shift, x.shape)
        for other, factor in others:
            offset = ops.Dequantize()(other, spread(factor, x.shape), offset)
        return op(x, spread(scale, x.shape), offset, *(spread(each, x.shape) for each in limits))

    def floats(self) -> Value:
        y = self._applied(ops.Dequantize())
        y = ops.Maximum()(y, spread(self.low, self.shape)) if self.low else y
        return ops.Minimum()(y, spread(self.high, self.shape)) if self.high else y

    def codes(self, grid: Grid) -> Codes:
        """One rounding, whatever came since the last."""
        if grid.halves_to_even:
            return self._even_codes(grid)
        half_up = joined(_ADD, grid.zero, grid.zero.like(0.5))

        def limit(bound: Value | None, default: int) -> Value:
            if not bound:
                return half_up.like(default)
            code = joined(_ADD, joined(_DIV, bound, grid.divisor), half_up)
            return ops.clamped(code, 0, grid.last)

        inner = Affine(self.terms, self.shift).scaled(_DIV, grid.divisor).shifted(half_up)
        limits = limit(self.low, 0), limit(self.high, grid.last)
        return Codes(inner._applied(ops.Requantize(U8), *limits), grid)

    def _even_codes(self, grid: Grid) -> Codes:
        def limit(bound: Value | None, default: int) -> Value:
            if not bound:
                return grid.zero.like(default)
            steps = ops.nearest_even(joined(_DIV, bound, grid.divisor))
            return ops.clamped(joined(_ADD, steps, grid.zero), 0, grid.last)

        def rounded(x: Value, scale: Value, offset: Value, *rest: Value) -> Value:
            return ops.even_codes(ops.Dequantize()(x, scale, offset), *rest)

        inner = Affine(self.terms, self.shift).scaled(_DIV, grid.divisor)
        limits = limit(self.low, 0), limit(self.high, grid.last)
        return Codes(inner._applied(rounded, grid.zero, *limits), grid)


@dataclass(frozen=True)
class Grid:
    """Codes from 0 to `last` stand for `(code - zero) * step`."""

    source: tuple[object, ...]  # equal for the same range and settings
    last: int
    is_symmetric: bool
    halves_to_even: bool
    layer: str
    step: Value
    divisor: Value
    zero: Value

    @staticmethod
    def of(op: ops.FakeQuant, minimum: Value, maximum: Value, rank: int) -> Grid:
        own = op.levels(minimum, maximum)
        numbers = own.step, own.divisor, own.zero - op.first_code
        return Grid(
            (op.name, op.bits, op.symmetric, op.narrow, minimum, maximum),
            op.last_code - op.first_code,
            op.symmetric,
            op.halves_to_even,
            op.layer,
            *(along(x, op.axes, rank) for x in numbers),
        )

    @property
    def is_per_tensor(self) -> bool:
        return self.step.type.size == 1

    @property
    def zero_code(self) -> Value:
        """Of a grid that is per tensor."""
        return self.zero.reshape().cast(U8)

    def mapped(self, change: Callable[[Value], Value | None]) -> Grid | None:
        step, divisor, zero = map(change, (self.step, self.divisor, self.zero))
        if step and divisor and zero:
            return replace(self, step=step, divisor=divisor, zero=zero)
        return None

    def of_rank(self, rank: int) -> Grid:
        """Of a grid that is per tensor."""
        grid = self.mapped(lambda x: x.reshape(*[1] * rank))
        assert grid
        return grid


class Codes(NamedTuple):
    """A tensor that lies on a grid, as uint8."""

    elements: Value
    grid: Grid

    @property
    def affine(self) -> Affine:
        step, zero = self.grid.step, self.grid.zero
        return Affine((Term(self.elements, step),), joined(_MUL, -zero, step))

    def floats(self) -> Value:
        """With the roundings of fake-quant, which leave a zero exact."""
        x, own = self.elements, self.affine
        return x.cast(F32) * spread(self.grid.step, x.shape) + spread(own.shift, x.shape)

    def viewed(self, view: Op, shape: Ints) -> Codes | None:
        grid = self.grid.mapped(lambda x: rearranged(x, view, self.elements.shape, shape))
        return Codes(view(self.elements), grid) if grid else None

    def selected(self, elements: Value) -> Codes:
        """Other elements on the same grid, which is per tensor."""
        return Codes(elements, self.grid.of_rank(elements.type.rank))


Form = Affine | Codes


def as_affine(form: Form) -> Affine:
    return form.affine if isinstance(form, Codes) else form
