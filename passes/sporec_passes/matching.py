"""Finds the ops that a Python function builds, in a graph.

Ops need types, which a pattern does not state. So it is traced once on examples, and that outline
binds its variables by the kinds of ops alone. It is then traced on the values that were bound,
and must give the very same ops. Its attributes can thus depend on their shapes.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec_dialects import Literal, OpError, TensorType, Value
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.op import View
from sporec_dialects.tensors import F32

_EXAMPLE = TensorType((4, 4), F32)


class PatternError(ValueError):
    """A rule cannot be registered or unregistered."""


class Pattern:
    def __init__(self, build: Callable[..., Value], examples: Sequence[Any] | None) -> None:
        self._build = build
        try:
            if examples is None:
                parameters = inspect.signature(build).parameters.values()
                examples = [_EXAMPLE for each in parameters if each.default is each.empty]
            types = [TensorType(tuple(x.shape), np.dtype(x.dtype)) for x in examples]
            self._variables = list(map(Value, types))
            with ir.Context(load_on_create_dialects=[]), ir.Location.unknown():
                self._outline = build(*self._variables)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise PatternError(f"the pattern fails on its `examples` with {problem}") from error
        root = self._outline.node if isinstance(self._outline, Value) else None
        if root is None or root.op.has_many_results:
            raise PatternError("the pattern must give the only result of an op")
        used = {x for node in nodes_behind([self._outline]) for x in node.operands if not x.node}
        if used != set(self._variables):
            raise PatternError("the pattern must use each of its variables, and no other")

    def match(self, value: Value) -> list[Value] | None:
        """What each variable stands for, if the value is an instance of the pattern."""
        if type(value.op) is not type(self._outline.op):
            return None
        found = _correspondence(self._outline, value, is_exact=False)
        if found is None:
            return None
        bound = [found[variable] for variable in self._variables]
        variables = [Value(x.type) for x in bound]
        try:
            found = _correspondence(self._build(*variables), value, is_exact=True)
        except OpError:  # it does not exist for these types
            return None
        return bound if found and list(map(found.get, variables)) == bound else None


def _correspondence(pattern: Value, root: Value, is_exact: bool) -> dict[Value, Value] | None:
    """The value for each variable of the pattern."""
    bound: dict[Value, Value] = {}
    seen, pending = set(), [(pattern, root)]
    while pending:
        pair = wanted, value = pending.pop()
        if pair in seen:
            continue
        seen.add(pair)
        if wanted.node is None:
            agrees = bound.setdefault(wanted, value) is value
        elif wanted.literal:
            literal = _literal(value)
            agrees = literal == wanted.literal if is_exact else literal is not None
        else:
            agrees = wanted.op == value.op if is_exact else type(wanted.op) is type(value.op)
            agrees &= len(wanted.operands) == len(value.operands)
            pending += zip(wanted.operands, value.operands, strict=False)
        if not agrees:
            return None
    return bound


def _literal(value: Value) -> Literal | None:
    """Nothing has been folded yet, so a number may still be a broadcast of a scalar."""
    base = value
    while isinstance(base.op, View):
        base = base.operands[0]
    if base.literal and base.literal.is_splat:
        return Literal(value.type, base.literal.data)
    return value.literal
