"""Expands `ms.grad`: each op's JVP, transposed."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, IRError, Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import FLOATS

Cotangents = dict[Value, Value]


def autodiff(function: Function) -> Function:
    def expand(node: Node, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(node.op, ops.Grad):
            return node.copy(operands)
        count = node.op.outputs
        variables = operands[2 * count :]
        if any(v.node and not isinstance(v.op, ops.Watch) for v in variables):
            raise IRError(node.location, "a variable must be an argument or an 'ms.watch'")
        return _gradients(operands[:count], operands[count : 2 * count], variables)

    def unwatch(node: Node, operands: list[Value]) -> Sequence[Value]:
        return operands if isinstance(node.op, ops.Watch) else node.copy(operands)

    return function.rebuild(expand).rebuild(unwatch)


def with_gradients(function: Function, positions: Sequence[int]) -> Function:
    """Also returns the gradients of the sum of the results, for those arguments."""
    outputs = [v for i, v in enumerate(function.results) if i not in function.updates]
    variables = [function.arguments[position] for position in positions]
    operands = [*outputs, *(output.like(1) for output in outputs), *variables]
    grad = Node(ops.Grad(len(outputs)), operands, [variable.type for variable in variables])
    return replace(function, results=[*function.results, *grad.results])


def _accumulate(cotangents: Cotangents, value: Value, part: Value) -> None:
    cotangents[value] = cotangents[value] + part if value in cotangents else part


def _gradients(outputs: list[Value], seeds: list[Value], variables: list[Value]) -> list[Value]:
    moving = {variable for variable in variables if variable.dtype in FLOATS}
    nodes = nodes_behind(outputs)
    for node in nodes:
        if not moving.isdisjoint(node.operands):
            moving.update(result for result in node.results if result.dtype in FLOATS)
    cotangents: Cotangents = {}
    for output, seed in zip(outputs, seeds, strict=True):
        if output in moving:
            _accumulate(cotangents, output, seed)
    for node in reversed(nodes):
        if node.result in cotangents:
            with ir.Location.name("grad", node.location):
                for position, operand in enumerate(node.operands):
                    if operand in moving and (
                        part := _pull(node, position, cotangents[node.result])
                    ):
                        _accumulate(cotangents, operand, part)
    return [cotangents.get(variable) or variable.like(0) for variable in variables]


def _pull(node: Node, position: int, cotangent: Value) -> Value | None:
    """Builds the JVP on a stand-in tangent, then runs its linear ops backward."""
    tangent = Value(node.operands[position].type)
    moved = node.op.jvp(position, tangent, node.result)
    if moved is None:
        return None
    steps = nodes_behind([moved], lambda v: v.node is not None and v.node.serial <= node.serial)
    linear = {tangent}
    for step in steps:
        if not linear.isdisjoint(step.operands):
            linear.add(step.result)
    cotangents = {moved: cotangent}
    for step in reversed(steps):
        for at, operand in enumerate(step.operands):
            if operand in linear:
                part = step.op.adjoint(at, cotangents[step.result], *step.operands)
                _accumulate(cotangents, operand, part)
    return cotangents.get(tangent)
