"""Makes each scan a loop on a counter, since a task's addresses are fixed.

It gathers from its sequences and scatters into them. One that is as long as some loop ran gets
room for `loop_steps` elements.
"""

import json
from collections.abc import Sequence

from sporec_dialects import Function, Node, TensorType, Value, ops
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.errors import line_of
from sporec_dialects.op import Region
from sporec_dialects.ops.loops import scan_as_while
from sporec_dialects.tensors import I64
from sporec_passes.rewriting import all_nodes


def without_scans(function: Function, loop_steps: int) -> Function:
    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, ops.Scan):
            length = loop_steps if op.length == ops.DYNAMIC else op.length
            if op.length == ops.DYNAMIC and op.body.results[op.carried :]:
                operands[0] = _checked(node, operands[0], loop_steps)
            return scan_as_while(op, operands, length, lambda given: op.body.replay(given, rule))
        if isinstance(op, Region):  # whose bodies may take sequences, which now have a length
            types = types_of(operands[len(operands) - len(op.bodies[0].arguments) :])
            bodies = [traced(types, lambda given, b=b: b.replay(given, rule)) for b in op.bodies]  # type: ignore[misc]
            return op.with_bodies(*bodies).results(*operands)
        return node.copy(operands)

    has_scans = any(isinstance(node.op, ops.Scan) for node in all_nodes(function))
    return function.rebuild(rule) if has_scans else function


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
