"""Drops the results, carried values and captures of branches and loops that nothing needs."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Op, Value
from sporec_dialects.bodies import picked
from sporec_dialects.regions import Caller
from sporec_passes.flow import Flow


def prune(function: Function) -> Function:
    return _pruned(function, Flow())


def _pruned(function: Function, flow: Flow) -> Function:
    nodes = function.nodes()
    if not any(isinstance(node.op, Caller) for node in nodes):
        return function
    needed = flow.needed(nodes, function.results)
    new = {argument: argument for argument in function.arguments}
    for node in nodes:
        if needed.isdisjoint(node.results):
            continue
        op, operands, results = _narrowed(node, needed, flow)
        built = Node(op, [new[x] for x in operands], [y.type for y in results], node.location)
        new.update(zip(results, built.results, strict=True))
    return replace(function, results=[new[result] for result in function.results])


def _narrowed(
    node: Node, needed: set[Value], flow: Flow
) -> tuple[Op, Sequence[Value], Sequence[Value]]:
    """The op, and the operands and results that it keeps."""
    op = node.op
    if not isinstance(op, Caller):
        return op, node.operands, node.results
    operands = flow.feeding(node, needed)
    # A carried value stays if later steps need it, even though its last value may go unused.
    results = [
        at
        for at, result in enumerate(node.results)
        if result in needed or (at < op.carried_count and op.controls + at in operands)
    ]
    op = op.narrowed(sorted(at - op.controls for at in operands if at >= op.controls), results)
    op = op.with_bodies(*(_pruned(body, flow) for body in op.bodies))
    return op, picked(node.operands, sorted(operands)), picked(node.results, results)
