"""An op as the search sees it: sized factors, and the tensors that they make up."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sporec_dialects import Op, TensorType
from sporec_dialects.mesh import Layout, parts
from sporec_dialects.notation import Factor, Kind
from sporec_dialects.op import View
from sporec_dialects.tensors import Ints

Strategy = tuple[Ints, ...]
"""For each factor, the mesh axes that cut it. Along the others the op is repeated."""
RESULT = -1

_ELEMENT_WORK = 4  # an op that is no product is bound by memory, not by arithmetic


class Side(NamedTuple):
    """How an op holds one of its tensors."""

    layout: Layout
    others: Ints
    """Axes that cut the op but not the tensor: a result is partial, and an operand's gradient."""


class Form(NamedTuple):
    sizes: Ints
    may_split: tuple[bool, ...]
    tensors: tuple[tuple[Ints, ...], ...]
    """For each operand and then the result, the factors of each dimension."""
    work: int = 0
    combiner: str = "sum"
    indexed: tuple[tuple[int, int], ...] = ()
    """Factors that an operand's elements index, with that operand."""

    @property
    def unsplit(self) -> Strategy:
        return ((),) * len(self.sizes)

    @property
    def is_pointwise(self) -> bool:
        own = tuple((factor,) for factor in range(len(self.sizes)))
        return all(self.may_split) and all(tensor == own for tensor in self.tensors)

    @property
    def is_product(self) -> bool:
        """Whether each tensor lacks some factor, so that every cut repeats one of them."""
        large = {at for at, size in enumerate(self.sizes) if size > 1 and self.may_split[at]}
        return len(self.tensors) > 2 and not any(
            large.issubset(sum(tensor, ())) for tensor in self.tensors
        )

    def side(self, strategy: Strategy, tensor: int) -> Side:
        dimensions = self.tensors[tensor]
        layout = tuple([sum([strategy[at] for at in factors], ()) for factors in dimensions])
        own = sum(layout, ())
        return Side(layout, tuple(sorted([a for axes in strategy for a in axes if a not in own])))

    def _rest(self, mesh: Ints, strategy: Strategy, factor: int) -> int:
        return self.sizes[factor] // parts(mesh, strategy[factor])

    def with_cut(self, mesh: Ints, strategy: Strategy, factor: int, axis: int) -> Strategy | None:
        """A slice must stay one block, so the factors before this one must be cut to the end."""
        if not self.may_split[factor] or self._rest(mesh, strategy, factor) % mesh[axis]:
            return None
        for factors in (f for tensor in self.tensors for f in tensor if factor in f[1:]):
            if any(self._rest(mesh, strategy, at) > 1 for at in factors[: factors.index(factor)]):
                return None
        return (*strategy[:factor], (*strategy[factor], axis), *strategy[factor + 1 :])

    def with_axis(self, mesh: Ints, strategy: Strategy, axis: int) -> Iterator[Strategy]:
        """Each way to use one more axis, and last the way that repeats the op along it."""
        cuts = (self.with_cut(mesh, strategy, at, axis) for at in range(len(self.sizes)))
        yield from filter(None, cuts)
        yield strategy

    def following(self, mesh: Ints, strategy: Strategy, tensor: int, layout: Layout) -> Strategy:
        """With as many as it can take of the axes that cut one of its tensors."""
        for factors, axes in zip(self.tensors[tensor], layout, strict=True):
            for axis in axes:
                if any(axis in used for used in strategy):
                    continue
                cuts = (self.with_cut(mesh, strategy, factor, axis) for factor in factors)
                if not (cut := next(filter(None, cuts), None)):
                    break
                strategy = cut
        return strategy

    def allows(self, mesh: Ints, strategy: Strategy) -> bool:
        used = sum(strategy, ())
        if len(strategy) != len(self.sizes) or len({*used} & {*range(len(mesh))}) < len(used):
            return False
        rebuilt = self.unsplit
        for tensor in range(len(self.tensors)):
            rebuilt = self.following(mesh, rebuilt, tensor, self.side(strategy, tensor).layout)
        return rebuilt == strategy


def holding(shape: Ints, may_split: bool = True) -> Form:
    """The form of a place that holds a tensor. Its second tensor is a sequence of such."""
    own = tuple((axis,) for axis in range(len(shape)))
    return Form(shape, (may_split and 0 not in shape,) * len(shape), (own, ((), *own)))


def form_of(op: Op, operands: Sequence[TensorType], is_differentiated: bool) -> Form | None:
    """None for an op with no notation, which every device then runs whole."""
    if type(op).notation is Op.notation:
        return None
    notation = op.notation(*operands)
    tensors = (*notation.operands, notation.result)
    factors = list(dict.fromkeys(f for tensor in tensors for d in tensor for f in d))
    is_empty = any(factor.size == 0 for factor in factors)

    def may_split(factor: Factor) -> bool:
        if factor.kind is Kind.REDUCED:  # extremes that tie on two devices would not share evenly
            return factor.combiner == "sum" or not is_differentiated
        return factor.kind in (Kind.PARALLEL, Kind.INDEXED)

    form = Form(
        tuple(factor.size for factor in factors),
        tuple(may_split(factor) and not is_empty for factor in factors),
        tuple(tuple(tuple(map(factors.index, d)) for d in tensor) for tensor in tensors),
        combiner=next((factor.combiner for factor in factors if factor.combiner), "sum"),
        indexed=tuple((at, f.indexed_by) for at, f in enumerate(factors) if f.indexed_by),
    )
    points = math.prod(factor.size for factor in factors if factor.kind is not Kind.INDEXED)
    each = 0 if isinstance(op, View) else 2 if form.is_product else _ELEMENT_WORK
    return form._replace(work=points * each * (3 if is_differentiated else 1))
