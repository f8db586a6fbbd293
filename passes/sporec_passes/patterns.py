"""Users' rewrite rules, which every compilation applies before autodiff.

@patterns.rule(lambda x: ops.Log()(ops.Exp()(x)))
def log_of_exp(x):
    return x
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sporec_dialects import Function, IRError, Node, Value
from sporec_dialects.graph import nodes_behind
from sporec_passes.matching import Pattern, PatternError

_LONGEST_CHAIN = 100  # rewrites, each of what the one before made
_MOST_REWRITES = 2000  # that stem from one op


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    summary: str
    pattern: Pattern
    replacement: Callable[..., Value]
    condition: Callable[..., object] | None


_rules: dict[str, Rule] = {}
_version = 0


def rule(
    pattern: Callable[..., Value],
    *,
    name: str | None = None,
    when: Callable[..., object] | None = None,
    examples: Sequence[Any] | None = None,
) -> Callable[[Callable[..., Value]], Rule]:
    """Registers the decorated function as the replacement for what `pattern` builds.

    Both take a value for each of the pattern's variables, and so does `when`, which can refuse a
    match. The rule is named after the function, with dashes. `examples` have a `shape` and a
    `dtype` that the pattern accepts, if it does not accept float32[4, 4].
    """

    def register(replacement: Callable[..., Value]) -> Rule:
        global _version  # noqa: PLW0603
        own = name or getattr(replacement, "__name__", "").strip("_").replace("_", "-")
        if not re.fullmatch(r"(?!ms-)[A-Za-z][\w-]*", own):
            raise PatternError(f"a rule needs a name like 'my-rule', not 'ms-…', got {own!r}")
        if own in _rules:
            raise PatternError(f"there is already a rule '{own}'")
        try:
            traced = Pattern(pattern, examples)
        except PatternError as error:
            raise PatternError(f"rule '{own}': {error}") from error.__cause__
        summary = (replacement.__doc__ or "").strip().partition("\n")[0] or "A user's rewrite rule"
        _rules[own] = Rule(own, summary, traced, replacement, when)
        _version += 1
        return _rules[own]

    return register


def unregister(which: Rule | str) -> None:
    global _version  # noqa: PLW0603
    name = which.name if isinstance(which, Rule) else which
    if _rules.pop(name, None) is None:
        raise PatternError(f"there is no rule {name!r}")
    _version += 1


def rules() -> tuple[Rule, ...]:
    """In the order of their registration, which is the order in which they are tried."""
    return tuple(_rules.values())


def version() -> int:
    """Changes whenever the set of rules does."""
    return _version


def apply_patterns(function: Function, chosen: Sequence[Rule] | None = None) -> Function:
    """Rewrites the function and its bodies until no rule matches. By default, with all rules."""
    active = rules() if chosen is None else chosen
    if not active:
        return function

    def rewritten(body: Function) -> Function:
        return body.rebuild(_Rewriter(body, active).visit)

    return rewritten(function.map_bodies(rewritten))


class _Rewriter:
    """Operands are rewritten before their users, and a replacement at once: one sweep suffices."""

    def __init__(self, function: Function, active: Sequence[Rule]) -> None:
        self._rules = active
        self._finished = set(function.arguments)
        self._rewrites = 0

    def visit(self, node: Node, operands: list[Value], depth: int = 0) -> Sequence[Value]:
        self._rewrites = self._rewrites if depth else 0
        results = node.copy(operands)
        self._finished.update(results)
        for each in self._rules:
            if (new := _replacement(each, node, results[0])) is not None:
                self._rewrites += 1
                if depth == _LONGEST_CHAIN or self._rewrites > _MOST_REWRITES:
                    problem = f"is still matching after {self._rewrites} rewrites of one op"
                    raise _error(each, node, problem)
                return [self._settled(each, node, new, depth + 1)]
        return results

    def _settled(self, rule_: Rule, old: Node, value: Value, depth: int) -> Value:
        made = nodes_behind([value], self._finished.__contains__)
        used = [value, *(operand for node in made for operand in node.operands)]
        if any(x.node is None and x not in self._finished for x in used):
            raise _error(rule_, old, "uses a value of another function")
        new: dict[Value, Value] = {}
        for node in made:
            # A copy at the old op's location, in case the rule kept the node from an earlier call.
            here = Node(node.op, node.operands, [x.type for x in node.results], old.location)
            results = self.visit(here, [new.get(x, x) for x in node.operands], depth)
            new.update(zip(node.results, results, strict=True))
        return new.get(value, value)


def _replacement(rule_: Rule, node: Node, value: Value) -> Value | None:
    try:
        bound = rule_.pattern.match(value)
        if bound is None or (rule_.condition and not rule_.condition(*bound)):
            return None
        new = rule_.replacement(*bound)
    except Exception as error:
        raise _error(rule_, node, f"raised {type(error).__name__}: {error}") from error
    if not isinstance(new, Value):
        raise _error(rule_, node, f"must give a Value, got {type(new).__name__}")
    if new.type != value.type:
        raise _error(rule_, node, f"cannot replace {value.type} with {new.type}")
    return new


def _error(rule_: Rule, node: Node, problem: str) -> IRError:
    return IRError(node.location, f"rule '{rule_.name}' {problem}")
