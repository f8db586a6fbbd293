"""Makes each scan a loop on a counter, since a task's addresses are fixed.

It gathers from its sequences and scatters into them. One that is as long as some loop ran gets
room for `loop_steps` elements.
"""

import json
from collections.abc import Callable, Sequence

from sporec_dialects import Function, Literal, Node, TensorType, Value, ops
from sporec_dialects.bodies import split, traced, types_of
from sporec_dialects.errors import line_of
from sporec_dialects.op import Region
from sporec_dialects.tensors import I64
from sporec_passes.layout import all_nodes

Step = Callable[[list[Value]], list[Value]]


def without_scans(function: Function, loop_steps: int) -> Function:
    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, ops.Scan):
            return _loop(node, op, operands, loop_steps, lambda given: op.body.replay(given, rule))
        if isinstance(op, Region):  # whose bodies may take sequences, which now have a length
            types = types_of(operands[len(operands) - len(op.bodies[0].arguments) :])
            bodies = [traced(types, lambda given, b=b: b.replay(given, rule)) for b in op.bodies]  # type: ignore[misc]
            return op.with_bodies(*bodies).results(*operands)
        return node.copy(operands)

    has_scans = any(isinstance(node.op, ops.Scan) for node in all_nodes(function))
    return function.rebuild(rule) if has_scans else function


def _loop(
    node: Node, op: ops.Scan, operands: list[Value], loop_steps: int, step: Step
) -> list[Value]:
    count, *given = operands
    carried, read = split(given, op.carried)
    length = loop_steps if op.length == ops.DYNAMIC else op.length
    made = [
        ops.Constant(Literal.splat(0, x.dtype, (length, *x.shape)))()
        for x in op.body.results[op.carried :]
    ]
    if made and op.length == ops.DYNAMIC:
        count = _checked(node, count, loop_steps)

    def build(arguments: list[Value]) -> list[Value]:
        (_, done), state, stacks, (count,), sequences, captured = split(
            arguments, 2, len(carried), len(made), 1, op.sliced
        )
        at = count - 1 - done if op.backward else done
        elements = [ops.Gather()(sequence, at) for sequence in sequences]
        state, elements = split(step([*state, *elements, *captured]), len(carried))
        stacks = [
            ops.Scatter("set")(*pair)
            for pair in zip(stacks, [at] * len(made), elements, strict=True)
        ]
        return [done + 1 < count, done + 1, *state, *stacks]

    initial = [count > 0, count.like(0), *carried, *made, count, *read]
    return [*ops.While(traced(types_of(initial), build)).results(*initial)[2:]]


def _checked(node: Node, count: Value, most: int) -> Value:
    """The same count, once it is known to fit."""
    where = line_of(node.location) or "a loop"
    parts = [f"{where}: the gradient of a loop of ", None, " steps needs more than the "]
    parts.append(f"{most} that an Ascend task list has room for: raise SPOREC_ASCEND_LOOP_STEPS")
    fail = ops.HostCall(
        "raise", json.dumps({"error": "RuntimeError", "parts": parts}), (count.type,)
    )
    types = [TensorType((), I64)]
    check = ops.If(traced(types, lambda x: fail.results(*x, *x)), traced(types, list))
    return check.results(count > most, count)[0]
