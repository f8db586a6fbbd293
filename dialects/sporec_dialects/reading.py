"""Reads blocks of MLIR ops into nodes.

Besides `ms` ops, it takes `scf.if`, `scf.while` and the few upstream ops that canonicalization
makes of them. An `i1` is read as a bool[] tensor, and a tuple as its members.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sporec_dialects import ops
from sporec_dialects.attributes import body_names, decode, from_lists
from sporec_dialects.dialect import MESH_AXES, STRATEGY, YIELD, unpacked
from sporec_dialects.errors import IRError, OpError, require
from sporec_dialects.graph import Function, Node, Sharding, Value
from sporec_dialects.mlir import ir
from sporec_dialects.op import REGISTRY, Op
from sporec_dialects.rows import RowTensorType
from sporec_dialects.tensors import BOOL, Literal, TensorType
from sporec_dialects.writing import CAST

Types = list[TensorType]
_DEEPEST = 128  # as in a plan
_CONDITION = TensorType((), BOOL)


def _types_in(type_: ir.Type) -> list[Any]:
    if RowTensorType.is_spelled_by(type_):
        return [RowTensorType.from_mlir(type_)]
    if type_ == ir.IntegerType.get_signless(1):
        return [_CONDITION]
    return [TensorType.from_mlir(part, may_be_dynamic=True) for part in unpacked(type_)]


class Scope:
    """The values of one body. What it uses of an outer scope becomes an argument of its own."""

    def __init__(self, outer: Scope | None = None) -> None:
        self._outer = outer
        self._depth: int = outer._depth + 1 if outer else 0
        require(self._depth <= _DEEPEST, f"nests branches and loops more than {_DEEPEST} deep")
        self._values: dict[ir.Value, Sequence[Value]] = {}
        self._types: Callable[[ir.Type], Types] = (
            outer._types if outer else functools.cache(_types_in)
        )
        self._captures: dict[Value, Value] = {}

    def read(self, block: ir.Block, arguments: Sequence[Value], end: str) -> list[Value]:
        """The operands of the block's last op, which is named `end`."""
        self._bind(block.arguments, arguments)
        *body, last = (view.operation for view in block.operations)
        require(last.name == end, f"must end in '{end}'")
        for operation in body:
            name = operation.name
            if name not in REGISTRY and name not in _UPSTREAM:
                raise IRError(operation.location, f"'{name}' is not an op of the ms dialect")
            try:
                with operation.location:
                    self._read_op(operation, _UPSTREAM.get(name, Scope._ms))
            except OpError as error:
                raise IRError(operation.location, f"'{name}' op {error}") from None
        return self._operands(last)

    def _read_op(self, operation: ir.Operation, reader: Callable[..., Sequence[Value]]) -> None:
        results = list(operation.results)
        types = [type_ for result in results for type_ in self._types(result.type)]
        operands = self._operands(operation)
        has_rows = RowTensorType in map(type, [*types, *(x.type for x in operands)])
        require(not has_rows or operation.name in REGISTRY, "cannot pass on a row tensor")
        made = reader(self, operation, operands, types)
        if STRATEGY in (attributes := operation.attributes) and made and made[0].node:
            axes = from_lists(attributes[MESH_AXES], 3) if MESH_AXES in attributes else ()
            made[0].node.sharding = Sharding(from_lists(attributes[STRATEGY], 2), axes)
        if len(results) == 1:
            self._values[results[0]] = made
        else:
            self._bind(results, made)

    def _bind(self, names: Sequence[ir.Value], values: Sequence[Value]) -> None:
        require(len(names) == len(values), "has a tuple among several values")
        self._values.update((name, [value]) for name, value in zip(names, values, strict=True))

    def _operands(self, operation: ir.Operation) -> list[Value]:
        return [value for operand in operation.operands for value in self._find(operand)]

    def _find(self, name: ir.Value) -> Sequence[Value]:
        found = self._values.get(name)
        if found is None:
            assert self._outer
            found = self._values[name] = [self._captured(x) for x in self._outer._find(name)]
        return found

    def _captured(self, outer: Value) -> Value:
        require(isinstance(outer.type, TensorType), "needs a row tensor of its own body")
        return self._captures.setdefault(outer, Value(outer.type))

    def _arguments(self, block: ir.Block) -> list[Value]:
        return [Value(type_) for each in block.arguments for type_ in self._types(each.type)]

    def _ms(self, operation: ir.Operation, operands: list[Value], types: Types) -> Sequence[Value]:
        kind: type[Op] = REGISTRY.get(operation.name, ops.Launch)
        bodies = []
        for position, name in enumerate(body_names(kind)):
            block = operation.regions[position].blocks[0]
            arguments = self._arguments(block)
            bodies.append(Function(name, arguments, Scope(self).read(block, arguments, YIELD)))
        return Node(decode(kind, operation.attributes, types, bodies), operands, types).results

    def _if(self, operation: ir.Operation, operands: list[Value], types: Types) -> Sequence[Value]:
        if not types:  # it has no effect, and may have no second block
            return []
        scopes = Scope(self), Scope(self)
        results = [
            scope.read(region.blocks[0], [], "scf.yield")
            for scope, region in zip(scopes, operation.regions, strict=True)
        ]
        captured = [*(scopes[0]._captures | scopes[1]._captures)]
        bodies = [
            Function(name, list(map(scope._captured, captured)), values)
            for name, scope, values in zip(body_names(ops.If), scopes, results, strict=True)
        ]
        return decode(ops.If, operation.attributes, types, bodies).results(*operands, *captured)

    def _while(
        self, operation: ir.Operation, operands: list[Value], types: Types
    ) -> Sequence[Value]:
        """The "before" region is run once ahead of the loop, and again at the end of each step."""
        before, after = (region.blocks[0] for region in operation.regions)
        condition, *passed = self.read(before, operands, "scf.condition")
        # Unless the region hands on its own condition first, the loop carries one more value.
        ending = before.operations[len(before.operations) - 1]
        skipped = int(
            len(passed) > 0 and _source(ending.operands[0]) == _source(ending.operands[1])
        )
        initial = [condition, *passed][skipped:]
        scope, carried = Scope(self), [Value(x.type) for x in initial]
        stepped = scope.read(after, carried[1 - skipped :], "scf.yield")
        results = scope.read(before, stepped, "scf.condition")[skipped:]
        body = Function("body", [*carried, *scope._captures.values()], results)
        loop = decode(ops.While, operation.attributes, types, [body])
        return loop.results(*initial, *scope._captures)[1 - skipped :]

    def _same(self, _: ir.Operation, operands: list[Value], types: Types) -> Sequence[Value]:
        is_same = types == [operand.type for operand in operands]
        require(is_same, "may only pack, unpack, or convert between i1 and tensor<i1>")
        return operands

    def _constant(self, operation: ir.Operation, _: list[Value], types: Types) -> Sequence[Value]:
        value = operation.attributes["value"]
        is_bit = isinstance(value, ir.BoolAttr)
        literal = Literal.splat(value.value, BOOL) if is_bit else Literal.from_mlir(value)
        return ops.Constant(literal).results()

    def _select(self, _: ir.Operation, operands: list[Value], types: Types) -> Sequence[Value]:
        if operands[0].type != _CONDITION:
            return ops.Select().results(*operands)
        first, second = ([Value(x.type) for x in operands[1:]] for _ in range(2))
        then = Function("then", first, first[: len(types)])
        return ops.If(then, Function("otherwise", second, second[len(types) :])).results(*operands)

    def _logic(
        self, operation: ir.Operation, operands: list[Value], types: Types
    ) -> Sequence[Value]:
        require(types == [_CONDITION], "is supported only on conditions")
        x, y = operands
        if operation.name == "arith.xori":
            return [x.where(y.equals(False), y)]
        return [x.where(y, x) if operation.name == "arith.andi" else x.where(x, y)]


def _source(value: ir.Value) -> ir.Value:
    """The tensor that an `i1` was taken from."""
    is_extracted = isinstance(value, ir.OpResult) and value.owner.name == "tensor.extract"
    return value.owner.operands[0] if is_extracted else value


_UPSTREAM = {
    CAST: Scope._same,
    "tensor.extract": Scope._same,
    "tensor.from_elements": Scope._same,
    "arith.constant": Scope._constant,
    "arith.select": Scope._select,
    "arith.andi": Scope._logic,
    "arith.ori": Scope._logic,
    "arith.xori": Scope._logic,
    ops.If.name: Scope._if,
    ops.While.name: Scope._while,
    ops.Launch.name: Scope._ms,
}
