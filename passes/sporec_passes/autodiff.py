"""Expands `ms.grad`, `ms.jvp` and `ms.vmap`, which may be nested in any way.

Each refers to earlier values of its own body. So in program order, with inner bodies first, a
transform meets only ordinary ops, and those that steer it.
"""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, IRError, Node, Value, ops
from sporec_dialects.bodies import split
from sporec_dialects.graph import nodes_behind
from sporec_dialects.op import Region, Steering, Transform
from sporec_dialects.regions import Caller
from sporec_passes.derivatives import Sweeps
from sporec_passes.merging import merge
from sporec_passes.prune import prune
from sporec_passes.rewriting import all_nodes
from sporec_passes.vmap import expand_vmap


def is_expanded(function: Function) -> bool:
    """Whether it has no transform, and none of the ops that steer them."""
    kinds = {type(node.op): node for node in all_nodes(function)}
    if call := kinds.get(ops.Launch):
        raise IRError(call.location, "calls are not supported before kernels are formed")
    return not any(issubclass(kind, Transform | Steering) for kind in kinds)


def autodiff(function: Function) -> Function:
    if is_expanded(function):
        return function
    function = prune(_plain(_expanded(function)))
    for node in all_nodes(function):
        if isinstance(node.op, ops.Example):
            raise IRError(node.location, "an example is used outside its 'ms.vmap'")
    return function


def vmap(function: Function) -> Function:
    """Expands each `ms.vmap`, and only the derivatives that it covers."""

    def expanded(body: Function) -> Function:
        maps = [node.results[0] for node in body.nodes() if isinstance(node.op, ops.Vmap)]
        covered, sweeps = set(nodes_behind(maps)), Sweeps()
        return body.rebuild(
            lambda node, operands: (
                _expand(node, operands, sweeps) if node in covered else node.copy(operands)
            )
        )

    return prune(expanded(function.map_bodies(expanded)))


def with_gradients(function: Function, positions: Sequence[int]) -> Function:
    """Also returns the gradients of the sum of the results, for those arguments."""
    outputs = [v for i, v in enumerate(function.results) if i not in function.updates]
    variables = [function.arguments[position] for position in positions]
    operands = [*outputs, *(output.like(1) for output in outputs), *variables]
    grad = Node(ops.Grad(len(outputs)), operands, [variable.type for variable in variables])
    return replace(function, results=[*function.results, *grad.results])


def _expanded(function: Function) -> Function:
    sweeps = Sweeps()
    function = function.rebuild(lambda node, operands: _expand(node, operands, sweeps))
    return sweeps.without_superseded(function)


def _expand(node: Node, operands: list[Value], sweeps: Sweeps) -> Sequence[Value]:
    match op := node.op:
        case ops.Grad():
            outputs, seeds, variables = split(operands, op.outputs, op.outputs)
            return sweeps.cotangents(outputs, seeds, _checked(node, variables))
        case ops.Jvp():
            count = (len(operands) - op.outputs) // 2
            outputs, variables, seeds = split(operands, op.outputs, count)
            return sweeps.tangents(outputs, _checked(node, variables), seeds)
        case ops.Vmap():
            return expand_vmap(node, operands)
        case Caller():
            # A pullback finds its trail in the op that ran anyway. Pruning drops the rest.
            op = op.with_bodies(*map(_expanded, op.bodies))
            op, operands = op.hoisted(*operands) or (op, operands)
            return op.with_trail(*operands)
        case Region():
            return op.with_bodies(*map(_expanded, op.bodies)).results(*operands)
    return node.copy(operands)


def _checked(node: Node, variables: list[Value]) -> list[Value]:
    if any(v.node and not isinstance(v.op, ops.Watch) for v in variables):
        raise IRError(node.location, "a variable must be an argument or an 'ms.watch'")
    return variables


def _plain(function: Function) -> Function:
    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Caller):
            op = op.with_bodies(*map(_plain, op.bodies))
        if isinstance(op, Steering):
            return op.plain(*operands)
        return Node(op, operands, [result.type for result in node.results]).results

    function = function.rebuild(rule)
    if not any(isinstance(node.op, Region) for node in function.nodes()):
        return function
    # Several pullbacks of one loop record the same steps. Pruned, they would no longer be equal.
    return merge(function, lambda op: isinstance(op, Region))
