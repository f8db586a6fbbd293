"""Forward and reverse sweeps over the ops between some variables and some outputs."""

from collections.abc import Sequence

from sporec_dialects import Function, Node, Value
from sporec_dialects.bodies import present
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.ops.presence import flag_of, flag_of_any, only_if, unflagged
from sporec_dialects.ops.scan import added, is_dynamic
from sporec_dialects.rules import Changes
from sporec_dialects.tensors import NUMBERS
from sporec_passes.flow import DerivativeFlow, nodes_between
from sporec_passes.superseding import superseded


class Sweeps(DerivativeFlow):
    """A value gets a derivative only if a variable moves it, and it moves an output."""

    def __init__(self) -> None:
        super().__init__()
        self._twins: dict[Node, Sequence[Value]] = {}

    def supersede(self, node: Node, results: Sequence[Value]) -> None:
        self._twins[node] = results

    def without_superseded(self, function: Function) -> Function:
        return superseded(function, self._twins)

    def tangents(
        self, outputs: Sequence[Value], variables: Sequence[Value], seeds: Sequence[Value]
    ) -> list[Value]:
        nodes = nodes_between(variables, outputs)
        needed = self.needed(nodes, (y for y in outputs if y.dtype in NUMBERS))
        found: dict[Value, Value] = {}
        for variable, seed in zip(variables, seeds, strict=True):
            if variable in needed:
                _accumulate(found, variable, seed)
        active = needed & self.reached(nodes, found)
        for node in nodes:
            if active.isdisjoint(node.results):
                continue
            used = self.feeding(node, active)
            given = [found.get(x) if at in used else None for at, x in enumerate(node.operands)]
            if any(given):
                with ir.Location.name("jvp", node.location):
                    parts = node.op.push(self, node, given, [y in active for y in node.results])
                    for result, part in zip(node.results, parts, strict=True):
                        if part and result in active:
                            _accumulate(found, result, part)
        return [found.get(output) or output.like(0) for output in outputs]

    def cotangents(
        self, outputs: Sequence[Value], seeds: Sequence[Value], variables: Sequence[Value]
    ) -> list[Value]:
        nodes = nodes_between(variables, outputs)
        moving = self.reached(nodes, (x for x in variables if x.dtype in NUMBERS))
        found: dict[Value, Value] = {}
        for output, seed in zip(outputs, seeds, strict=True):
            if output in moving:
                _accumulate(found, output, seed)
        for node in reversed(nodes):
            used = self.feeding(node, found)
            wanted = [at in used and x in moving for at, x in enumerate(node.operands)]
            if any(wanted):
                with ir.Location.name("grad", node.location):
                    parts = self._pulled(node, list(map(found.get, node.results)), wanted)
                    for operand, part, flag in zip(node.operands, parts, wanted, strict=True):
                        if part and flag:
                            _accumulate(found, operand, part)
        return [found.get(variable) or variable.like(0) for variable in variables]

    def _pulled(self, node: Node, seeds: Changes, wanted: Sequence[bool]) -> Changes:
        """The operands' cotangents, which exist only if some result's does."""
        # A dynamic sequence cannot be flagged.
        flag = None if any(map(is_dynamic, node.operands)) else flag_of_any(present(seeds))
        if flag:
            seeds = [unflagged(x) if x and flag_of(x) is flag else x for x in seeds]
        return [part and only_if(flag, part) for part in node.op.pull(self, node, seeds, wanted)]

    def transposed(self, node: Node, position: int, cotangent: Value) -> Value | None:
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


def _accumulate(sums: dict[Value, Value], value: Value, part: Value) -> None:
    sums[value] = added(sums[value], part) if value in sums else part
