"""What the rows that no lookup touched hold: often one number, or what a table held before.

Either may depend on scalars that only a run knows, such as a learning rate that could be infinite.
So an answer comes with a condition, which is a scalar of the program.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from sporec_dialects import Literal, Op, Value, ops
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.op import Elementwise, Inlinable, View
from sporec_dialects.tensors import BOOL, compute_dtype
from sporec_passes.simplify import simplest

_SAME_IF_OTHER_IS_ZERO: dict[Op | None, tuple[int, ...]] = {ops.Add(): (0, 1), ops.Sub(): (0,)}


class Claim(NamedTuple):
    value: Value
    condition: Value

    @property
    def is_certain(self) -> bool:
        return self.condition.is_splat_of(True)


def _flag(is_set: bool) -> Value:
    return ops.Constant(Literal.splat(is_set, BOOL))()


def _both(a: Value, b: Value) -> Value:
    return a if b.is_splat_of(True) else b if b.is_splat_of(False) else a.where(b, False)


def _claim(value: Value, *conditions: Value) -> Claim | None:
    condition = functools.reduce(_both, conditions, _flag(True))
    return None if condition.is_splat_of(False) else Claim(value, condition)


def _chosen(choice: Claim, first: Claim | None, second: Claim | None) -> Value:
    """The condition of whichever claim a uniform choice takes."""
    conditions = (claim.condition if claim else _flag(False) for claim in (first, second))
    return _both(choice.condition, choice.value.where(*conditions))


def _is_arithmetic(x: Value) -> bool:
    return bool(x.shape) and isinstance(x.op, Elementwise | View)


class Backgrounds:
    def __init__(self) -> None:
        self._uniform: dict[Value, Claim | None] = {}
        self._kept: dict[Value, Claim | None] = {}

    def uniform(self, x: Value) -> Claim | None:
        """The scalar that every element equals."""
        self._survey(x)
        return self._uniform[x]

    def scalar(self, x: Value) -> Value | None:
        claim = self.uniform(x)
        return claim.value if claim and claim.is_certain else None

    def kept(self, x: Value) -> Claim | None:
        """The table that it equals, but for the sign of a zero."""
        self._survey(x)
        return claim if (claim := self._kept[x]) and claim.value.type == x.type else None

    def cheapest(self, values: Sequence[Value]) -> list[Value]:
        """Equal values, which cost nothing where they are tables as those were."""
        claims = {x: claim for x in values if (claim := self.kept(x))}
        found = {x: claim.value for x, claim in claims.items() if claim.is_certain}
        if doubts := {x: claim for x, claim in claims.items() if x not in found}:
            found.update(zip(doubts, _unless_kept([*doubts], [*doubts.values()]), strict=True))
        return [found.get(x, x) for x in values]

    def _survey(self, x: Value) -> None:
        nodes = nodes_behind([x], lambda v: v in self._kept or not _is_arithmetic(v))
        for value in [*(v for node in nodes for v in (*node.operands, node.result)), x]:
            if value not in self._kept:
                self._uniform[value] = self._find_uniform(value)
                self._kept[value] = self._find_kept(value)

    def _find_uniform(self, x: Value) -> Claim | None:
        if x.literal and x.literal.is_splat:
            return _claim(ops.Constant(x.literal._replace(type=x.type._replace(shape=())))())
        if not x.shape:
            return _claim(x)
        if not _is_arithmetic(x) or not x.op:
            return _claim(x.reshape()) if x.type.size == 1 else None
        claims = [self._uniform[operand] for operand in x.operands]
        if isinstance(x.op, View):
            return claims[0]
        if isinstance(x.op, ops.Select) and (choice := claims[0]) and any(claims[1:]):
            values = [claim.value for claim in claims[1:] if claim]
            return _claim(choice.value.where(values[0], values[-1]), _chosen(choice, *claims[1:]))
        known = [claim for claim in claims if claim]
        if len(known) < len(claims):
            return None
        return _claim(simplest(x.op, *(c.value for c in known)), *(c.condition for c in known))

    def _find_kept(self, x: Value) -> Claim | None:
        if not _is_arithmetic(x):
            return None if x.literal else _claim(x)
        if isinstance(x.op, ops.Cast) and (old := self._kept[x.operands[0]]):
            # An update of half precision widens it first, which loses nothing.
            return old if x.dtype in (old.value.dtype, compute_dtype(old.value.dtype)) else None
        if isinstance(x.op, ops.Select) and (choice := self._uniform[x.operands[0]]):
            first, second = (self._kept[operand] for operand in x.operands[1:])
            if first and second and first.value is not second.value:
                return None
            some = first or second
            return some and _claim(some.value, _chosen(choice, first, second))
        for at in _SAME_IF_OTHER_IS_ZERO.get(x.op, ()):
            if (old := self._kept[x.operands[at]]) and (step := self._uniform[x.operands[1 - at]]):
                is_zero = simplest(ops.Compare("eq"), step.value, step.value.like(0))
                return _claim(old.value, old.condition, step.condition, is_zero)
        return None


def _unless_kept(backgrounds: Sequence[Value], claims: Sequence[Claim]) -> Sequence[Value]:
    """The backgrounds, from a branch that computes them only if some claim fails."""
    nodes = nodes_behind(backgrounds, lambda x: not x.shape or not isinstance(x.op, Inlinable))
    inside, tables = set(nodes), [claim.value for claim in claims]
    read = [x for node in nodes for x in node.operands if x.node not in inside]
    inputs = list(dict.fromkeys([*tables, *read]))
    bodies = closed("then", inputs, [], tables), closed("otherwise", inputs, nodes, backgrounds)
    condition = functools.reduce(_both, dict.fromkeys(claim.condition for claim in claims))
    return ops.If(*bodies).results(condition, *inputs)
