"""Writes the nodes of a `Function` as MLIR ops.

An IRDL variadic holds values of one type only. So any number of operands or results travel as
one tuple, which an upstream cast packs or unpacks.
"""

import functools
import operator
from collections.abc import Sequence

from sporec_dialects import ops
from sporec_dialects.attributes import encode, to_lists
from sporec_dialects.bodies import with_watches
from sporec_dialects.dialect import MESH_AXES, STRATEGY, YIELD
from sporec_dialects.graph import Function, Node, Value
from sporec_dialects.mlir import ir
from sporec_dialects.op import Region

CAST = "builtin.unrealized_conversion_cast"

Values = Sequence[ir.Value]
_create = ir.Operation.create


class Writer:
    """Builds at the current insertion point. It keeps MLIR types, so it serves one context."""

    def __init__(self) -> None:
        self._type = functools.cache(operator.methodcaller("to_mlir"))
        self._attributes = functools.cache(encode)

    def types(self, values: Sequence[Value]) -> list[ir.Type]:
        return [self._type(value.type) for value in values]

    def write(self, function: Function, arguments: Values) -> list[ir.Value]:
        values = dict(zip(function.arguments, arguments, strict=True))
        for node in function.nodes():
            with node.location:
                built = self._node(node, [values[operand] for operand in node.operands])
            if node.sharding:
                is_unpacked = built.name == CAST
                attributes = (built.operands[0].owner if is_unpacked else built).attributes
                attributes[STRATEGY], attributes[MESH_AXES] = map(to_lists, node.sharding)
            values.update(zip(node.results, built.results, strict=True))
        return [values[result] for result in function.results]

    def _node(self, node: Node, operands: list[ir.Value]) -> ir.Operation:
        op, types = node.op, self.types(node.results)
        if isinstance(op, ops.If):
            return self._if(op, operands, types)
        if isinstance(op, ops.While):
            return self._while(op, operands, types)
        bodies = op.bodies if isinstance(op, Region) else ()
        operands = [_packed(operands)] if op.arity is None else operands
        direct = [ir.TupleType.get_tuple(types)] if op.has_many_results else types
        built = _create(op.name, direct, operands, self._attributes(op), regions=len(bodies))
        for position, body in enumerate(bodies):
            block = built.regions[position].blocks.append(*self.types(body.arguments))
            with ir.InsertionPoint(block):
                _create(YIELD, [], [_packed(self.write(body, block.arguments))])
        return _create(CAST, types, [built.result]) if op.has_many_results else built

    def _if(self, op: ops.If, operands: Values, types: list[ir.Type]) -> ir.Operation:
        condition, *captured = operands
        built = _create(op.name, types, [_bit(condition)], encode(op), regions=2)
        for region, body in zip(built.regions, op.bodies, strict=True):
            with ir.InsertionPoint(region.blocks.append()):
                self._write_open(body, captured)
        return built

    def _while(self, op: ops.While, operands: Values, types: list[ir.Type]) -> ir.Operation:
        carried, captured = operands[: len(types)], operands[len(types) :]
        built = _create(op.name, types, carried, encode(op), regions=2)
        before, after = (region.blocks.append(*types) for region in built.regions)
        with ir.InsertionPoint(before):
            _create("scf.condition", [], [_bit(before.arguments[0]), *before.arguments])
        with ir.InsertionPoint(after):
            self._write_open(op.body, [*after.arguments, *captured])
        return built

    def _write_open(self, body: Function, arguments: Values) -> None:
        """In an `scf` region a captured argument is the outer value, which others may be too."""
        _create("scf.yield", [], self.write(with_watches(body), arguments))


def _packed(values: Values) -> ir.Value:
    return _create(CAST, [ir.TupleType.get_tuple([x.type for x in values])], values).result


def _bit(condition: ir.Value) -> ir.Value:
    return _create("tensor.extract", [ir.IntegerType.get_signless(1)], [condition]).result
