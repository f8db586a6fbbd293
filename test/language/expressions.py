"""Fills the grammar's templates from the variables in scope."""

import itertools
import random
import re
from dataclasses import dataclass, replace

from language import grammar

HOLE = re.compile(r"\$([a-z]*)([A-Z])")
_FLOATS = (-0.93, -0.57, -0.21, 0.13, 0.37, 0.71, 1.19)
_BLAND = {"S": "$V.sum()", "V": "$V * $F", "M": "ops.stack([$V, $V])", "I": "$I + 1"}
_ABSENT = {**_BLAND, "S": "$V[$E]", "K": "$D", "T": "$F", "A": "$F", "C": "$S > $F"}


class Unavailable(Exception):
    """The scope has nothing to fill a hole with."""


@dataclass(frozen=True)
class Variable:
    """One that has named views, or that a caller holds, is not rebound: once a branch has rebound
    it, a write may or may not reach the other name, and the function runs eagerly."""

    text: str
    kind: str
    can_rebind: bool = False
    can_write: bool = False
    type: tuple | None = None  # of a general tensor


@dataclass(frozen=True)
class Function:
    name: str
    kind: str  # of its result
    order: int  # of the derivatives that it takes
    has_effects: bool  # on parameters, or by printing
    changes_outer: bool = False  # variables of the function around it


@dataclass
class Scope:
    variables: list[Variable]
    functions: list[Function]
    order: int  # of the derivatives that may still be taken
    has_effects: bool
    returns: str = ""  # a template
    in_loop: bool = False
    depth: int = 0

    def inner(self, *variables, **changes):
        changes = {"depth": self.depth + 1, "functions": [*self.functions], **changes}
        return replace(self, variables=[*self.variables, *variables], **changes)


class Expressions:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.features = set()
        self._numbers = itertools.count(1)

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, items):
        if not items:
            raise Unavailable
        return self.random.choice(items)

    def attempt(self, table, make):
        """`make(choice)` for a random choice of the table's that the scope allows."""
        for feature in self.random.sample(list(table), len(table)):
            before = set(self.features)
            try:
                made = make(self.pick(table[feature]))
            except Unavailable:
                self.features = before
                continue
            self.features.add(feature)
            return made
        raise Unavailable

    def one_of(self, table, scope, depth=1):
        return self.attempt(table, lambda template: self.fill(template, scope, depth))

    def fill(self, template, scope, depth=1):
        return HOLE.sub(lambda hole: f"({self._hole(*hole.groups(), scope, depth)})", template)

    def _hole(self, role, kind, scope, depth):
        variables = [v for v in scope.variables if v.kind == kind]
        match role, kind:
            case "", "F":
                return self.pick(_FLOATS)
            case "", "D":
                return self.random.randrange(4)
            case "", "E":
                return self.random.randrange(-3, 3)
            case "", "R":
                return self.one_of(self.lookups, scope, 0)
            case "var", _:
                return self.pick([v for v in variables if v.can_rebind]).text
            case "place", _:
                return self._place(kind, [v for v in variables if v.can_write], scope)
            case "new", _:
                return self._new(kind, scope, depth)
            case "", _:
                return self._any(kind, variables, scope, depth)
        return self._function(role, kind, scope).name

    def _any(self, kind, variables, scope, depth):
        if depth > 0 and kind in grammar.NEW and (kind == "C" or self.chance(0.3)):
            if kind in grammar.SHARED and self.chance(0.35):
                return self.one_of(grammar.SHARED[kind], scope, depth - 1)
            return self._new(kind, scope, depth)
        if variables and not (kind in "KT" and self.chance(0.2)):
            # The later a variable was made, the likelier it is to be local, and to have changed.
            return variables[max(self.random.randrange(len(variables)) for _ in range(2))].text
        return self.fill(_ABSENT[kind], scope, 0)

    def _new(self, kind, scope, depth):
        if depth <= 0:
            return self.fill(_BLAND[kind], scope, 0)
        return self.one_of(grammar.NEW[kind], scope, depth - 1)

    def _place(self, kind, variables, scope):
        if self.chance(0.2):
            return self.one_of({"write through a view": grammar.VIEWS[kind]}, scope, 0)
        return self.pick(variables).text

    def _function(self, role, kind, scope):
        """A `fun` is called, a `pure` one mapped, an `inner` one differentiated, a `flat` both."""
        order = scope.order - (role in ("inner", "flat"))
        has_effects = scope.has_effects and role in ("fun", "inner")
        return self.pick(
            [
                function
                for function in scope.functions[-1:]
                if function.kind == kind
                and function.order <= order
                and function.has_effects <= has_effects
                and not function.changes_outer
            ]
        )
