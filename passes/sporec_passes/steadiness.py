"""Finds the values that are computed once and then read many times."""

from collections.abc import Iterable

from sporec_dialects import Function, Value, ops
from sporec_dialects.carrying import Loop
from sporec_dialects.regions import Caller


def steady_values(function: Function, in_loops: bool = True) -> set[Value]:
    """Those of any body that depend only on constant weights, or on what a loop captures."""
    weights = function.parameters.keys() - function.updates.values()
    steady: set[Value] = set()

    def visit(body: Function, arguments: Iterable[Value]) -> None:
        steady.update(arguments)
        for node in body.nodes():
            op = node.op
            if isinstance(op, Caller):
                captured = node.operands[op.controls + op.first_captured :]
                flags = [x in steady or (in_loops and isinstance(op, Loop)) for x in captured]
                for inner in op.bodies:
                    pairs = zip(inner.arguments[op.first_captured :], flags, strict=True)
                    visit(inner, (x for x, flag in pairs if flag))
            elif not isinstance(op, ops.HostCall) and steady.issuperset(node.operands):
                steady.update(node.results)

    visit(function, (function.arguments[at] for at in weights))
    return steady
